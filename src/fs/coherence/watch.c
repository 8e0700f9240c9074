/*
 * What the watch reports. A change only casts doubt; nothing is fetched until a program asks, so a
 * busy share costs nothing.
 */
#include "private.h"

/* Within this time of our own change, an event is probably its echo. */
#define ECHO_WINDOW (3 * SECOND)
#define RECHECK_DELAY (400 * MILLISECOND)
#define DISTRUST_INTERVAL (500 * MILLISECOND)
/* Beyond this backlog it is cheaper to doubt everything. */
#define EVENTS_MAX 4096

struct event {
    enum remote_change change;
    char *path;
    char *to;
};

static void distrust_now(struct fs *fs, G_GNUC_UNUSED struct node *root)
{
    fs->coherence->distrust_due = false;
    doubt_everything(fs);
    fs->events->everything_doubted(fs);
}

static void distrust_soon(struct fs *fs)
{
    if (!tree_root(fs) || fs->coherence->distrust_due)
        return;
    fs->coherence->distrust_due = true;
    node_set_timer(fs, fs->coherence->distrust_before + DISTRUST_INTERVAL, distrust_now,
                   tree_root(fs));
}

/* An echo and another client's change look alike, so the version decides. */
static void recheck(struct fs *fs, struct node *node)
{
    const struct directory *directory = node->parent ? node->parent->directory : NULL;

    if (directory && (node_is_ours(node) || listing_of(directory)->inquiry)) {
        node_set_timer(fs, clock_now() + RECHECK_DELAY, recheck, node);
        return;
    }
    trust_of(node)->rechecking = false;
    if (!directory || trust_of(node)->verified_at > trust_of(node)->echoed_at ||
        (listing_of(directory)->listed_at > trust_of(node)->echoed_at &&
         trust_of(node)->handle_until <= listing_of(directory)->listed_at) ||
        (!node->ino && node_find_likely(fs, node->parent, node->name)))
        return;
    node_verify_soon(fs, node);
}

void watch_expect_mark(struct node *node)
{
    trust_of(node)->marked_at = clock_now();
}

static bool is_recently_ours(const struct node *node)
{
    const struct coherence_node *trust = trust_of(node_file(node));
    usec_t altered_at = MAX(trust->altered_at, trust->marked_at);

    return node_is_ours(node) || (altered_at && clock_now() - altered_at < ECHO_WINDOW);
}

/* Writing to a file causes no report of its removal. Only a change of ours to that name does. */
static bool may_have_removed(const struct fs *fs, const struct node *parent, const char *name)
{
    for (struct node *node = node_first_alike(parent, name); node; node = node->next_alike) {
        if (!node_likely_has_name(fs, node, name))
            continue;
        if (node->ino ? node_file(node)->misplaced ||
                            node_file(node)->moved_at > clock_now() - ECHO_WINDOW
                      : is_recently_ours(node))
            return true;
    }
    return false;
}

static bool take_as_echo(struct fs *fs, struct node *parent, const char *name)
{
    struct node *node = node_find_likely(fs, parent, name);

    for (struct node *alike = node_first_alike(parent, name); alike && !node;
         alike = alike->next_alike) {
        if (is_recently_ours(alike) && node_likely_has_name(fs, alike, name))
            node = alike;
    }
    if (!node || !is_recently_ours(node))
        return false;
    trust_of(node)->echoed_at = clock_now();
    if (!trust_of(node)->rechecking)
        node_set_timer(fs, trust_of(node)->echoed_at + RECHECK_DELAY, recheck, node);
    trust_of(node)->rechecking = true;
    return true;
}

/* The directory of `path`, held and with that name loaded, or NULL if we know nothing of it. */
static struct node *load_parent(struct fs *fs, const char *path)
{
    g_autofree char *parent_path = path_parent(path);
    struct node *parent = node_load_path(fs, parent_path);

    if (!parent || !parent->directory)
        return NULL;
    node_ref(parent);
    directory_load_name(fs, parent, path_name(path));
    return parent;
}

static void doubt_below(struct fs *fs, struct node *node)
{
    if (!node->directory)
        return;
    listing_void(fs, node);
    directory_doubt_entries(fs, node);
    FOR_EACH_CHILD(child, node->directory->children)
        doubt_below(fs, child);
}

/* The writer's handle can keep the mtime as it was, so the version proves nothing. */
static void apply_edit(struct fs *fs, struct node *node)
{
    node_doubt(fs, node);
    if (node->directory || kernel_is_executing(node) ||
        !(node->content || kernel_pages_since(node)))
        return;
    /* In the top directory Samba reports a new attribute as an edit, so the next answer decides. */
    if (!node->parent->parent && !node->opens && !trust_of(node)->inquiry &&
        !listing_of(node->parent->directory)->inquiry) {
        trust_of(node)->awaits_reason |= !(node->marks & MARK_RACY);
        node_mark(node, MARK_RACY);
        kernel_drop_pages(fs, node);
        if (fs->kernel.hides_opens)
            stat_start(fs, node, PRIORITY_STREAM);
    } else {
        node_drop_data(fs, node);
    }
    node_save(fs, node);
}

