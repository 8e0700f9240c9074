/*
 * Asks the server about what is no longer trusted. One listing answers for a whole directory, so it
 * is preferred; a directory that is huge or unknown gets stats until they have cost about as much.
 * Callers that need the same answer share one inquiry.
 */
#include <string.h>

#include "private.h"

#define STATS_BEFORE_FIRST_LISTING 2
#define ENTRIES_PER_STAT 2000

struct inquiry {
    struct fs *fs;
    struct node *node;
    struct remote_request *request; /* NULL once answered */
    usec_t submitted_at;
    unsigned waiters;
    int error; /* -EAGAIN if the answer was void */
};

static void take_listing(struct fs *fs, struct node *node, const struct remote_request *request)
{
    GTree *subdirectories = node->directory->subdirectories;
    int known = g_tree_nnodes(subdirectories);

    if (!request->error)
        merge_listing(fs, node, request->listing, request->sent_at);
    else if (request->error == -ENOENT)
        merge_absence(fs, node, request->sent_at);
    else if (request->error == -ENOTDIR)
        node_doubt(fs, node);
    else if (request->error == -EACCES)
        merge_denial(fs, node);
    fs->events->listing_arrived(fs, g_tree_nnodes(subdirectories) > known);
    /* Single entries may be readable where the listing is not. */
    if (request->error && !is_unanswered(request->error)) {
        directory_forget_size(node);
        listing_of(node->directory)->stats = 0;
    }
}

static int take_stat(struct fs *fs, struct node *node, const struct remote_request *request)
{
    int error = request->error;

    if (!error) {
        bool differs = node->ino && !attr_same_version(&node->attr, &request->attr);

        struct node *named = merge_attr(fs, node, &request->attr, request->sent_at);
        trust_of(named)->firsthand |= differs;
    } else if (node->parent && (error == -ENOENT || error == -ENOTDIR)) {
        merge_absence(fs, node, request->sent_at);
        error = 0;
    } else if (error == -EACCES && !node->directory) {
        merge_denial(fs, node);
    }
    return error;
}

/* A directory that stays for the sake of pending changes holds nothing on the server. */
static void take_missing_as_empty(const struct node *node, struct remote_request *request)
{
    if ((request->error != -ENOENT && request->error != -ENOTDIR) || !node->parent ||
        !node_has_changes_within(node))
        return;
    request->error = 0;
    if (request->listing)
        g_array_unref(request->listing);
    request->listing = g_array_new(FALSE, FALSE, sizeof(struct remote_entry));
}

static void inquiry_answered(struct remote_request *request)
{
    struct inquiry *inquiry = request->owner;
    struct fs *fs = inquiry->fs;
    struct node *node = inquiry->node;
    bool listing = request->op == REMOTE_LIST;

    LOCKED(fs);
    core_note_answer(fs, request);
    if (listing)
        take_missing_as_empty(node, request);
    inquiry->error = request->error;
    if (listing)
        listing_of(node->directory)->inquiry = NULL;
    else
        trust_of(node)->inquiry = NULL;

    if (node->gone || node_moved_since(fs, node, inquiry->submitted_at))
        inquiry->error = is_unanswered(request->error) ? request->error : -EAGAIN;
    else if (listing)
        take_listing(fs, node, request);
    else
        inquiry->error = take_stat(fs, node, request);

    node_unref(node);
    remote_request_free(request);
    inquiry->request = NULL;
    if (inquiry->waiters)
        wake(fs, inquiry);
    else
        g_free(inquiry);
}

static struct inquiry *inquiry_start(struct fs *fs, struct node *node, enum remote_op op,
                                     enum remote_priority priority)
{
    g_autofree char *path = server_path(fs, node);
    struct inquiry *inquiry = g_new0(struct inquiry, 1);
    struct remote_request *request = remote_request_new(op, path);

