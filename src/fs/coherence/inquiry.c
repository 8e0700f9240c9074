/* A stat or a listing on its way. Callers that need the same answer share one inquiry. */
#include "private.h"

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

    listing_of(node->directory)->is_writable = !request->error && !request->is_write_protected;
    if (!request->error)
        merge_listing(fs, node, request);
    else if (request->error == -ENOENT)
        merge_absence(fs, node, request->sent_at);
    else if (request->error == -ENOTDIR)
        node_doubt(fs, node);
    else if (request->error == -EACCES)
        merge_denial(fs, node);
    fs->events->listing_arrived(fs, g_tree_nnodes(subdirectories) > known);
    if (!request->error)
        case_probe_soon(fs, node);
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
        merge_stat(fs, node, &request->attr, request->sent_at);
    } else if (node->parent && (error == -ENOENT || error == -ENOTDIR)) {
        /* A report that has come before this answer may tell where the file has gone. */
        if (node->opens && fs->coherence->events.length)
            return -EAGAIN;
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
    if (op == REMOTE_STAT && !node->directory)
        request->flags |= REMOTE_COUNTS_LINKS;
    if (op == REMOTE_LIST && node->directory->size_hint > SMALL_DIRECTORY_MAX)
        request->flags = REMOTE_LONG;
    if (op == REMOTE_LIST && fs->config->writeback)
        request->flags |= REMOTE_RIGHTS;
    core_submit(fs, request);
    return inquiry;
}

static int inquiry_await(struct fs *fs, struct fs_call *call, struct inquiry *inquiry,
                         usec_t deadline)
{
    int error = 0;

    remote_promote(fs->remote, inquiry->request);
    inquiry->waiters++;
    while (inquiry->request && !error)
        error = clock_now() < deadline ? sleep_until(fs, call, inquiry, deadline) : -ETIME;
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

void stat_start(struct fs *fs, struct node *node, enum remote_priority priority)
{
    if (trust_of(node)->inquiry || fs->ending)
        return;
    if (node->parent)
        listing_of(node->parent->directory)->stats++;
    trust_of(node)->inquiry = inquiry_start(fs, node, REMOTE_STAT, priority);
}

int inquire_until(struct fs *fs, struct fs_call *call, struct node *node, enum remote_op op,
                  usec_t deadline)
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
    return inquiry_await(fs, call, inquiry, deadline);
}
