/* Taking over from a daemon that has ended or died, and handing over to the next. */
#include "private.h"

/* Calls and uploads have this long to end by themselves. */
#define PAUSE_GRACE (300 * MILLISECOND)
#define FLUSH_AHEAD_MAX (10 * SECOND)

struct ledger *fs_ledger(struct fs *fs)
{
    return fs->ledger;
}

const char *fs_journal_folder(struct fs *fs)
{
    return journal_folder(fs->journal);
}

/* Returns whether edits of the node have died with the predecessor. */
static bool take_version(struct fs *fs, const struct heirloom *heirloom, bool is_orderly)
{
    struct node *node = heirloom->node;
    bool is_damaged =
        heirloom->flags & (is_orderly ? RECORD_UNSENT : RECORD_UNSENT | RECORD_FAILED);

    if (node->directory && node->directory->complete)
        listing_note_seen(node);
    hard_links_note_id(fs, node);
    if (node->directory || !node_is_live(node) || node_is_ours(node))
        return is_damaged;
    /* The kernel's pages and the open files are of this version, whatever the index has. */
    if (!attr_same_version(&node->attr, &heirloom->version) ||
        node->attr.flags != heirloom->version.flags)
        version_adopt(fs, node, &heirloom->version);
    if (heirloom->flags & RECORD_UNSENT) {
        g_autofree char *path = node_path(node);

        log_warning("the last writes to %s may be lost; its writers get an error", path);
        node_drop_content(fs, node);
        kernel_note_shrink(node);
    }
    /* The crash may have kept an edit from the cache, and an open writer builds on it unchecked. */
    if (!is_orderly && node->marks & MARK_RACY)
        node_drop_content(fs, node);
    node_doubt(fs, node);
    return is_damaged;
}

static void inherit(struct fs *fs, const struct fs_legacy *legacy, GPtrArray *unlinked)
{
    GArray *heirlooms = tree_inherit(fs, legacy->ledger);
    g_autoptr(GHashTable) damaged = g_hash_table_new(NULL, NULL);

    for (unsigned i = 0; i < heirlooms->len; i++) {
        const struct heirloom *heirloom = &g_array_index(heirlooms, struct heirloom, i);

        if (take_version(fs, heirloom, legacy->is_orderly))
            g_hash_table_add(damaged, heirloom->node);
        if (heirloom->node->hidden && !heirloom->node->changes)
            g_ptr_array_add(unlinked, node_ref(heirloom->node));
    }

    fs->top->has_lost_invalidations = !legacy->is_orderly;

    g_autoptr(GHashTable) handles = handles_inherit(fs, legacy->ledger, damaged);
    for (unsigned i = 0; legacy->bequests && i < legacy->bequests->len; i++)
        remote_inherit(fs->remote, g_array_index(legacy->bequests, struct bequest, i));
    locks_inherit(fs, legacy->ledger, handles);
    fs->top->heirlooms = heirlooms;
}

void succession_begin(struct fs *fs, const struct fs_legacy *legacy)
{
    changes_hold(fs);

    uint64_t last_shown = legacy ? tree_prepare_inheritance(fs, legacy->ledger) : UINT64_MAX;
    /* A predecessor without a journal knows nothing of the changes in one that turns up now. */
    g_autoptr(GPtrArray) unlinked =
        replay_journal(fs, fs->config->journal_dir ? last_shown : UINT64_MAX);
    if (legacy)
        inherit(fs, legacy, unlinked);
    changes_release(fs);
    for (unsigned i = 0; i < unlinked->len; i++) {
        struct node *node = unlinked->pdata[i];

        if (!node->opens)
            silly_release(fs, node);
    }
}

void succession_tell_kernel(struct fs *fs)
{
    g_autoptr(GArray) heirlooms = g_steal_pointer(&fs->top->heirlooms);

    if (heirlooms)
        kernel_invalidate(fs, tree_root(fs), INVALIDATE_DATA);
    if (heirlooms && tree_root(fs)->directory->complete)
        listing_note_seen(tree_root(fs));
    for (unsigned i = 0; heirlooms && i < heirlooms->len; i++) {
        const struct heirloom *heirloom = &g_array_index(heirlooms, struct heirloom, i);
        struct node *node = heirloom->node;
        bool is_stale = node->directory || fs->top->has_lost_invalidations ||
                        heirloom->flags & (RECORD_STALE_PAGES | RECORD_UNSENT);

        /* A further name is recorded as an absence, since only the kernel's entry matters. */
        if (!node->hidden)
            kernel_invalidate_name(fs, node, false);
        kernel_invalidate(fs, node, is_stale ? INVALIDATE_DATA : INVALIDATE_ATTR);
    }
}

/* A successor could not repair what the server loses, so that must reach its disk. */
static int flush_for_successor(struct fs *fs, struct fs_call *call, usec_t patience)
{
    call->deadline = clock_now() + patience;
    handles_flush_copies(fs);
    return through_sync_all(fs, call);
}

int fs_prepare_to_leave(struct fs *fs, bool *is_online)
{
    OWN_CALL(call);

    LOCKED(fs);
    int error = flush_for_successor(fs, &call, FLUSH_AHEAD_MAX);
    *is_online = fs->state == REMOTE_ONLINE;
    return error && through_count_files(fs) && !*is_online ? -EHOSTDOWN : 0;
}

void fs_pause(struct fs *fs)
{
    LOCKED(fs);
    changes_hold_back(fs);
    core_pause(fs, clock_now() + PAUSE_GRACE);
}

/* An upload from the journal that is cut short goes on in the successor, as after a break. */
static void finish_work(struct fs *fs)
{
    OWN_CALL(call);

    LOCKED(fs);
    call.deadline = clock_now() + PAUSE_GRACE;
    changes_await_rest(fs, &call);
    call.deadline = clock_now() + fs->config->timeout;
    while (fs->top->errands && !changes_count(fs) && !errands_await(fs, &call))
        continue;
    while (flush_for_successor(fs, &call, fs->config->timeout) && through_count_files(fs) &&
           fs->state == REMOTE_ONLINE)
        continue;
    handles_check_copies(fs);
    locks_hand_over(fs, &call);
    tree_save_profile(fs);
    conflicts_save(fs);
    core_end(fs);
}

static void record_stale_pages(G_GNUC_UNUSED struct fs *fs, struct node *node)
{
    node_flag_record(node, RECORD_STALE_PAGES, kernel_has_stale_pages(node));
}

GArray *fs_hand_over(struct fs *fs)
{
    finish_work(fs);
    housekeeping_stop(fs);

    GArray *bequests = remote_bequeath(fs->remote);
    fs_lock(fs);
    handles_hand_over(fs);
    tree_visit(fs, record_stale_pages);
    cache_freeze(fs->cache);
    return bequests;
}
