/* How long answers hold, here and in the kernel, and how they are withdrawn. */
#include <string.h>

#include "private.h"

#define ACTIMEO_WATCHED (30 * SECOND)
#define ACTIMEO_UNWATCHED SECOND

/* A listing holds for this long whatever the watch says, so that a busy share causes no storm. */
#define LISTING_GRACE (500 * MILLISECOND)
/* For a snapshot, whose answers hold until something contradicts them. */
#define SNAPSHOT_LIFETIME (86400 * SECOND)
/* An absent node is kept long enough for the watch to echo a change. */
#define ABSENCE_REST (5 * SECOND)

void coherence_start(struct fs *fs)
{
    fs->coherence = g_new0(struct coherence, 1);
    fs->coherence->by_id = g_hash_table_new(NULL, NULL);
}

void coherence_free(struct fs *fs)
{
    g_hash_table_unref(fs->coherence->by_id);
    g_free(fs->coherence);
}

usec_t actimeo(const struct fs *fs, bool directory)
{
    usec_t chosen = directory ? fs->config->dir_actimeo : fs->config->file_actimeo;

    /* Then only a new version makes the kernel ask for data again. */
    if (!directory && fs->config->cache == CACHE_NONE && !fs->kernel.maps_direct_files)
        return 0;
    if (chosen != ACTIMEO_DEFAULT)
        return chosen;
    return fs->coherence->watch_live ? ACTIMEO_WATCHED : ACTIMEO_UNWATCHED;
}

static usec_t listing_answer_until(const struct fs *fs, const struct directory *directory)
{
    if (directory->unborn)
        return clock_now() + MAX(actimeo(fs, true), SECOND);
    if (fs->config->snapshot && directory->complete &&
        listing_of(directory)->listed_at >= listing_of(directory)->doubted_at)
        return clock_now() + SNAPSHOT_LIFETIME;
    if (!directory->complete ||
        listing_of(directory)->listed_at <=
            MAX(fs->coherence->distrust_before, listing_of(directory)->fenced_at))
        return 0;
    if (listing_of(directory)->doubted_at >= listing_of(directory)->listed_at)
        return listing_of(directory)->listed_at + MIN(LISTING_GRACE, actimeo(fs, true));
    return listing_of(directory)->listed_at + actimeo(fs, true);
}

usec_t listing_trusted_until(const struct fs *fs, const struct node *node)
{
    return listing_answer_until(fs, node->directory);
}

usec_t node_trusted_until(const struct fs *fs, const struct node *node)
{
    usec_t lifetime = actimeo(fs, node->directory || !node->ino);
    usec_t until = 0;

    if (node_is_ours(node) || node->hidden)
        return clock_now() + MAX(lifetime, SECOND);
    if (fs->config->snapshot && !node->gone && (node->ino || trust_of(node)->verified_at) &&
        trust_of(node)->verified_at >= trust_of(node)->doubted_at)
        return clock_now() + SNAPSHOT_LIFETIME;
    if (trust_of(node)->verified_at >
        MAX(fs->coherence->distrust_before, trust_of(node)->doubted_at))
        until = trust_of(node)->verified_at + lifetime;
    if (node->ino || node->gone)
        return until;

    /* An absence also follows from a listing that lacks the name. */
    const struct directory *directory = node->parent->directory;
    if (fs->config->cache == CACHE_STRICT && !directory->unborn)
        return 0;
    if (directory->unborn || listing_of(directory)->listed_at > trust_of(node)->doubted_at)
        until = MAX(until, listing_answer_until(fs, directory));
    return until;
}

void node_doubt(struct fs *fs, struct node *node)
{
    trust_of(node)->doubted_at = clock_now();
    trust_of(node)->leased = false;
    kernel_withdraw(fs, node);
}

void node_set_leased(struct node *node, bool leased)
{
    trust_of(node)->leased = leased;
}

bool node_is_leased(const struct node *node)
{
    return trust_of(node)->leased;
}

static void visit_entries(struct fs *fs, struct node *node,
                          void (*visit)(struct fs *fs, struct node *entry))
{
    GHashTableIter chains;
    void *chain;

    g_hash_table_iter_init(&chains, node->directory->names);
    while (g_hash_table_iter_next(&chains, NULL, &chain)) {
        for (struct node *entry = chain; entry; entry = entry->next_alike)
            visit(fs, entry);
    }
}

void directory_doubt_entries(struct fs *fs, struct node *node)
{
    visit_entries(fs, node, node_doubt);
}

/* On a coarse disk, the lock's last holder may have written within the tick of our own write. */
static bool may_hide_an_edit(const struct node *node)
{
    return node->content && !node_is_ours(node) && !node_is_leased(node) &&
           trust_of(node)->altered_at &&
           version_may_hide_edit(&node->attr, clock_date_at(trust_of(node)->altered_at));
}

