/*
 * Sends several SMB2 requests as one message, on the connection that libsmbclient has made. Samba's
 * own lower layer numbers, signs and encrypts them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CHAIN_LINKS_MAX 4

struct bytes {
    const uint8_t *start;
    size_t length;
};

#define BYTES_OF(object) ((struct bytes){(const uint8_t *)&(object), sizeof(object)})

struct chain_link {
    uint16_t command;
    struct bytes body;
    struct bytes tail; /* what follows the body */
    uint32_t room;     /* the most that the reply's tail may hold */

    uint32_t status;
    /* Empty unless `status` is 0. Good until chain_clear(). */
    struct bytes reply_body;
    struct bytes reply_tail;
    void *request;
};

struct chain {
    struct chain_link links[CHAIN_LINKS_MAX];
    unsigned count;
};

/* Called once, after a login that no DFS proxy has redirected. */
void chain_enable(void);
void chain_disable(void);
bool chain_is_enabled(void);

/* The largest `room` that one link of a chain can have now, if the others' are small. May be 0. */
uint32_t chain_room(void);

/* The most that a WRITE sent alone can carry now. May be 0. */
uint32_t chain_write_room(void);

/* Appends a link. The bytes must stay valid until chain_run() returns. */
struct chain_link *chain_add(struct chain *chain, uint16_t command, struct bytes body,
                             struct bytes tail, uint32_t room);

/* Blocks until every link has its status. Does not return if the connection is lost. */
void chain_run(struct chain *chain);
void chain_clear(struct chain *chain);

#define CHAIN(name) __attribute__((cleanup(chain_clear))) struct chain name = {0}
