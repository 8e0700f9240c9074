/* Recognises walks from what programs ask, and runs their prefetch on one thread. */
#include <unistd.h>

#include "private.h"

#define WALKS_MAX 16
/* A walk that is silent for the first of these is not fed, and after the second it is forgotten. */
#define WALK_PAUSE (3 * SECOND)
#define WALK_LIFETIME (30 * SECOND)
#define FILES_BEFORE_PREFETCH 3
#define VISITS_PER_SCAN 8
/* A read this long after the kernel got the data means that it has dropped it again. */
#define EVICTION_EVIDENCE (500 * MILLISECOND)
/* Prefetch that was useful this often may leave its directory even if no descent was seen. */
#define USED_BEFORE_ROAMING (UINT64_C(64) << 10)
/* So many confirmations may come in a row. Then they take at most 2% of a program's time. */
#define FILES_CONFIRMED_AT_ONCE 2
#define MISSES_CONFIRMED_AT_ONCE 4
#define TRIPS_PER_CONFIRMATION 50

struct walks {
    struct walk all[WALKS_MAX];
    uint32_t last_serial;
    pid_t caller;
    pid_t callers_group;
    usec_t caller_until;
    bool due;
    bool running;
};

void walks_start(struct fs *fs)
{
    fs->walks = g_new0(struct walks, 1);
}

void walks_free(struct fs *fs)
{
    for (int i = 0; i < WALKS_MAX; i++)
        walk_drop_queue(&fs->walks->all[i]);
    g_free(fs->walks);
}

static bool is_active(const struct walk *walk)
{
    return walk->serial && clock_now() - walk->active_at < WALK_PAUSE;
}

static void share_budget(struct walks *walks)
{
    unsigned active = 0;

    for (int i = 0; i < WALKS_MAX; i++)
        active += is_active(&walks->all[i]) && walks->all[i].cursor;
    for (int i = 0; i < WALKS_MAX; i++)
        walks->all[i].rivals = active;
}

static void run_walks(void *argument)
{
    struct fs *fs = argument;
    struct walks *walks = fs->walks;

    LOCKED(fs);
    INVARIANT(walks->running);
    while (walks->due && !fs->ending && !fs->detached) {
        walks->due = false;
        share_budget(walks);
        for (struct walk *walk = walks->all; walk < walks->all + WALKS_MAX; walk++) {
            if (!is_active(walk) || fs->state != REMOTE_ONLINE)
                continue;
            if (walk->listings_due) {
                walk->listings_due = false;
                prefetch_listings(fs, walk);
            }
            if (walk->cursor && prefetch_files(fs, walk))
                walks->due = true;
        }
    }
    walks->running = false;
}

static void feed_walks(struct fs *fs)
{
    fs->walks->due = true;
    if (!fs->walks->running && !fs->ending)
        tasks_add(fs->tasks, run_walks, fs);
    fs->walks->running = true;
}

void walks_resume(struct fs *fs, bool new_directories)
{
    bool any = false;

    for (struct walk *walk = fs->walks->all; walk < fs->walks->all + WALKS_MAX; walk++) {
        if (!is_active(walk))
            continue;
        walk->listings_due |= new_directories && walk->scope;
        any |= walk->listings_due || (walk->cursor && prefetch_is_hungry(walk));
    }
    if (any)
        feed_walks(fs);
}

static void restart(struct fs *fs, struct walk *walk, pid_t group)
{
    walk_drop_queue(walk);
    *walk = (struct walk){.group = group, .serial = ++fs->walks->last_serial};
}

/* A process may change its group or end, so the answer is kept only for a burst of calls. */
static pid_t group_of(struct walks *walks, pid_t pid)
{
    if (pid != walks->caller || clock_now() > walks->caller_until) {
        walks->caller = pid;
        walks->callers_group = pid > 0 ? getpgid(pid) : 0;
        walks->caller_until = clock_now() + MILLISECOND;
    }
    return walks->callers_group;
}

