/*
 * Extended attributes. A listing tells which files have none, so most are never asked about. The
 * others are fetched whole, and trusted like any other answer.
 */
#include "core/flight.h"
#include "private.h"

/* A program that lists those of one file is likely to go on with the next. */
#define NEIGHBOURS_MAX 64

/* ksmbd lists every file as having none. Until it is caught, its lack of a watch gives it away. */
static bool listings_tell(const struct fs *fs)
{
    enum knowledge tell = profile_get(&fs->profile, TRAIT_LISTED_XATTRS);

    return tell == KNOWN_TRUE || (tell == NOT_KNOWN && !profile_lacks(&fs->profile, TRAIT_WATCH));
}

static bool is_listed_without(const struct node *node)
{
    return node->attr.has_xattrs == KNOWN_FALSE &&
           !(node->xattrs && g_variant_n_children(node->xattrs));
}

static bool are_current(const struct fs *fs, const struct fs_call *call, const struct node *node)
{
    usec_t known_at = trust_of(node)->xattrs_at;

    if (trust_of(node)->has_old_xattrs)
        return false;
    if (is_listed_without(node) && (listings_tell(fs) || node_is_ours(node)))
        return true;
    return node->xattrs && known_at &&
           (node_is_ours(node) || detail_serves(fs, call, node, known_at));
}

static void xattrs_request(struct fs *fs, struct flight *flight, const struct node *node)
{
    g_autofree char *path = server_path(fs, node);
    struct remote_request *request = remote_request_new(REMOTE_XATTRS, path);

    request->key = node->ino;
    flight_submit(flight, request);
}

/* -EAGAIN if the answer is void. */
static int take_answer(struct fs *fs, const struct remote_request *request, usec_t asked_at)
{
    struct node *node = node_get(fs, request->key);

    if (is_unanswered(request->error))
        return request->error;
    if (!node_is_live(node) || node_moved_since(fs, node, asked_at) ||
        MAX(trust_of(node)->xattrs_at, trust_of(node)->xattrs_changed_at) > asked_at)
        return -EAGAIN;
    if (is_missing(request->error) ||
        (!request->error && !attr_same_file(&node->attr, &request->attr))) {
        node_doubt(fs, node);
        return -ESTALE;
    }
    if (request->error)
        return request->error;

    struct attr attr = node->attr;
    g_autoptr(GVariant) before = node->xattrs ? g_variant_ref(node->xattrs) : NULL;
    node_set_xattrs(node, xattrs_from_bytes(request->data->bytes, request->data->length));
    attr.has_xattrs = g_variant_n_children(node->xattrs) ? KNOWN_TRUE : KNOWN_FALSE;
    node_set_attr(node, &attr);
    trust_of(node)->xattrs_at = asked_at;
    trust_of(node)->has_old_xattrs = false;
    if (!before || !g_variant_equal(before, node->xattrs))
        node_save(fs, node);
    return 0;
}

/* Returns the outcome for `wanted`, which may be NULL. */
static int land(struct fs *fs, struct fs_call *call, struct flight *flight,
                const struct node *wanted, usec_t asked_at)
{
    int outcome = flight->requests || !wanted ? flight_await(flight, call) : -ESHUTDOWN;

    for (GList *link = outcome ? NULL : flight->answered.head; link; link = link->next) {
        const struct remote_request *request = link->data;
        int error = take_answer(fs, request, asked_at);

        if (wanted && request->key == wanted->ino)
            outcome = error;
    }
    return outcome;
}

static int fetch(struct fs *fs, struct fs_call *call, struct node *node, bool with_neighbours)
{
    int error = fs->state == REMOTE_OFFLINE ? -EHOSTDOWN : node_await_rest(fs, call, node);

    if (error || node->gone)
        return error ? error : -ESTALE;

    g_autoptr(Flight) flight = flight_new(fs);
    usec_t asked_at = clock_now();
    const struct node *next = with_neighbours && node->parent ? node : NULL;

    xattrs_request(fs, flight, node);
    for (int i = 0; next && i < NEIGHBOURS_MAX; i++) {
        next = node_after(node->parent->directory->children, next->position);
        if (next && !next->file && !next->link && !node_is_ours(next) &&
            !are_current(fs, call, next))
            xattrs_request(fs, flight, next);
    }
    return land(fs, call, flight, node, asked_at);
}

int xattrs_verify(struct fs *fs, struct fs_call *call, struct node *node, bool with_neighbours)
{
    while (!are_current(fs, call, node)) {
        int error = fetch(fs, call, node, with_neighbours);

        if (may_serve_offline(fs, error) && (node->xattrs || is_listed_without(node)))
            break;
        if (error != -EAGAIN && (!error || (error = core_wait_out_outage(fs, call, error))))
            return error;
    }

    return 0;
}

int xattrs_fetch_all(struct fs *fs, struct fs_call *call, struct node *directory)
{
    g_autoptr(Flight) flight = flight_new(fs);
    usec_t asked_at = clock_now();

    FOR_EACH_CHILD(child, directory->directory->children) {
        const struct node *file = node_file(child);

        if (fs->config->user_xattr && file->attr.has_xattrs == KNOWN_TRUE && !file->xattrs &&
            !node_is_ours(file))
            xattrs_request(fs, flight, file);
    }
    return land(fs, call, flight, NULL, asked_at);
}

void xattrs_take_own(struct node *node, const char *name, GBytes *value)
{
    if (is_listed_without(node))
        trust_of(node)->xattrs_at = clock_now();
    /* After a replay the others may be unknown, and then all are fetched. */
    if (node->xattrs || node->attr.has_xattrs == KNOWN_FALSE)
        node_set_xattrs(node, xattrs_with(node->xattrs, name, value));
    xattrs_note_upload(node);
}

void xattrs_note_upload(struct node *node)
{
    trust_of(node)->xattrs_changed_at = clock_now();
}

void xattrs_doubt(struct node *node)
{
    trust_of(node)->has_old_xattrs = true;
}
