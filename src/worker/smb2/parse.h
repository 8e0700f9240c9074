/* Reads replies, which may hold anything. Each call is false if its input is not plainly right. */
#pragma once

#include <endian.h>

#include "cifscache/wire.h"
#include "messages.h"
#include "samba/transport.h"

/* What a reply says about one file. */
struct file_facts {
    struct attr attr;

    uint32_t dos; /* the DOS attributes */
    /* attr.born is close to another of the file's times, so the server may have derived it. */
    bool born_may_be_derived;
};

struct opened {
    struct smb2_file_id file;
    struct file_facts facts;
    bool tells_id; /* or else facts.attr.id is 0, and a query may tell more */
    uint32_t lease;
    uint32_t rights; /* 0 if they were not told */
};

struct lease_break {
    struct smb2_lease_key key;
    bool needs_acknowledgement;
};

struct referral {
    size_t consumed;    /* UTF-16 units of the path that was asked about */
    uint32_t lifetime;  /* seconds */
    GPtrArray *targets; /* the caller's; receives "\server\share\path", the best first */
};

static inline struct attr symlink_attr(int64_t mtime)
{
    return (struct attr){.mtime = mtime, .flags = ATTR_SYMLINK};
}

uint64_t smb2_time_from_ticks(int64_t ticks);
/* A path as the server spells it, in UTF-16 with backslashes. NULL if it is not UTF-8. */
GBytes *path_encode(const char *path);

bool parse_create_reply(const struct answer *answer, struct opened *opened);
/* False unless the server took at least one byte, and no more than `sent`. */
bool parse_write_reply(const struct answer *answer, uint32_t sent, uint32_t *taken);
/* False if the server left the attributes out. They never include the id. */
bool parse_close_reply(const struct answer *answer, struct file_facts *facts);
bool parse_lease_break(const struct answer *answer, struct lease_break *lease);
/* The data in the reply to a READ, a query, a CHANGE_NOTIFY or an IOCTL. It may be empty. */
bool parse_output(enum smb2_command command, const struct answer *answer, struct bytes *data);

bool parse_file_information(struct bytes data, struct file_facts *facts);
bool parse_link_count(struct bytes data, uint32_t *links);
bool parse_xattrs(struct bytes data, GVariantBuilder *xattrs);
/* Adds what the allocated ranges leave out of a file of that size. */
bool parse_holes(struct bytes data, uint64_t size, GArray **holes);
/* Adds their times. Also false if the reply has not all of them. */
bool parse_snapshots(struct bytes data, GArray *times);
bool parse_space(struct bytes data, uint64_t *total_bytes, uint64_t *free_bytes);
bool parse_copied_bytes(struct bytes data, uint32_t *bytes);
bool parse_referral(struct bytes data, struct referral *referral);

/* The target of a symlink, from its reparse data or from the error of opening it. NULL if not. */
char *parse_symlink(struct bytes data);
char *parse_symlink_error(const struct answer *answer);

/* These two report each record under the server's name, unless that is not valid UTF-16. */
typedef void record_visitor(void *context, struct wire_record record, const char *name);
bool parse_directory_information(struct bytes data, record_visitor *visit, void *context);
bool parse_changes(struct bytes data, record_visitor *visit, void *context);