static void fence_entry(struct fs *fs, struct node *entry)
{
    struct node *file = node_file(entry);
    bool leased = node_is_leased(file);

    if (may_hide_an_edit(file))
        node_mark(file, MARK_RACY);
    node_doubt(fs, entry);
    node_doubt(fs, file);
    node_set_leased(file, leased);
}

void directory_fence(struct fs *fs, struct node *node)
{
    if (!node)
        return;
    listing_of(node->directory)->fenced_at = clock_now();
    kernel_invalidate_listing(fs, node);
    visit_entries(fs, node, fence_entry);
}

bool listing_time_is_trusted(const struct fs *fs, usec_t time)
{
    return time > fs->coherence->distrust_before && clock_now() < time + actimeo(fs, true);
}

bool listing_is_newer_than(const struct node *node, usec_t time)
{
    return node->directory->complete && listing_of(node->directory)->listed_at >= time;
}

bool listing_shows_writable(const struct node *node, usec_t since)
{
    return listing_of(node->directory)->is_writable && listing_is_newer_than(node, since);
}

bool listing_was_seen(const struct node *node)
{
    return listing_of(node->directory)->was_seen;
}

void listing_note_seen(struct node *node)
{
    listing_of(node->directory)->was_seen = true;
}

void listing_assume_current(struct node *node)
{
    listing_of(node->directory)->was_seen = true;
    listing_of(node->directory)->listed_at = clock_now();
}

void listing_grant_to_kernel(struct fs *fs, struct node *node)
{
    kernel_grant_listing(fs, node, listing_trusted_until(fs, node));
}

void listing_doubt(struct fs *fs, struct node *node)
{
    listing_of(node->directory)->doubted_at = clock_now();
    if (kernel_has_listing(node))
        listing_grant_to_kernel(fs, node);
}

void name_doubt(struct fs *fs, struct node *parent, const char *name)
{
    if (listing_trusted_until(fs, parent) > clock_now() || listing_of(parent->directory)->inquiry)
        node_absence(fs, parent, name);
    for (struct node *node = node_first_alike(parent, name); node; node = node->next_alike)
        node_doubt(fs, node);
    listing_doubt(fs, parent);
}

void listing_void(struct fs *fs, struct node *node)
{
    listing_of(node->directory)->listed_at = 0;
    listing_doubt(fs, node);
}

static void withdraw(struct fs *fs, struct node *node)
{
    if (node->directory)
        directory_set_folds_case(node, fs->config->nocase);
    if (!node_is_ours(node) || !node_is_live(node))
        kernel_withdraw(fs, node);
    if (node->directory && kernel_has_listing(node))
        listing_grant_to_kernel(fs, node);
}

void doubt_everything(struct fs *fs)
{
    fs->coherence->distrust_before = clock_now();
    tree_visit(fs, withdraw);
}

bool coherence_is_idle(const struct node *node)
{
    if (node->directory)
        return !listing_of(node->directory)->inquiry;

    usec_t latest = MAX(MAX(trust_of(node)->altered_at, trust_of(node)->doubted_at),
                        trust_of(node)->verified_at);
    return !kernel_believes(node) && clock_now() >= latest + ABSENCE_REST &&
           !listing_of(node->parent->directory)->inquiry;
}

bool listing_serves(const struct fs *fs, const struct fs_call *call, const struct node *node)
{
    return listing_is_newer_than(node, call->began) ||
           listing_trusted_until(fs, node) > clock_now();
}

bool detail_serves(const struct fs *fs, const struct fs_call *call, const struct node *node,
                   usec_t time)
{
    if (time >= call->began || (fs->config->snapshot && time >= trust_of(node)->doubted_at))
        return true;
    return time > MAX(trust_of(node)->doubted_at, fs->coherence->distrust_before) &&
           clock_now() < time + actimeo(fs, node->directory);
}

/* ZFS, NetApp, Isilon, Btrfs, Synology, QNAP, Ceph, Dell and Windows each have such a name. */
bool name_is_of_snapshots(const char *name)
{
    return *name && strchr(".~#@", *name) &&
           (strcasestr(name, "snap") || !g_ascii_strcasecmp(name, ".zfs") ||
            !g_ascii_strcasecmp(name, ".ckpt") || g_str_has_prefix(name, "@GMT-"));
}

void node_take_as_confirmed(struct node *node, usec_t asked_at)
{
    trust_of(node)->confirmed_at = MAX(trust_of(node)->confirmed_at, asked_at);
    trust_of(node)->was_removed &= !node->ino;
}
