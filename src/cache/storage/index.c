#include "index.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define BUSY_TIMEOUT_MS 10000

/* Described in docs/cache-format.md. Any change here needs a new FORMAT_VERSION. */
static const char tables[] =
    "CREATE TABLE meta(next_number, next_turn, chunk_blocks, pack_bytes, grain, probation_bytes,"
    " main_bytes, pinned_bytes, live_bytes, dead_bytes, ghost_clock, clean);"
    "CREATE TABLE entries(ino INTEGER PRIMARY KEY, parent, key, mtime, size, id, flags, content,"
    " marks, children, used_at, saved, name, link);"
    "CREATE INDEX entries_by_name ON entries(parent, key);"
    "CREATE TABLE listings(directory INTEGER PRIMARY KEY, state, begun, used);"
    "CREATE INDEX listings_by_use ON listings(used);"
    "CREATE TABLE units(turn INTEGER PRIMARY KEY, file, number, queue, hits, bytes, live, blocks);"
    "CREATE UNIQUE INDEX units_by_file ON units(file, number);"
    "CREATE INDEX units_by_queue ON units(queue);"
    "CREATE INDEX packs_by_waste ON units(bytes - live) WHERE file < 0;"
    "CREATE TABLE packed(content INTEGER PRIMARY KEY, pack, position, size, sum, hits);"
    "CREATE INDEX packed_by_pack ON packed(pack, position);"
    "CREATE TABLE ghosts(content, number, blocks, clock, PRIMARY KEY(content, number))"
    " WITHOUT ROWID;"
    "CREATE INDEX ghosts_by_age ON ghosts(clock);"
    "CREATE TABLE pins(content INTEGER PRIMARY KEY);"
    "CREATE TABLE seals(content INTEGER PRIMARY KEY, size, inode, mtime);";

/* What format 2 adds to those of format 1. */
static const char additions[] =
    "ALTER TABLE entries ADD file DEFAULT 0;"
    "ALTER TABLE entries ADD links; ALTER TABLE entries ADD atime; ALTER TABLE entries ADD born;"
    "ALTER TABLE entries ADD unallocated; ALTER TABLE entries ADD has_xattrs;"
    "ALTER TABLE entries ADD holes; ALTER TABLE entries ADD xattrs;"
    "CREATE INDEX entries_by_file ON entries(file) WHERE file <> 0;"
    "PRAGMA user_version = " G_STRINGIFY(FORMAT_VERSION);

uint32_t index_peek_version(const char *path)
{
    static const char magic[] = "SQLite format 3";
    struct {
        char start[60];
        uint32_t user_version;
    } header;
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return 0;
    ssize_t length = read(fd, &header, sizeof(header));
    close(fd);
    if (length != sizeof(header) || memcmp(header.start, magic, sizeof(magic)) != 0)
        return 0;
    return GUINT32_FROM_BE(header.user_version);
}

void index_fail(struct index *index, int error)
{
    if (!index->error)
        index->error = error;
}

static void check(struct index *index, int result)
{
    switch (result & 0xff) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE:
        break;
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_ERROR: /* our statements are right, so the tables are not */
    case SQLITE_CONSTRAINT:
        index_fail(index, -EUCLEAN);
        break;
    case SQLITE_FULL:
        index_fail(index, atomic_exchange(&index->vfs->hit_cap, false) ? -EFBIG : -ENOSPC);
        break;
    case SQLITE_READONLY:
        index_fail(index, -EROFS);
        break;
    case SQLITE_NOMEM:
        index_fail(index, -ENOMEM);
        break;
    default:
        index_fail(index, -EIO);
    }
}