/* The group, since a pipeline or a pool of workers walks as one. */
static struct walk *walk_of(struct fs *fs, pid_t pid)
{
    pid_t group = group_of(fs->walks, pid);
    struct walk *found = fs->walks->all;

    for (struct walk *walk = found; walk < fs->walks->all + WALKS_MAX; walk++) {
        if (walk->serial && walk->group == group) {
            found = walk;
            break;
        }
        if (walk->active_at < found->active_at)
            found = walk;
    }
    if (!found->serial || found->group != group || clock_now() - found->active_at > WALK_LIFETIME)
        restart(fs, found, group);
    found->active_at = clock_now();
    return found;
}

static struct walk *walk_numbered(struct fs *fs, uint32_t serial)
{
    for (struct walk *walk = fs->walks->all; serial && walk < fs->walks->all + WALKS_MAX; walk++) {
        if (walk->serial == serial)
            return walk;
    }
    return NULL;
}

void walk_note_listing(struct fs *fs, pid_t pid, struct node *node)
{
    if (!fs->config->prefetch)
        return;

    struct walk *walk = walk_of(fs, pid);
    struct directory *directory = node->directory;
    bool foreseen = visits_of(directory)->scout == walk->serial;

    visits_of(directory)->visitor = walk->serial;
    visits_of(directory)->pushed_up_to = 0;
    if (!node->parent || visits_of(node->parent->directory)->visitor != walk->serial)
        return;

    struct node *top = node->parent;
    while (top->parent && visits_of(top->parent->directory)->visitor == walk->serial)
        top = top->parent;
    walk->scope = top->ino;
    walk->position = node->ino;
    walk->visits++;
    walk->descended_at = clock_now();
    if (!foreseen ||
        walk->visits - walk->visits_at_scan >= MIN(VISITS_PER_SCAN, walk->visits / 2) ||
        listing_trusted_until(fs, node) < clock_now()) {
        walk->listings_due = true;
        feed_walks(fs);
    }
}

void walk_note_entries_known(struct fs *fs, struct node *node, uint64_t up_to)
{
    struct directory *directory = node->directory;

    for (struct node *child = node_after(directory->children, visits_of(directory)->pushed_up_to);
         child && child->position <= up_to;
         child = node_after(directory->children, child->position))
        prefetch_push(fs, child);
    visits_of(directory)->pushed_up_to = up_to;
}

/* Without a descent to go by, the scope is what holds all the files that were read. */
static void widen_scope(struct fs *fs, struct walk *walk, struct node *directory)
{
    struct node *scope = node_get(fs, walk->scope ? walk->scope : walk->first_read_in);

    if (!node_is_live(scope) || (walk->scope && node_is_within(directory, scope)))
        return;
    if (walk->used < USED_BEFORE_ROAMING || walk->used < walk->unused)
        return;
    while (scope->parent && !node_is_within(directory, scope))
        scope = scope->parent;
    if (scope != directory || walk->scope)
        walk->scope = scope->ino;
}

/* Returns whether the file had been fetched ahead. */
static bool collect_refund(struct fs *fs, struct node *node)
{
    struct walk *walk = walk_numbered(fs, prefetch_of(node)->walk);
    uint32_t refund = prefetch_of(node)->refund;

    prefetch_of(node)->refund = 0;
    if (!walk || !refund)
        return false;
    walk->unused -= MIN(refund, walk->unused);
    walk->used += refund;
    walk->active_at = clock_now();
    walk->files_read++;
    if (walk->cursor && prefetch_is_hungry(walk))
        feed_walks(fs);
    return true;
}

