/* The journal's bytes, as docs/journal-format.md describes them. Nothing here does any I/O. */
#pragma once

#include <glib.h>

#include "cifscache/journal.h"

#define JOURNAL_FORMAT 2

/* The size of a header and the alignment of a record, so that no header lies in two sectors. */
#define HEADER_BYTES 128

#define HEAD_BYTES 48

struct journal_head {
    uint64_t identity;
    uint64_t synced; /* everything below this position has been durable */
    uint64_t kept;   /* the segments hold at least so many bytes below `synced` */
    bool is_older; /* as it was read: of an earlier format, whose records all mean the same today */
};

void head_encode(const struct journal_head *head, uint8_t bytes[HEAD_BYTES]);

/* -EPROTONOSUPPORT for a newer format, else -EBADMSG. */
int head_decode(const uint8_t bytes[HEAD_BYTES], struct journal_head *head);

enum record_type {
    RECORD_CHANGE = 1, /* the payload holds its paths */
    RECORD_EDIT = 2,   /* the payload is its data */
    RECORD_GAP = 3,    /* the payload means nothing, and may have been freed */
};

struct record_header {
    enum record_type type;
    unsigned kind; /* enum change_kind or enum edit_kind */
    uint64_t length;
    uint64_t payload_sum;
    int64_t time;
    int64_t atime;

    /* Of a change. */
    uint32_t flags;
    bool finished;
    struct change_progress progress;
    /* Of an edit. */
    uint64_t id;
    uint64_t value;
    uint64_t span;
};

static inline uint64_t record_size(const struct record_header *header)
{
    return HEADER_BYTES + (header->length + HEADER_BYTES - 1) / HEADER_BYTES * HEADER_BYTES;
}

uint64_t payload_sum(const void *bytes, size_t length);

bool header_is_valid(const struct record_header *header);

/*
 * `salt` goes into the checksum, and depends on the journal and the position. File data that looks
 * like a header is therefore never taken for one.
 */
void header_encode(const struct record_header *header, uint64_t salt, uint8_t bytes[HEADER_BYTES]);
bool header_decode(const uint8_t bytes[HEADER_BYTES], uint64_t salt, struct record_header *header);

GString *paths_encode(const struct change_record *record);

/* Points the paths of `record` into `payload`. False unless all are sound paths within a share. */
bool paths_decode(char *payload, size_t length, struct change_record *record);
