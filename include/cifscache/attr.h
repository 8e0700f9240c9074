/* What the server says about a file, and the version that follows from it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define TICKS_PER_SECOND INT64_C(10000000)
/* SMB counts its times from 1601. */
#define TICKS_BEFORE_1970 (INT64_C(11644473600) * TICKS_PER_SECOND)

enum attr_flag {
    ATTR_DIRECTORY = 1 << 0,
    ATTR_READONLY = 1 << 1,
    ATTR_SYMLINK = 1 << 2, /* the server's own kind; never with ATTR_DIRECTORY, and of size 0 */
    ATTR_OFFLINE = 1 << 3, /* reading it recalls it from slower storage */
    ATTR_SPECIAL = 1 << 4, /* listed as a reparse point of size 0, which may not be a file at all */
    ATTR_HIDDEN = 1 << 5,  /* or "system"; it only explains why the watch has spoken */
    ATTR_SPARSE = 1 << 6,  /* the server tells where its holes are */
    ATTR_ALL_FLAGS = (1 << 7) - 1,
};

/* Stored in the index. */
enum knowledge {
    NOT_KNOWN,
    KNOWN_FALSE,
    KNOWN_TRUE,
};

struct attr {
    int64_t mtime;  /* ticks of 100 ns since 1970 */
    uint64_t size;  /* 0 for a directory */
    uint64_t id;    /* the server's file id; 0 while unknown */
    uint32_t flags; /* enum attr_flag */

    /* These are no part of the version. Each is 0 if the answer has not told it. */
    uint32_t links;
    int64_t atime;
    int64_t born;
    uint64_t unallocated; /* the bytes that take no room on the server's disk */
    uint32_t has_xattrs;  /* enum knowledge */
    uint32_t volume;      /* an id is unique only there */
};

static inline bool attr_is_directory(const struct attr *attr)
{
    return attr->flags & ATTR_DIRECTORY;
}

/* Whether both can describe one file, given that they were seen under one name. */
bool attr_same_file(const struct attr *a, const struct attr *b);

/* Whether both describe one version of one file. */
bool attr_same_version(const struct attr *a, const struct attr *b);

int64_t ticks_from_timespec(struct timespec time);
struct timespec ticks_to_timespec(int64_t ticks);

/* The name of a snapshot, such as "@GMT-2026.03.01-12.00.00". The second is false for any other. */
char *snapshot_name(int64_t time);
bool snapshot_parse_name(const char *name, int64_t *time);

static inline void attr_set_readonly(struct attr *attr, bool readonly)
{
    attr->flags = readonly ? attr->flags | ATTR_READONLY : attr->flags & ~ATTR_READONLY;
}
