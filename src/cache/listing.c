#include "listing.h"

#include "cifscache/path.h"
#include "content.h"
#include "space.h"

struct child {
    uint64_t ino;
    uint64_t content;
    bool is_directory;
    uint64_t file;
};

static bool find_child(struct batch *batch, uint64_t directory, struct child *child)
{
    int64_t columns[4];

    if (!index_row(batch->index,
                   SQL("SELECT ino, content, flags, file FROM entries WHERE parent = ?", directory),
                   columns))
        return false;
    *child = (struct child){columns[0], columns[1], columns[2] & ATTR_DIRECTORY, columns[3]};
    return true;
}

static void delete_entry(struct batch *batch, uint64_t ino)
{
    index_run(batch->index, SQL("DELETE FROM entries WHERE ino = ?", ino));
    batch_pace(batch);
}

static void delete_child(struct batch *batch, const struct child *child)
{
    /* The last name goes after its data, so that a crash leaves none behind. */
    if (child->content &&
        !(child->file &&
          index_value(
              batch->index,
              SQL("SELECT 1 FROM entries WHERE file = ? AND file <> 0 AND content = ? AND ino <> ?",
                  child->file, child->content, child->ino))))
        content_drop(batch, child->content);
    delete_entry(batch, child->ino);
}

static void mark_partial(struct batch *batch, uint64_t directory)
{
    index_run(batch->index,
              SQL("UPDATE listings SET state = ? WHERE directory = ?", LISTING_PARTIAL, directory));
}

static void delete_listing(struct batch *batch, uint64_t directory)
{
    index_run(batch->index, SQL("DELETE FROM listings WHERE directory = ?", directory));
    batch->last_parent = 0;
}

void listing_use(struct batch *batch, uint64_t directory)
{
    index_run(batch->index, SQL("UPDATE listings SET used = ? WHERE directory = ?",
                                batch_turn(batch), directory));
}

static void use_parent(struct batch *batch, uint64_t parent)
{
    if (!parent || parent == batch->last_parent)
        return;
    index_run(batch->index, SQL("INSERT INTO listings VALUES(?1, ?2, 0, ?3)"
                                " ON CONFLICT(directory) DO UPDATE SET used = ?3",
                                parent, LISTING_PARTIAL, batch_turn(batch)));
    batch->last_parent = parent;
}

static void delete_namesakes(struct batch *batch, const struct cache_entry *entry, uint64_t key)
{
    sqlite3_stmt *statement = index_prepare(
        batch->index, SQL("DELETE FROM entries WHERE parent = ? AND key = ? AND ino <> ?"
                          " AND name = ?",
                          entry->parent, key, entry->ino));

    if (!statement)
        return;
    sqlite3_bind_text(statement, 4, entry->name, -1, SQLITE_STATIC);
    index_step(batch->index, statement);
}

static void bind_bytes(sqlite3_stmt *statement, int place, GBytes *bytes)
{
    size_t length = 0;
    const void *data = bytes ? g_bytes_get_data(bytes, &length) : NULL;

    sqlite3_bind_blob(statement, place, bytes && !data ? "" : data, (int)length, SQLITE_STATIC);
}

/* `text` numbers its parameters as the columns of `entries` are. */
static void run_on_entry(struct batch *batch, const char *text, const struct cache_entry *entry,
                         uint64_t key)
{
    const struct attr *attr = &entry->attr;
    sqlite3_stmt *statement = index_prepare(
        batch->index, SQL(text, entry->ino, entry->parent, key, attr->mtime, attr->size, attr->id,
                          attr->flags, entry->content, entry->marks, entry->children,
                          entry->used_at, batch->meta.next_turn, 0, 0, entry->file, attr->links,
                          attr->atime, attr->born, attr->unallocated, attr->has_xattrs));

    if (!statement)
        return;
    sqlite3_bind_text(statement, 13, entry->name, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 14, entry->link, -1, SQLITE_STATIC);
    bind_bytes(statement, 21, entry->holes);
    bind_bytes(statement, 22, entry->xattrs);
    index_step(batch->index, statement);
}

static void write_entry(struct batch *batch, const struct cache_entry *entry, uint64_t key)
{
    run_on_entry(batch,
                 "REPLACE INTO entries VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
                 "?, ?, ?, ?, ?)",
                 entry, key);
    if (entry->file && entry->speaks_for_links)
        run_on_entry(batch,
                     "UPDATE entries SET mtime = ?4, size = ?5, id = ?6, flags = ?7, content = ?8,"
                     " marks = marks & " G_STRINGIFY(MARKS_OF_NAME) " | ?9 & ~" G_STRINGIFY(
                         MARKS_OF_NAME) ", link = ?14, links = ?16, atime = ?17, born = ?18, "
                                        "unallocated = ?19,"
                                        " has_xattrs = ?20, holes = ?21, xattrs = ?22 WHERE file = "
                                        "?15 AND file <> 0 AND ino <> ?1",
                     entry, key);
}