static void note_unforeseen_file(struct fs *fs, struct walk *walk, struct node *node)
{
    usec_t evicted_before = clock_now() - EVICTION_EVIDENCE;

    if (kernel_pages_since(node) > walk->kernel_since &&
        kernel_pages_since(node) < evicted_before) {
        uint64_t scope = walk->scope;

        restart(fs, walk, walk->group);
        walk->scope = scope;
        walk->active_at = clock_now();
        walk->kernel_since = evicted_before;
    }
    if (prefetch_of(node)->walk == walk->serial)
        return;
    prefetch_of(node)->walk = walk->serial;
    if (!walk->files_read++)
        walk->first_read_in = node->parent->ino;
    if (walk->files_read < FILES_BEFORE_PREFETCH)
        return;

    /* Prefetch carries on from here. */
    widen_scope(fs, walk, node->parent);
    if (walk->cursor != node->parent->ino)
        walk_drop_queue(walk);
    walk->cursor = node->parent->ino;
    walk->position = walk->cursor;
    walk->start_after = node->ino;
    walk->barren_directories = 0;
    walk->listings_due |= walk->scope && visits_of(node->parent->directory)->scout != walk->serial;
    feed_walks(fs);
}

bool walk_note_file(struct fs *fs, pid_t pid, struct node *node, bool reading)
{
    if (!fs->config->prefetch || fs->config->cache == CACHE_NONE || !node->parent ||
        !node->attr.size)
        return false;
    if (collect_refund(fs, node))
        return true;
    if (reading || !kernel_pages_since(node))
        note_unforeseen_file(fs, walk_of(fs, pid), node);
    return false;
}

static bool take_turn_to_confirm(struct fs *fs, struct walk *walk, bool is_file)
{
    usec_t *from = &walk->confirms_from[!is_file];
    usec_t now = clock_now();

    if (*from > now)
        return false;

    usec_t interval =
        MAX(SECOND, TRIPS_PER_CONFIRMATION * remote_link(fs->remote, DOWNLOAD).round_trip);
    usec_t at_once = is_file ? FILES_CONFIRMED_AT_ONCE : MISSES_CONFIRMED_AT_ONCE;
    *from = MAX(*from, now - (at_once - 1) * interval) + interval;
    return true;
}

static bool is_descending(const struct walk *walk)
{
    return clock_now() - walk->descended_at < WALK_PAUSE;
}

bool walk_may_confirm(struct fs *fs, pid_t pid, const struct node *node)
{
    if (node_is_suspect(fs, node))
        return true;

    struct walk *walk = walk_of(fs, pid);
    return !(node->ino && is_descending(walk)) && take_turn_to_confirm(fs, walk, node->ino);
}

/*
 * A walk that is repeated lists from the kernel's memory, so no descent shows. Its first files
 * therefore use up their turns in any case, and the first time are confirmed in the background.
 */
bool walk_confirms_open(struct fs *fs, const struct fs_call *call, struct node *node)
{
    bool is_needed = node_is_unconfirmed(fs, call, node);

    if (node->directory || node_is_suspect(fs, node))
        return is_needed;

    struct walk *walk = walk_of(fs, call->pid);
    bool is_first = walk->files_opened < FILES_CONFIRMED_AT_ONCE;
    walk->files_opened += is_first;
    if (!is_first && (!is_needed || is_descending(walk)))
        return false;
    if (!take_turn_to_confirm(fs, walk, true) || !is_needed)
        return false;
    if (is_descending(walk))
        node_confirm_soon(fs, node);
    return !is_descending(walk);
}

void walk_note_miss(struct fs *fs, const struct node *node)
{
    struct walk *walk = walk_numbered(fs, prefetch_of(node)->walk);

    if (walk && !walk->missed) {
        walk->missed = true;
        feed_walks(fs);
    }
}

void walk_note_end(struct fs *fs, const struct node *node)
{
    struct walk *walk = walk_numbered(fs, prefetch_of(node)->walk);

    /* A look at the header and the trailer is not a read of the file. */
    if (walk && node->attr.size > PREFETCH_FILE_MAX &&
        readahead_first_run(node) >= node->attr.size / 2)
        walk->reads_large_files = true;
}

void walk_note_forget(struct node *node)
{
    if (!prefetch_of(node)->refund)
        prefetch_of(node)->walk = 0;
}
