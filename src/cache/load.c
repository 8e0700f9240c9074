/* Loads directory entries from the index, on any thread. */
#include <errno.h>

#include "cifscache/path.h"
#include "listing.h"

#define SELECT_ENTRY                                                                               \
    "SELECT ino, parent, mtime, size, id, flags, content, marks, children, used_at, name, link,"   \
    " file, links, atime, born, unallocated, has_xattrs, holes, xattrs FROM entries "

static void clear_entry(void *element)
{
    struct cache_entry *entry = element;

    g_free(entry->name);
    g_free(entry->link);
    g_bytes_unref(entry->holes);
    g_bytes_unref(entry->xattrs);
}

static GBytes *column_bytes(sqlite3_stmt *row, int column)
{
    if (sqlite3_column_type(row, column) == SQLITE_NULL)
        return NULL;

    const void *data = sqlite3_column_blob(row, column);
    return g_bytes_new(data, data ? sqlite3_column_bytes(row, column) : 0);
}

static void read_entries(struct index *index, const struct query *query, GArray *entries)
{
    sqlite3_stmt *row = index_prepare(index, query);

    while (index_step(index, row)) {
        struct cache_entry entry = {
            .ino = sqlite3_column_int64(row, 0),
            .parent = sqlite3_column_int64(row, 1),
            .attr.mtime = sqlite3_column_int64(row, 2),
            .attr.size = sqlite3_column_int64(row, 3),
            .attr.id = sqlite3_column_int64(row, 4),
            .attr.flags = sqlite3_column_int64(row, 5),
            .content = sqlite3_column_int64(row, 6),
            .marks = sqlite3_column_int64(row, 7),
            .children = sqlite3_column_int64(row, 8),
            .used_at = sqlite3_column_int64(row, 9),
            .name = g_strdup((const char *)sqlite3_column_text(row, 10)),
            .link = g_strdup((const char *)sqlite3_column_text(row, 11)),
            .file = sqlite3_column_int64(row, 12),
            .attr.links = sqlite3_column_int64(row, 13),
            .attr.atime = sqlite3_column_int64(row, 14),
            .attr.born = sqlite3_column_int64(row, 15),
            .attr.unallocated = sqlite3_column_int64(row, 16),
            .attr.has_xattrs = sqlite3_column_int64(row, 17),
            .holes = column_bytes(row, 18),
            .xattrs = column_bytes(row, 19),
        };

        g_array_append_val(entries, entry);
        if (!entry_is_valid(&entry))
            index_fail(index, -EUCLEAN);
    }
}

static GArray *load(struct cache *cache, uint64_t directory, const struct query *query,
                    bool *complete)
{
    GArray *entries = g_array_new(false, false, sizeof(struct cache_entry));
    struct index *index = reader_begin(cache);

    g_array_set_clear_func(entries, clear_entry);
    *complete = false;
    if (!index)
        return entries;
    int64_t state =
        index_value(index, SQL("SELECT state FROM listings WHERE directory = ?", directory));
    read_entries(index, query, entries);
    if (!reader_end(cache))
        return g_array_set_size(entries, 0);
    *complete = state == LISTING_COMPLETE;
    if (directory && (*complete || entries->len))
        queue_add(&cache->queue, &(struct job){.kind = JOB_USE_LISTING, .number = directory});
    return entries;
}

GArray *cache_load_directory(struct cache *cache, uint64_t directory, bool *complete)
{
    MAY_BLOCK();
    return load(cache, directory, SQL(SELECT_ENTRY "WHERE parent = ?", directory), complete);
}

GArray *cache_load_name(struct cache *cache, uint64_t directory, const char *name)
{
    MAY_BLOCK();
    bool complete;

    return load(cache, directory,
                SQL(SELECT_ENTRY "WHERE parent = ? AND key = ?", directory, name_key(name)),
                &complete);
}