static void execute(struct index *index, const char *script)
{
    if (!index->error)
        check(index, sqlite3_exec(index->connection, script, NULL, NULL, NULL));
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

struct index *index_open(const char *path, struct index_vfs *vfs, bool writable)
{
    struct index *index = g_new0(struct index, 1);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_NOFOLLOW;

    index->vfs = vfs;
    index->statements = g_hash_table_new_full(NULL, NULL, NULL, finalize);
    check(index, sqlite3_open_v2(path, &index->connection, flags, vfs->name));
    if (index->error)
        return index;
    sqlite3_db_config(index->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_busy_timeout(index->connection, BUSY_TIMEOUT_MS);
    execute(index, "PRAGMA temp_store = MEMORY; PRAGMA mmap_size = 0");
    execute(index, writable ? "PRAGMA cache_size = -2048; PRAGMA synchronous = NORMAL;"
                              "PRAGMA wal_autocheckpoint = 0; PRAGMA secure_delete = OFF"
                            : "PRAGMA cache_size = -1024; PRAGMA query_only = ON");
    return index;
}

void index_close(struct index *index)
{
    if (!index)
        return;
    g_hash_table_destroy(index->statements);
    sqlite3_close(index->connection);
    g_free(index);
}

void index_create_tables(struct index *index)
{
    int reserved = PAGE_SUM_BYTES;

    execute(index, "PRAGMA journal_mode = MEMORY; PRAGMA page_size = " G_STRINGIFY(PAGE_BYTES));
    if (index->error)
        return;
    sqlite3_file_control(index->connection, "main", SQLITE_FCNTL_RESERVE_BYTES, &reserved);
    execute(index, "PRAGMA auto_vacuum = INCREMENTAL; BEGIN");
    execute(index, tables);
    execute(index, additions);
    execute(index, "COMMIT; PRAGMA journal_mode = WAL");
}

void index_upgrade(struct index *index)
{
    execute(index, "BEGIN");
    execute(index, additions);
    execute(index, "COMMIT");
}

void index_roll_back(struct index *index)
{
    index->error = 0;
    if (!sqlite3_get_autocommit(index->connection))
        execute(index, "ROLLBACK");
}

void index_flush(struct index *index)
{
    if (!index->error)
        check(index, sqlite3_db_cacheflush(index->connection));
}

void index_checkpoint(struct index *index)
{
    if (!index->error)
        check(index, sqlite3_wal_checkpoint_v2(index->connection, "main",
                                               SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL));
}

sqlite3_stmt *index_prepare(struct index *index, const struct query *query)
{
    if (index->error)
        return NULL;
    sqlite3_stmt *statement = g_hash_table_lookup(index->statements, query->text);
    if (!statement) {
        check(index, sqlite3_prepare_v3(index->connection, query->text, -1,
                                        SQLITE_PREPARE_PERSISTENT, &statement, NULL));
        if (!statement)
            return NULL;
        g_hash_table_insert(index->statements, (void *)query->text, statement);
    }
    int count = MIN(sqlite3_bind_parameter_count(statement), (int)G_N_ELEMENTS(query->values));
    for (int i = 0; i < count; i++)
        sqlite3_bind_int64(statement, i + 1, query->values[i]);
    return statement;
}

bool index_step(struct index *index, sqlite3_stmt *statement)
{
    int result = index->error ? SQLITE_DONE : sqlite3_step(statement);

    if (result == SQLITE_ROW)
        return true;
    check(index, result);
    sqlite3_reset(statement);
    return false;
}

void index_run(struct index *index, const struct query *query)
{
    sqlite3_stmt *statement = index_prepare(index, query);

    while (index_step(index, statement))
        continue;
}

bool index_row(struct index *index, const struct query *query, int64_t *columns)
{
    sqlite3_stmt *statement = index_prepare(index, query);

    if (!index_step(index, statement))
        return false;
    for (int i = 0; i < sqlite3_column_count(statement); i++)
        columns[i] = sqlite3_column_int64(statement, i);
    sqlite3_reset(statement);
    return true;
}

int64_t index_value(struct index *index, const struct query *query)
{
    int64_t value = 0;

    index_row(index, query, &value);
    return value;
}