/* Whether it may be another client's change, and one that concerns us. */
static bool is_news(struct fs *fs, struct node *parent, const char *name, enum remote_change change)
{
    if (!node_is_live(parent) || name_is_hidden(fs, name))
        return false;
    return (change == CHANGED_REMOVED && !may_have_removed(fs, parent, name)) ||
           !take_as_echo(fs, parent, name);
}

static void apply_change(struct fs *fs, struct node *parent, const char *name,
                         enum remote_change change)
{
    struct node *node = node_find_likely(fs, parent, name);

    if (change == CHANGED_ATTRIBUTES) {
        if (node)
            node_doubt(fs, node_file(node));
        return;
    }
    fs->events->name_changed(fs, parent, name);
    if (change == CHANGED_MODIFIED && node) {
        apply_edit(fs, node_file(node));
        return;
    }
    /* The server may give the next file of this name the same id. */
    if (change == CHANGED_REMOVED && node && !node->directory && g_str_equal(node->name, name) &&
        !(trust_of(node)->verified_at > clock_now() - RECHECK_DELAY && node->opens))
        merge_absence(fs, node, clock_now());
    else if (node)
        doubt_below(fs, node);
    name_doubt(fs, parent, name);
    node_doubt(fs, parent);
}

/* Keeps the inode, and the cached data with it. Revalidation will tell if that was wrong. */
static void follow_rename(struct fs *fs, struct node *parent, const char *name,
                          struct node *to_parent, const char *to_name)
{
    struct node *node = node_is_live(parent) ? node_find(parent, name) : NULL;

    if (!node || !node_is_live(to_parent) || node_is_ours(node) ||
        may_have_removed(fs, parent, name) || tree_has_changes(fs) ||
        node_is_within(to_parent, node))
        return;
    /* Another mount is about to delete the file, and with it any edit that followed it there. */
    if (name_is_hidden(fs, to_name) || silly_is_replaced(to_name))
        return;

    struct node *target = node_find(to_parent, to_name);
    if (target && target != node)
        return;
    kernel_invalidate_name(fs, node, false);
    kernel_invalidate_listing(fs, to_parent);
    void_absences(fs, to_parent, to_name);
    node_follow_move(fs, node, to_parent, to_name);
}

static void apply_event(struct fs *fs, const struct event *event)
{
    bool renames = event->change == CHANGED_RENAMED;
    g_autoptr(Node) parent = load_parent(fs, event->path);
    g_autoptr(Node) to_parent = renames ? load_parent(fs, event->to) : NULL;
    struct foreign_change change = {
        .kind = event->change, .name = path_name(event->path), .is_reported = true};
    enum remote_change kind = renames ? CHANGED_ADDED : event->change;
    /* A rename takes both names from the files that had them, which no write of ours does. */
    enum remote_change cause = renames ? CHANGED_REMOVED : kind;

    if (node_is_live(parent) && event->change != CHANGED_ADDED)
        change.node = node_find_likely(fs, parent, change.name);
    if (renames) {
        change.to_name = path_name(event->to);
        follow_rename(fs, parent, change.name, to_parent, change.to_name);
        change.to_parent = is_news(fs, to_parent, change.to_name, cause) ? to_parent : NULL;
    }
    change.parent = is_news(fs, parent, change.name, cause) ? parent : NULL;
    fs->events->changed_elsewhere(fs, &change);
    if (change.parent)
        apply_change(fs, parent, change.name, kind);
    if (change.to_parent)
        apply_change(fs, to_parent, change.to_name, kind);
}

/* A task, since an event may concern a file that only the index knows. */
static void apply_events(void *argument)
{
    struct fs *fs = argument;

    LOCKED(fs);
    for (struct event *event; (event = g_queue_peek_head(&fs->coherence->events));) {
        if (!fs->ending)
            apply_event(fs, event);
        g_queue_pop_head(&fs->coherence->events);
        fs->coherence->events_applied++;
        wake(fs, &fs->coherence->events);
        g_free(event->path);
        g_free(event->to);
        g_free(event);
    }
}

void watch_note_change(struct fs *fs, enum remote_change change, const char *path, const char *to)
{
    fs->counters.changes_seen++;
    if (change == CHANGED_RENAMED)
        core_note_rename(fs);
    /* Nothing is trusted yet while the journal is laid over the tree, which must hold still. */
    if (!kernel_is_attached(fs) || fs->ending || !*path)
        return;
    if (fs->coherence->events.length >= EVENTS_MAX) {
        distrust_soon(fs);
        return;
    }

    struct event *event = g_new(struct event, 1);
    *event = (struct event){change, g_strdup(path), g_strdup(to)};
    g_queue_push_tail(&fs->coherence->events, event);
    if (fs->coherence->events.length == 1)
        tasks_add(fs->tasks, apply_events, fs);
}

int watch_await_events(struct fs *fs, struct fs_call *call)
{
    uint64_t goal = fs->coherence->events_applied + fs->coherence->events.length;
    int error = 0;

    while (!error && fs->coherence->events_applied < goal)
        error = sleep_on(fs, call, &fs->coherence->events);
    return error;
}

void watch_note_overflow(struct fs *fs)
{
    distrust_soon(fs);
}

void watch_set_live(struct fs *fs, bool live)
{
    fs->coherence->watch_live = live;
    if (tree_root(fs) && !fs->ending)
        distrust_now(fs, NULL);
}

bool watch_is_live(const struct fs *fs)
{
    return fs->coherence->watch_live;
}