void listing_save_entry(struct batch *batch, const struct job *save)
{
    const struct cache_entry *entry = save->entry;
    uint64_t key = name_key(entry->name);

    delete_namesakes(batch, entry, key);
    if (!entry_is_valid(entry) ||
        (!space_can_index(batch) &&
         !index_value(batch->index, SQL("SELECT 1 FROM entries WHERE ino = ?", entry->ino)))) {
        mark_partial(batch, entry->parent);
        delete_entry(batch, entry->ino);
        queue_lose(&batch->cache->queue, save->ticket);
        return;
    }
    use_parent(batch, entry->parent);
    write_entry(batch, entry, key);
}

bool entry_is_valid(const struct cache_entry *entry)
{
    return entry->name && (entry->parent ? name_is_valid(entry->name) : !*entry->name) &&
           entry->ino && entry->ino != entry->parent &&
           (!entry->link || strlen(entry->link) <= PATH_BYTES_MAX);
}

static bool contains(const GArray *path, uint64_t ino)
{
    for (unsigned i = 0; i < path->len; i++) {
        if (g_array_index(path, uint64_t, i) == ino)
            return true;
    }
    return false;
}

/* From the leaves upwards, so that a retry finds what is left. */
void listing_remove_entry(struct batch *batch, uint64_t ino)
{
    g_autoptr(GArray) path = g_array_new(false, false, sizeof(uint64_t));

    g_array_append_val(path, ino);
    mark_partial(batch, ino);
    while (path->len && batch_ok(batch)) {
        uint64_t directory = g_array_index(path, uint64_t, path->len - 1);
        struct child child;

        if (!find_child(batch, directory, &child)) {
            delete_listing(batch, directory);
            delete_entry(batch, directory);
            g_array_set_size(path, path->len - 1);
        } else if (child.is_directory && !contains(path, child.ino)) {
            /* Renames that were saved in part can leave a directory below itself. */
            g_array_append_val(path, child.ino);
            mark_partial(batch, child.ino);
            batch_pace(batch);
        } else {
            delete_child(batch, &child);
        }
    }
}

void listing_begin(struct batch *batch, uint64_t directory)
{
    if (!space_can_index(batch)) {
        mark_partial(batch, directory);
        return;
    }
    index_run(batch->index, SQL("REPLACE INTO listings VALUES(?1, ?2, ?3, ?3)", directory,
                                LISTING_FILLING, batch_turn(batch)));
}

void listing_end(struct batch *batch, const struct job *end)
{
    int64_t begun = index_value(batch->index,
                                SQL("SELECT begun FROM listings WHERE directory = ? AND state = ?",
                                    end->number, LISTING_FILLING));
    int64_t stale[2] = {0, INT64_MIN};

    if (!begun)
        return;
    /*
     * Entries that were not saved again have left the directory. Their data and children stay,
     * because a rename may be about to save them elsewhere.
     */
    while (index_row(batch->index,
                     SQL("SELECT ino, key FROM entries WHERE parent = ? AND key >= ? AND saved <= ?"
                         " ORDER BY key",
                         end->number, stale[1], begun),
                     stale))
        delete_entry(batch, stale[0]);
    index_run(batch->index, SQL("UPDATE listings SET state = ? WHERE directory = ?",
                                LISTING_COMPLETE, end->number));
}

uint64_t listing_oldest(struct batch *batch, int64_t turn)
{
    return index_value(batch->index,
                       SQL("SELECT directory FROM listings WHERE used < ? ORDER BY used", turn));
}

static bool must_stay(struct batch *batch, uint64_t directory)
{
    return index_value(batch->index,
                       SQL("SELECT 1 FROM entries WHERE parent = ? AND ("
                           " EXISTS(SELECT 1 FROM listings WHERE directory = ino) OR"
                           " EXISTS(SELECT 1 FROM pins WHERE pins.content = entries.content))",
                           directory));
}

static bool has_reused_data(struct batch *batch, uint64_t directory)
{
    return index_value(
        batch->index,
        SQL("SELECT 1 FROM entries WHERE parent = ?1 AND content <> 0 AND ("
            " EXISTS(SELECT 1 FROM units WHERE units.file = +entries.content"
            "  AND (hits > 0 OR +queue = ?2)) OR"
            " EXISTS(SELECT 1 FROM packed CROSS JOIN units ON units.file = pack"
            "  WHERE packed.content = entries.content AND (packed.hits > 0 OR +queue = ?2)))",
            directory, FIFO_MAIN));
}

bool listing_evict(struct batch *batch, uint64_t directory, bool spare_reused)
{
    struct child child;

    if (must_stay(batch, directory) || (spare_reused && has_reused_data(batch, directory))) {
        listing_use(batch, directory);
        return false;
    }

    int64_t live_bytes = batch->meta.live_bytes;
    mark_partial(batch, directory);
    while (find_child(batch, directory, &child))
        delete_child(batch, &child);
    delete_listing(batch, directory);
    batch->cache->evicted_bytes += live_bytes - batch->meta.live_bytes;
    return batch_ok(batch);
}
