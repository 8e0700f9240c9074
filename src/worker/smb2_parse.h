/* Reads replies, which may hold anything. Each call is false if its input is not plainly right. */
#pragma once

#include "chain.h"
#include "cifscache/wire.h"
#include "smb2.h"

/* What a reply says about one file. */
struct file_facts {
    struct attr attr;
    bool odd_mtime; /* attr.mtime is 0: only the library can say what it makes of such a time */
    int64_t born;   /* 0 if the server gave none, or an odd one */
    uint32_t dos;   /* the DOS attributes */
    /* `born` is close to another of the file's times, so the server may have derived it. */
    bool born_may_be_derived;
};

/* A time as SMB counts it, or 0 for an odd one: before 1970 and a second, or far in the future. */
uint64_t smb2_time_from_ticks(int64_t ticks);

bool parse_create_reply(const struct chain_link *link, struct smb2_file_id *file);
/* False unless the server took at least one byte, and no more than `sent`. */
bool parse_write_reply(const struct chain_link *link, uint32_t sent, uint32_t *taken);
/* False if the server left the attributes out. They never include the id. */
bool parse_close_reply(const struct chain_link *link, struct file_facts *facts);

/* The data in the reply to a READ, or to either query. */
bool parse_read_reply(const struct chain_link *link, struct bytes *data);
bool parse_query_reply(const struct chain_link *link, struct bytes *data);

bool parse_file_information(struct bytes data, struct file_facts *facts);

/* Adds a struct remote_entry for each, under the server's name, which the array is to free. */
bool parse_directory_information(struct bytes data, GArray *entries);
