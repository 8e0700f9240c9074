/*
 * Messages to the kernel's caches. Each can block on a request that is being served, so threads of
 * their own send them: in order for each inode, and with a further thread when one is blocked.
 */
#include "private.h"

/* Beside those of enum invalidation. */
#define OFFER_DATA (1U << 2)
#define PUSH_LAST_BYTE (1U << 3)
#define DROP_RANGE (1U << 4)
#define DROPS_PAGES (INVALIDATE_DATA | DROP_RANGE)
/* A program waits no longer for an invalidation that a read is blocking. */
#define PATIENCE (3 * SECOND)
/* If none has been sent for this long, one is blocked, and another thread takes the rest. */
#define STUCK_AFTER (30 * MILLISECOND)

struct stale_name {
    bool removed;
    char name[];
};

/* All that is to be said about one inode, and about the names in it. */
struct pending {
    struct node *node;
    unsigned what;
    GQueue names;
    usec_t since;
    struct byte_range range; /* to drop */
    uint64_t last_offset;
    uint8_t last_byte;
    bool is_parked; /* it was held back, and is in no queue */
    bool is_urgent; /* so that nothing holds it back */
};

static void send_name(struct fs *fs, uint64_t parent, const struct stale_name *stale)
{
    fs_unlock(fs);
    if (stale->removed)
        fs->kernel.drop_entry(fs->kernel.context, parent, stale->name);
    else
        fs->kernel.expire_entry(fs->kernel.context, parent, stale->name);
    fs_lock(fs);
}

static void send_inode(struct fs *fs, const struct pending *pending, unsigned what)
{
    struct kernel_node *known = kernel_of(pending->node);
    struct byte_range range = what & INVALIDATE_DATA ? (struct byte_range){0} : pending->range;
    uint64_t ino = pending->node->ino;
    usec_t began = clock_now();

    known->invalidated_at = began;
    fs_unlock(fs);
    if (what & DROPS_PAGES)
        fs->kernel.drop_data(fs->kernel.context, ino, range.start, range.end - range.start);
    else
        fs->kernel.expire_attr(fs->kernel.context, ino);
    fs_lock(fs);
    known->has_stale_pages = pending->what & DROPS_PAGES;
    known->has_zero_pages &= !(what & INVALIDATE_DATA) || known->short_read_until > began;
}

/* A write can hold the page that this waits for, so it does not wait in turn, but drops the page.
 */
static void push_last_byte(struct fs *fs, struct pending *pending)
{
    struct node *node = pending->node;
    struct kernel_node *known = kernel_of(node);
    uint64_t ino = node->ino;
    uint64_t offset = pending->last_offset;
    uint8_t byte = pending->last_byte;

    if (known->has_stale_pages || !known->grown || known->truncations || node_is_ours(node))
        return;
    known->invalidated_at = clock_now();
    known->is_raising_size = true;
    fs_unlock(fs);
    fs->kernel.store(fs->kernel.context, ino, offset,
                     &(struct buffer){.length = 1, .bytes = &byte});
    fs_lock(fs);
    known->is_raising_size = false;
    known->filler = -1;
    known->filled_at = clock_now();
    known->grown &= node->attr.size > offset + 1;
    wake(fs, known);
}

static usec_t held_until(const struct pending *pending)
{
    const struct kernel_node *known = kernel_of(pending->node);

    return MAX(known->short_read_until, pending->is_urgent ? 0 : known->held_until);
}

static bool is_held_back(const struct fs *fs, const struct pending *pending)
{
    const struct kernel_node *known = kernel_of(pending->node);

    return fs->kernel_state->attached &&
           (clock_now() < held_until(pending) || (known->getattrs && !pending->is_urgent));
}

/* False if the rest of it is held back. */
static bool send_pending(struct fs *fs, struct pending *pending)
{
    struct node *node = pending->node;

    while (fs->kernel_state->attached && (pending->what || pending->names.length)) {
        unsigned what = pending->what;

        if (is_held_back(fs, pending))
            return false;
        pending->what = 0;
        if (what & (INVALIDATE_ATTR | DROPS_PAGES))
            send_inode(fs, pending, what);
        if (what & PUSH_LAST_BYTE)
            push_last_byte(fs, pending);
        if (what & OFFER_DATA)
            fs->events->data_wanted(fs, node);

        g_autofree struct stale_name *name = g_queue_pop_head(&pending->names);
        if (name)
            send_name(fs, node->ino, name);
        if (name && name->removed && --fs->kernel_state->removals == 0)
            wake(fs, &fs->kernel_state->removals);
    }
    return true;
}

