/* When a file's keeper runs, and how long the file's record and its lease are kept. */
#include "private.h"

/* A lease is kept this long after the last close, for a program that is run again and again. */
#define TEND_INTERVAL SECOND
#define CLOSE_POLL_INTERVAL (100 * MILLISECOND)

void locked_file_leave(struct locked_file *file)
{
    file->users--;
    file->used_at = clock_now();
}

static void carry_out_attempt(struct locked_file *file)
{
    struct attempt *attempt = file->attempt;

    attempt->error = attempt->abandoned ? -EINTR : server_attempt(file, attempt);
    attempt->done = true;
    file->attempt = NULL;
    if (attempt->abandoned)
        g_free(attempt);
    /* It may have replaced a stronger lock, or have come too late for its caller. */
    file->releases_asked++;
}

static void keep(void *argument)
{
    struct locked_file *file = argument;
    struct fs *fs = file->fs;

    LOCKED(fs);
    INVARIANT(file->keeper_runs && file->releases_done <= file->releases_asked);
    while (!fs->ending) {
        uint64_t releases = file->releases_asked;

        locked_file_check_tenure(file);
        if (file->releases_done < releases) {
            server_release(file);
            file->releases_done = releases;
        } else if (locked_file_is_to_push(file)) {
            server_push(file);
            file->releases_asked++;
        } else if (file->attempt) {
            carry_out_attempt(file);
        } else {
            break;
        }
        wake(fs, file);
    }
    file->keeper_runs = false;
    wake(fs, file);
    locked_file_leave(file);
}

void keeper_start(struct locked_file *file)
{
    if (file->keeper_runs || file->fs->ending)
        return;
    file->keeper_runs = true;
    file->users++;
    tasks_add(file->fs->pushers, keep, file);
}

void keeper_release(struct locked_file *file)
{
    g_autoptr(GArray) held = owners_union(file, STANDING_HELD);

    if (!file->keeper_runs && lock_ranges_cover_all(held, file->on_server))
        return;
    file->releases_asked++;
    keeper_start(file);
}

static void look_for_closes(void *argument)
{
    LOCKED(((struct locked_file *)argument)->fs);
    g_autoptr(LockedFile) file = argument;

    if (holders_check(file))
        keeper_release(file);
}

static bool is_needless(const struct locked_file *file)
{
    if (file->users || file->owners.length || file->on_server->len)
        return false;
    return !node_is_leased(file->node) ||
           (!file->node->opens && clock_now() - file->used_at >= TEND_INTERVAL);
}

static void tend_file(struct fs *fs, struct locked_file *file)
{
    if (is_needless(file)) {
        remote_yield(fs->remote, file->ino);
        locked_file_free(file);
        return;
    }
    if (file->keeper_runs)
        return;
    /* A release or a push that has failed is tried again. */
    keeper_release(file);
    if (locked_file_is_to_push(file))
        keeper_start(file);
    if (fs->kernel.hides_opens && file->owners.length) {
        file->users++;
        tasks_add(fs->tasks, look_for_closes, file);
    }
}

static timer_action tend;

static void tend_later(struct fs *fs)
{
    usec_t pause = fs->kernel.hides_opens ? CLOSE_POLL_INTERVAL : TEND_INTERVAL / 2;

    node_set_timer(fs, clock_now() + pause, tend, tree_root(fs));
}

static void tend(struct fs *fs, G_GNUC_UNUSED struct node *root)
{
    g_autoptr(GList) files = g_hash_table_get_values(fs->locks->files);

    for (GList *link = files; link; link = link->next)
        tend_file(fs, link->data);
    if (g_hash_table_size(fs->locks->files))
        tend_later(fs);
}

struct locked_file *locked_file_enter(struct fs *fs, struct node *node)
{
    struct locked_file *file = locked_file_find(fs, node->ino);

    if (!g_hash_table_size(fs->locks->files))
        tend_later(fs);
    if (!file)
        file = locked_file_new(fs, node);
    file->users++;
    return file;
}

static void yield(void *argument)
{
    struct fs *fs = ((struct locked_file *)argument)->fs;
    OWN_CALL(call);

    LOCKED(fs);
    g_autoptr(LockedFile) file = argument;
    through_flush(fs, &call, file->node, NULL);
    if (!fs->ending)
        remote_yield(fs->remote, file->ino);
}

void locks_note_lease(struct fs *fs, uint64_t ino, bool breaking)
{
    struct locked_file *file = locked_file_find(fs, ino);

    if (fs->ending)
        return;
    if (file) {
        file->lease_events++;
        node_set_leased(file->node, false);
        locked_file_check_tenure(file);
    }
    if (breaking && file && through_has_edits(file->node)) {
        file->users++;
        tasks_add(fs->pushers, yield, file);
    } else if (breaking) {
        remote_yield(fs->remote, ino);
    }
}

void locks_note_state(struct fs *fs)
{
    GHashTableIter files;
    void *file;

    g_hash_table_iter_init(&files, fs->locks->files);
    while (g_hash_table_iter_next(&files, NULL, &file)) {
        ((struct locked_file *)file)->push_after = 0;
        if (locked_file_is_to_push(file))
            keeper_start(file);
    }
}
