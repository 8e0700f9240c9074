/*
 * One connection to the index. It belongs to one thread at a time, and every call blocks.
 *
 * The first failure sticks in `error`. From then on statements do nothing and give no rows, so a
 * caller checks once, before it acts on what it has read.
 */
#pragma once

#include <glib.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

#include "index_vfs.h"

#define FORMAT_VERSION 2

struct index {
    sqlite3 *connection;
    struct index_vfs *vfs;
    GHashTable *statements; /* by the address of their text */
    /* -EUCLEAN for damage, -EFBIG when the log reached its cap, or another negative errno. */
    int error;
};

struct query {
    const char *text; /* a literal */
    int64_t values[20];
};

#define SQL(text, ...) (&(const struct query){text, {__VA_ARGS__}})

/* The format of the index at `path`, or 0 if there is none. No connection may have it open. */
uint32_t index_peek_version(const char *path);

/* Never returns NULL. A failure to open is left in `error`. */
struct index *index_open(const char *path, struct index_vfs *vfs, bool writable);

/* Closes without committing or checkpointing. */
void index_close(struct index *index);

void index_create_tables(struct index *index);
/* Turns format 1 into the present one, in one transaction. */
void index_upgrade(struct index *index);
void index_fail(struct index *index, int error);

/* Clears `error`, and undoes the open transaction. */
void index_roll_back(struct index *index);

/* Writes the open transaction's pages to the log, without committing. */
void index_flush(struct index *index);

/* Empties the log into the index, and syncs it. No transaction may be open. */
void index_checkpoint(struct index *index);

/* The statement with its values bound, for index_step(); NULL after a failure. */
sqlite3_stmt *index_prepare(struct index *index, const struct query *query);

/* Whether there is another row. A statement that is left before its end needs sqlite3_reset(). */
bool index_step(struct index *index, sqlite3_stmt *statement);

void index_run(struct index *index, const struct query *query);

/* Whether there is a row. Its columns go to `columns`. */
bool index_row(struct index *index, const struct query *query, int64_t *columns);

/* The single column of the first row, or 0. */
int64_t index_value(struct index *index, const struct query *query);