static void pending_free(struct fs *fs, struct pending *pending)
{
    struct kernel_state *state = fs->kernel_state;

    g_hash_table_remove(state->by_node, pending->node);
    g_queue_clear_full(&pending->names, g_free);
    node_unref(pending->node);
    g_free(pending);
    if (state->fences)
        wake(fs, &state->fences);
}

static void end_hold(struct fs *fs, struct node *node);

static void park(struct fs *fs, struct pending *pending)
{
    pending->is_parked = true;
    if (pending->is_urgent || !kernel_of(pending->node)->getattrs)
        node_set_timer(fs, held_until(pending), end_hold, pending->node);
}

static void send_ready(void *argument)
{
    struct fs *fs = argument;
    struct kernel_state *state = fs->kernel_state;

    LOCKED(fs);
    for (struct pending *pending; (pending = g_queue_pop_head(&state->ready));) {
        state->progress_at = clock_now();
        if (send_pending(fs, pending))
            pending_free(fs, pending);
        else
            park(fs, pending);
    }
    state->senders--;
    wake(fs, state);
}

void kernel_add_sender_if_blocked(struct fs *fs)
{
    struct kernel_state *state = fs->kernel_state;

    if (!state->ready.length || state->senders >= SENDERS_MAX ||
        (state->senders && clock_now() - state->progress_at < STUCK_AFTER))
        return;
    state->senders++;
    state->progress_at = clock_now();
    tasks_add(state->threads, send_ready, fs);
}

bool kernel_has_invalidations(const struct fs *fs)
{
    return fs->kernel_state->ready.length;
}

static bool kernel_knows(const struct fs *fs, const struct node *node)
{
    return fs->kernel_state->attached && node && node->lookups;
}

static struct pending *pending_new(struct fs *fs, struct node *node)
{
    struct pending *pending = g_new0(struct pending, 1);

    pending->node = node_ref(node);
    pending->since = clock_now();
    g_hash_table_insert(fs->kernel_state->by_node, node, pending);
    return pending;
}

static struct pending *pending_queue(struct fs *fs, struct pending *pending)
{
    g_queue_push_tail(&fs->kernel_state->ready, pending);
    kernel_add_sender_if_blocked(fs);
    core_hurry_housekeeper(fs);
    return pending;
}

static void resume(struct fs *fs, struct pending *pending, bool is_urgent)
{
    pending->is_urgent |= is_urgent;
    if (!pending->is_parked)
        return;
    pending->is_parked = false;
    pending_queue(fs, pending);
}

static void end_hold(struct fs *fs, struct node *node)
{
    struct pending *pending = g_hash_table_lookup(fs->kernel_state->by_node, node);

    if (pending)
        resume(fs, pending, false);
}

void invalidations_hurry(struct fs *fs)
{
    GHashTableIter all;
    void *pending;

    g_hash_table_iter_init(&all, fs->kernel_state->by_node);
    while (g_hash_table_iter_next(&all, NULL, &pending))
        resume(fs, pending, true);
}

/* NULL if the kernel does not know the inode. */
static struct pending *pending_for(struct fs *fs, struct node *node)
{
    if (!kernel_knows(fs, node))
        return NULL;
    return g_hash_table_lookup(fs->kernel_state->by_node, node)
               ?: pending_queue(fs, pending_new(fs, node));
}

static void end_direct_message(struct fs *fs)
{
    if (--fs->kernel_state->direct == 0)
        wake(fs, fs->kernel_state);
}

void kernel_invalidate(struct fs *fs, struct node *node, unsigned what)
{
    struct pending *pending = pending_for(fs, node);

    if (!pending)
        return;
    if (what & DROPS_PAGES)
        pending->what &= ~PUSH_LAST_BYTE;
    pending->what |= what;
    kernel_of(node)->has_stale_pages |= !!(what & DROPS_PAGES);
}

void kernel_invalidate_range(struct fs *fs, struct node *node, struct byte_range range)
{
    struct pending *pending = pending_for(fs, node);

    if (!pending)
        return;
    if (pending->what & DROP_RANGE)
        range = (struct byte_range){MIN(range.start, pending->range.start),
                                    MAX(range.end, pending->range.end)};
    pending->range = range;
    kernel_invalidate(fs, node, DROP_RANGE);
}

void kernel_offer_data(struct fs *fs, struct node *node)
{
    kernel_invalidate(fs, node, OFFER_DATA);
}