    *inquiry = (struct inquiry){fs, node_ref(node), request, clock_now(), 0, 0};
    request->priority = priority;
    request->done = inquiry_answered;
    request->owner = inquiry;
    /* While a handle of ours is open, the server may report the mtime that it had then. */
    if (op == REMOTE_STAT && node->ino && !node->directory)
        request->flags = REMOTE_EXCLUSIVE;
    if (op == REMOTE_LIST && node->directory->size_hint > SMALL_DIRECTORY_MAX)
        request->flags = REMOTE_LONG;
    remote_submit(fs->remote, request);
    return inquiry;
}

static int inquiry_await(struct fs *fs, struct fs_call *call, struct inquiry *inquiry)
{
    int error = 0;

    remote_promote(fs->remote, inquiry->request);
    inquiry->waiters++;
    while (inquiry->request && !error)
        error = sleep_on(fs, call, inquiry);
    if (!error)
        error = inquiry->error;
    if (--inquiry->waiters == 0 && !inquiry->request)
        g_free(inquiry);
    return error == -EAGAIN ? 0 : error;
}

void listing_start(struct fs *fs, struct node *node, enum remote_priority priority)
{
    struct directory *directory = node->directory;

    if (!listing_of(directory)->inquiry && directory->loaded && !directory->unborn && !node->gone &&
        !fs->ending)
        listing_of(directory)->inquiry = inquiry_start(fs, node, REMOTE_LIST, priority);
}

bool listing_is_on_its_way(const struct node *node)
{
    return listing_of(node->directory)->inquiry;
}

static void stat_start(struct fs *fs, struct node *node, enum remote_priority priority)
{
    if (trust_of(node)->inquiry || fs->ending)
        return;
    if (node->parent)
        listing_of(node->parent->directory)->stats++;
    trust_of(node)->inquiry = inquiry_start(fs, node, REMOTE_STAT, priority);
}

/* One round of asking, after which the caller looks again. */
static int inquire(struct fs *fs, struct fs_call *call, struct node *node, enum remote_op op)
{
    g_autoptr(Node) held = node_ref(node);

    if (fs->state == REMOTE_OFFLINE)
        return -EHOSTDOWN;
    if (op == REMOTE_LIST)
        directory_load(fs, held);

    int error = node_await_rest(fs, call, node);
    if (error || node->gone)
        return error;
    if (op == REMOTE_LIST)
        listing_start(fs, node, PRIORITY_DEMAND);
    else
        stat_start(fs, node, PRIORITY_DEMAND);

    struct inquiry *inquiry =
        op == REMOTE_LIST ? listing_of(node->directory)->inquiry : trust_of(node)->inquiry;
    if (!inquiry)
        return fs->ending ? -ESHUTDOWN : 0;
    return inquiry_await(fs, call, inquiry);
}

/* An answer asked for after the call began serves it, however long it took to come. */
static bool listing_serves(const struct fs *fs, const struct fs_call *call, const struct node *node)
{
    return listing_is_newer_than(node, call->began) ||
           listing_trusted_until(fs, node) > clock_now();
}

static bool node_serves(const struct fs *fs, const struct fs_call *call, const struct node *node)
{
    if (trust_of(node)->verified_at >= call->began || node_trusted_until(fs, node) > clock_now())
        return true;
    return !node->ino && listing_is_newer_than(node->parent, call->began);
}

static bool listing_is_cheap(const struct directory *directory)
{
    return directory->size_hint && directory->size_hint <= SMALL_DIRECTORY_MAX;
}

static bool listing_has_become_cheap(const struct directory *directory)
{
    if (!directory->size_hint)
        return listing_of(directory)->stats >= STATS_BEFORE_FIRST_LISTING;
    return listing_of(directory)->stats >= directory->size_hint / ENTRIES_PER_STAT;
}

/* One round of asking about a live or absent node. */
static int refresh(struct fs *fs, struct fs_call *call, struct node *node)
{
    g_autoptr(Node) parent = node_ref(node->parent);

    if (!parent || listing_serves(fs, call, parent) ||
        (!node->ino && fs->config->cache == CACHE_STRICT))
        return inquire(fs, call, node, REMOTE_STAT);

    if (listing_is_cheap(parent->directory)) {
        int error = inquire(fs, call, parent, REMOTE_LIST);
        return is_unanswered(error) ? error : 0;
    }
    /* Nobody waits for a listing that may be huge. */
    if (listing_has_become_cheap(parent->directory) && fs->state == REMOTE_ONLINE) {
        directory_load(fs, parent);
        listing_start(fs, parent, PRIORITY_STREAM);
    }
    return inquire(fs, call, node, REMOTE_STAT);
}

