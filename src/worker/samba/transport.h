/*
 * Sends SMB2 requests of our own on the connection that libsmbclient has made. Samba's lower layer
 * numbers, signs and encrypts them. Nothing here blocks but transport_turn(), and nothing returns
 * once the connection is lost.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COMPOUND_PARTS_MAX 12

struct bytes {
    const uint8_t *start;
    size_t length;
};

#define BYTES_OF(object) ((struct bytes){(const uint8_t *)&(object), sizeof(object)})

/* What the server has sent for one request. */
struct answer {
    uint32_t status;
    struct bytes body;
    struct bytes tail; /* what follows the body */
};

/* One request. It and its bytes must stay in place until packet_release(). */
struct packet {
    uint16_t command;
    bool names_dfs_path;
    bool reports_pending; /* `answered` also runs for an interim reply, with STATUS_PENDING */
    struct bytes body;
    struct bytes tail;
    uint32_t room; /* the most that the answer's tail may hold */
    void (*answered)(struct packet *packet);

    struct answer answer;
    void *request;
};

struct transport {
    uint32_t read_max;
    uint32_t write_max;
    uint32_t transact_max;
    bool charges_by_size; /* or else each request costs one credit */
    bool offers_leases;
    char *dfs_prefix; /* "server\share" if paths on this share need it, or NULL */
};

extern struct transport transport;

/* Whether the login has led to a share over SMB2. */
bool transport_is_possible(void);
/* Whether that share says that its listings leave out what we may not read. */
bool transport_share_hides_names(void);
/* False if a function is missing, or has given an implausible answer. */
bool transport_open(void);

unsigned transport_credits(void);
/* Sends the packets as one message. The caller has checked that the credits suffice. */
void transport_send(struct packet *const *packets, unsigned count);
/* Waits for the server's next lease break. This also keeps an idle socket watched. */
void transport_await_break(struct packet *packet);
/* Frees the answer. Takes a packet that was never sent too. */
void packet_release(struct packet *packet);

/* Has transport_turn() set `*readable` when `fd` is. */
void transport_watch(int fd, bool *readable);
/* Waits for one event, and runs its callbacks. */
void transport_turn(void);