/* A push waits only for a page that a read or write has locked, and those need an open file. */
void kernel_offer_data_at_open(struct fs *fs, struct node *node)
{
    if (!kernel_knows(fs, node) || node->opens != 1 ||
        g_hash_table_contains(fs->kernel_state->by_node, node))
        return;

    /* It is not queued, so it holds back the invalidations that come meanwhile. */
    struct pending *pending = pending_new(fs, node);

    fs->kernel_state->direct++;
    kernel_of(node)->opener_stores = true;
    fs->events->data_wanted(fs, node);
    kernel_of(node)->opener_stores = false;
    wake(fs, node);
    if (pending->what && fs->kernel_state->attached)
        pending_queue(fs, pending);
    else
        pending_free(fs, pending);
    end_direct_message(fs);
}

int kernel_await_first_opener(struct fs *fs, struct fs_call *call, struct node *node)
{
    int error = 0;

    while (kernel_of(node)->opener_stores && !error)
        error = sleep_on(fs, call, node);
    return error;
}

void kernel_invalidate_name(struct fs *fs, struct node *node, bool removed)
{
    if (node->ino && !node_file(node)->lookups)
        return;

    struct pending *pending = pending_for(fs, node->parent);
    if (!pending)
        return;

    size_t size = strlen(node->name) + 1;
    struct stale_name *stale = g_malloc(sizeof(*stale) + size);
    stale->removed = removed;
    fs->kernel_state->removals += removed;
    memcpy(stale->name, node->name, size);
    g_queue_push_tail(&pending->names, stale);
}

void kernel_expire_attr_now(struct fs *fs, struct node *node)
{
    uint64_t ino = node->ino;

    if (!kernel_knows(fs, node))
        return;
    fs->kernel_state->direct++;
    kernel_of(node)->invalidated_at = clock_now();
    fs_unlock(fs);
    fs->kernel.expire_attr(fs->kernel.context, ino);
    fs_lock(fs);
    end_direct_message(fs);
}

bool invalidations_are_due(const struct fs *fs, const struct node *node)
{
    return g_hash_table_contains(fs->kernel_state->by_node, node);
}

void invalidations_resume(struct fs *fs, struct node *node)
{
    struct pending *pending = g_hash_table_lookup(fs->kernel_state->by_node, node);

    if (pending)
        resume(fs, pending, clock_now() >= kernel_of(node)->held_until);
}

int invalidations_await(struct fs *fs, struct fs_call *call, struct node *node)
{
    struct kernel_state *state = fs->kernel_state;
    usec_t deadline = clock_now() + PATIENCE;
    int error = 0;

    state->fences++;
    for (struct pending *pending; !error && clock_now() < deadline &&
                                  (pending = g_hash_table_lookup(state->by_node, node));) {
        resume(fs, pending, true);
        error = sleep_until(fs, call, &state->fences, deadline);
    }
    state->fences--;
    return error;
}

int invalidations_push_last_byte(struct fs *fs, struct fs_call *call, struct node *node,
                                 uint8_t last_byte)
{
    struct pending *pending = pending_for(fs, node);

    if (!pending)
        return 0;
    pending->what |= PUSH_LAST_BYTE;
    pending->last_byte = last_byte;
    pending->last_offset = node->attr.size - 1;
    return invalidations_await(fs, call, node);
}

void kernel_await_removals(struct fs *fs, struct fs_call *call)
{
    usec_t deadline = clock_now() + PATIENCE;

    while (fs->kernel_state->removals && clock_now() < deadline &&
           !sleep_until(fs, call, &fs->kernel_state->removals, deadline))
        continue;
}

void kernel_await_invalidations(struct fs *fs)
{
    usec_t deadline = clock_now() + SECOND;
    OWN_CALL(call);

    invalidations_hurry(fs);
    while ((fs->kernel_state->senders || fs->kernel_state->direct) && clock_now() < deadline &&
           !sleep_until(fs, &call, fs->kernel_state, deadline))
        continue;
}

/* Returns whether any are due. */
static bool hurry_around(struct fs *fs, const struct node *node, usec_t time)
{
    GHashTableIter all;
    void *each;
    bool is_due = false;

    g_hash_table_iter_init(&all, fs->kernel_state->by_node);
    while (g_hash_table_iter_next(&all, NULL, &each)) {
        struct pending *pending = each;

        if (pending->since <= time && (pending->node == node || pending->node == node->parent ||
                                       (node->parent && pending->node->parent == node->parent))) {
            resume(fs, pending, true);
            is_due = true;
        }
    }
    return is_due;
}

int kernel_await_fence(struct fs *fs, struct fs_call *call, const struct node *node)
{
    usec_t now = clock_now();
    int error = 0;

    fs->kernel_state->fences++;
    while (!error && hurry_around(fs, node, now))
        error = sleep_on(fs, call, &fs->kernel_state->fences);
    fs->kernel_state->fences--;
    return error;
}
