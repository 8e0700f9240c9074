/*
 * Finds out, before a change enters the journal, whether the server is going to refuse it. A
 * program must not wait for a link that has stalled, so an answer that is late counts as consent.
 */
#include <string.h>

#include "private.h"

#define RIGHTS_LIFETIME (60 * SECOND)
/* What the disks of most servers allow, where SMB itself allows more. */
#define PLAIN_NAME_BYTES_MAX 255
#define PLAIN_PATH_BYTES_MAX 1000
#define PLAIN_XATTRS_BYTES_MAX 2000

/* Sleeps. */
static int ask_briefly(struct fs *fs, struct fs_call *call, struct remote_request **request)
{
    call->deadline = core_stall_deadline(fs);

    int error = core_send_request(fs, call, request);
    call->deadline = 0;
    if (error == -ETIME)
        fs->changes->stalled_at = clock_now();
    return error;
}

static bool can_ask_about(const struct fs *fs, const struct node *node)
{
    return fs->state == REMOTE_ONLINE && fs->answered_at >= fs->changes->stalled_at &&
           node_is_live(node) && !node->misplaced && !node_moved_since(fs, node, clock_now());
}

int forecast_write(struct fs *fs, struct fs_call *call, struct node *node)
{
    if (!can_ask_about(fs, node) || node_is_ours(node))
        return 0;

    g_autofree char *path = server_path(fs, node);
    g_autoptr(Request) request = remote_request_new(REMOTE_WRITE, path);
    request->flags = REMOTE_ONCE;
    request->key = request->ino = node->ino;

    int error = ask_briefly(fs, call, &request);
    return error == -EACCES || error == -EBUSY || error == -EROFS ? error : 0;
}

/* A refusal is not remembered, so that new rights count at once. */
static bool may_be_read_only(struct fs *fs, struct fs_call *call, struct node *node)
{
    if (!can_ask_about(fs, node) || clock_now() < writeback_of(node)->writable_until ||
        listing_shows_writable(node, clock_now() - RIGHTS_LIFETIME))
        return false;

    g_autofree char *path = server_path(fs, node);
    g_autoptr(Request) request = remote_request_new(REMOTE_STAT, path);
    request->flags = REMOTE_RIGHTS;
    if (!ask_briefly(fs, call, &request) && request->is_write_protected)
        return true;
    forecast_note_writable(node);
    return false;
}

void forecast_note_writable(struct node *node)
{
    writeback_of(node)->writable_until = clock_now() + RIGHTS_LIFETIME;
}

/* Windows keeps these for devices, with any extension. */
static bool is_device_name(const char *name)
{
    static const char *const devices[] = {"CON", "PRN", "AUX", "NUL", "COM?", "LPT?"};
    g_autofree char *stem = g_ascii_strup(name, (gssize)strcspn(name, "."));

    for (size_t i = 0; i < G_N_ELEMENTS(devices); i++) {
        if (g_pattern_match_simple(devices[i], stem) && (!stem[3] || g_ascii_isdigit(stem[3])))
            return true;
    }
    return false;
}

static bool is_unusual(const struct node *parent, const char *name)
{
    g_autofree char *path = node_child_path(parent, name);

    return strlen(name) > PLAIN_NAME_BYTES_MAX || strlen(path) > PLAIN_PATH_BYTES_MAX ||
           is_device_name(name);
}

static size_t xattrs_bytes(const struct mutation *mutation)
{
    GVariant *others = mutation->node->xattrs;

    return mutation->value
               ? g_bytes_get_size(mutation->value) + (others ? g_variant_get_size(others) : 0)
               : 0;
}

bool forecast_is_doubtful(struct fs *fs, struct fs_call *call, const struct mutation *mutation)
{
    struct node *node = mutation->node;

    /* Removing or moving a file of ours may be the way past its own refusal. */
    if (fs->state != REMOTE_ONLINE || mutation->kind == CHANGE_DIRTIME ||
        !mutation_is_possible(mutation))
        return false;
    if (mutation->kind == CHANGE_XATTR)
        return !profile_has(&fs->profile, TRAIT_XATTRS) ||
               xattrs_bytes(mutation) > PLAIN_XATTRS_BYTES_MAX;
    if (mutation->kind == CHANGE_LINK && !profile_has(&fs->profile, TRAIT_HARD_LINKS))
        return true;
    if (mutation->parent && (is_unusual(mutation->parent, mutation->name) ||
                             may_be_read_only(fs, call, mutation->parent)))
        return true;

    g_autoptr(Node) source =
        node && !node->changes && mutation->kind != CHANGE_LINK ? node_ref(node->parent) : NULL;
    return source && source != mutation->parent && may_be_read_only(fs, call, source);
}
