/* Passes locks to the next daemon. They stay held if their worker is inherited too. */
#include "private.h"

static struct locked_file *find_busy(const struct fs *fs)
{
    GHashTableIter files;
    void *file;

    g_hash_table_iter_init(&files, fs->locks->files);
    while (g_hash_table_iter_next(&files, NULL, &file)) {
        if (((struct locked_file *)file)->keeper_runs)
            return file;
    }
    return NULL;
}

void locks_hand_over(struct fs *fs, struct fs_call *call)
{
    for (struct locked_file *busy; (busy = find_busy(fs)) && !sleep_on(fs, call, busy);)
        continue;

    g_autoptr(GList) files = g_hash_table_get_values(fs->locks->files);
    for (GList *link = files; link; link = link->next) {
        const struct locked_file *file = link->data;

        if (file->tenure && file->on_server->len)
            locked_file_record(file);
    }
}

static void inherit(struct locked_file *file, const struct lock_record *record, GHashTable *handles)
{
    const struct owner owner = {
        .id = record->id,
        .is_flock = record->is_flock,
        .standing = record->standing,
        .request = record->request,
        .pid = record->pid,
        .group = record->group,
        .handle = g_hash_table_lookup(handles, GSIZE_TO_POINTER(record->handle)),
        .may_be_closed = record->may_be_closed,
        .holders = {record->holders[0], record->holders[1]},
    };

    if (record->is_of_server && (file->tenure = remote_tenure_of(file->fs->remote, file->ino)))
        g_array_append_vals(file->on_server, record->ranges, record->count);
    /* The daemon died while it released that handle. */
    if (record->is_of_server || (record->handle && !owner.handle))
        return;
    for (unsigned i = 0; i < record->count; i++)
        owner_set(file, &owner, record->ranges[i]);
    file->offline_since = clock_now();
    file->offline_version = file->node->attr;
}

void locks_inherit(struct fs *fs, const struct ledger *ledger, GHashTable *handles)
{
    g_autoptr(GPtrArray) records = ledger_list(ledger, LEDGER_LOCK);

    for (unsigned i = 0; i < records->len; i++) {
        const struct lock_record *record = records->pdata[i];
        struct node *node = node_get(fs, record->ino);
        g_autoptr(LockedFile) file = node ? locked_file_enter(fs, node) : NULL;

        if (file)
            inherit(file, record, handles);
    }

    g_autoptr(GList) files = g_hash_table_get_values(fs->locks->files);
    for (GList *link = files; link; link = link->next) {
        struct locked_file *file = link->data;

        if (!file->tenure)
            owners_change_standing(file, STANDING_HELD, STANDING_LOST);
        else
            file->path = server_path(fs, file->node);
    }
}