void node_verify_soon(struct fs *fs, struct node *node)
{
    struct node *parent = node->parent;

    if (parent && parent->directory->loaded && listing_is_cheap(parent->directory))
        listing_start(fs, parent, PRIORITY_STREAM);
    else if (!node->gone)
        stat_start(fs, node, PRIORITY_STREAM);
}

int node_verify(struct fs *fs, struct fs_call *call, struct node *node)
{
    while (!node->gone && !node_serves(fs, call, node)) {
        if (node->directory)
            fs->events->directory_needed(fs, node);

        int error = refresh(fs, call, node);
        if (may_serve_offline(fs, error))
            break;
        error = core_wait_out_outage(fs, call, error);
        if (error)
            return error;
    }
    return node->gone ? -ESTALE : 0;
}

int listing_verify(struct fs *fs, struct fs_call *call, struct node *node)
{
    struct directory *directory = node->directory;
    bool strict = fs->config->cache == CACHE_STRICT && !directory->unborn;

    directory_load(fs, node);
    while (!node->gone && (!listing_serves(fs, call, node) ||
                           (strict && listing_of(directory)->listed_at < call->began))) {
        int error = inquire(fs, call, node, REMOTE_LIST);

        if (may_serve_offline(fs, error) && directory->complete)
            break;
        error = core_wait_out_outage(fs, call, error);
        if (error)
            return error;
    }
    return node->gone ? -ENOENT : 0;
}

/* Only a listing tells whether a name in another case is the same file, or one beside it. */
static int resolve_alias(struct fs *fs, struct fs_call *call, struct node *parent)
{
    int error = inquire(fs, call, parent, REMOTE_LIST);

    return is_unanswered(error) && !may_serve_offline(fs, error)
               ? core_wait_out_outage(fs, call, error)
               : 0;
}

int name_verify(struct fs *fs, struct fs_call *call, struct node *parent, const char *name,
                struct node **found)
{
    bool alias_resolved = false;

    for (;;) {
        directory_load_name(fs, parent, name);
        if (parent->gone)
            return -ENOENT;
        fs->events->directory_needed(fs, parent);

        struct node *live = node_find(parent, name);
        g_autoptr(Node) node = node_ref(live ? live : node_absence(fs, parent, name));
        int error;

        if (!alias_resolved && !g_str_equal(node->name, name) && !node_is_ours(node) &&
            !listing_serves(fs, call, parent)) {
            alias_resolved = true;
            error = resolve_alias(fs, call, parent);
        } else if (node_serves(fs, call, node)) {
            *found = node;
            return 0;
        } else {
            error = refresh(fs, call, node);
            bool known = live || (parent->directory->complete && !trust_of(node)->doubted_at) ||
                         trust_of(node)->verified_at > trust_of(node)->doubted_at ||
                         listing_of(parent->directory)->listed_at > trust_of(node)->doubted_at;
            if (may_serve_offline(fs, error) && known && !node->gone) {
                *found = node;
                return 0;
            }
            error = core_wait_out_outage(fs, call, error);
        }
        if (error)
            return error;
    }
}

int path_verify(struct fs *fs, struct fs_call *call, const char *path, struct node **found)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    struct node *node = tree_root(fs);

    for (char **name = names; *name; name++) {
        g_autoptr(Node) parent = node_ref(node);

        if (!parent->directory)
            return -ENOTDIR;
        int error = name_is_valid(*name) ? name_verify(fs, call, parent, *name, &node) : -ENOENT;
        if (error)
            return error;
        if (!node->ino)
            return -ENOENT;
    }
    *found = node;
    return 0;
}
