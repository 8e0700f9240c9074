/*
 * Asks the server about what is no longer trusted. One listing answers for a whole directory, so it
 * is preferred; a directory that is huge or unknown gets stats until they have cost about as much.
 */
#include "private.h"

#define STATS_BEFORE_FIRST_LISTING 2
#define ENTRIES_PER_STAT 2000
/* A longer listing takes a server many times as long as a stat, so no lookup waits for it. */
#define AWAITED_LISTING_MAX 500
/* Each lock can fence a directory anew, so only a small one is listed again for that. */
#define FENCED_LISTING_MAX 100
#define FENCES_CEASE_AFTER (5 * SECOND)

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

static bool listing_is_quick(const struct directory *directory)
{
    return directory->size_hint && directory->size_hint <= AWAITED_LISTING_MAX;
}

/* Whether it costs no more than the stats that it would end. */
static bool listing_is_worthwhile(const struct directory *directory)
{
    if (listing_is_cheap(directory))
        return true;
    if (!directory->size_hint)
        return listing_of(directory)->stats >= STATS_BEFORE_FIRST_LISTING;
    return listing_of(directory)->stats >= directory->size_hint / ENTRIES_PER_STAT;
}

/* An open file may be one that another client is writing, which a listing need not show. */
static bool needs_stat(const struct node *node)
{
    if (!node->parent || node->marks & MARK_UNLISTED)
        return true;

    const struct directory *directory = node->parent->directory;
    usec_t fenced_at = listing_of(directory)->fenced_at;
    return (fenced_at > MAX(listing_of(directory)->listed_at, clock_now() - FENCES_CEASE_AFTER) &&
            (directory->size_hint > FENCED_LISTING_MAX || node->ino)) ||
           node->opens;
}

static void resolve_disputed_id(struct fs *fs, struct fs_call *call, struct node *node)
{
    struct attr found = node->attr;

    found.id = trust_of(node)->disputed_id;
    ids_explain_mismatch(fs, call, node, NULL, &found);
    trust_of(node)->disputed_id = 0;
    trust_of(node)->id_is_examined = true;
}

/* One round of asking about a live or absent node. */
static int refresh(struct fs *fs, struct fs_call *call, struct node *node)
{
    g_autoptr(Node) parent = node_ref(node->parent);

    if (trust_of(node)->disputed_id) {
        resolve_disputed_id(fs, call, node);
        return inquire(fs, call, node, REMOTE_STAT);
    }
    /* The watch may have told where the file has gone, which its old name would not. */
    if (node->opens) {
        int error = watch_await_events(fs, call);

        if (error)
            return error;
    }
    if (needs_stat(node) || listing_serves(fs, call, parent) ||
        (!node->ino && fs->config->cache == CACHE_STRICT))
        return inquire(fs, call, node, REMOTE_STAT);

    if (listing_is_quick(parent->directory)) {
        int error = inquire(fs, call, parent, REMOTE_LIST);
        return is_unanswered(error) ? error : 0;
    }
    if (listing_is_worthwhile(parent->directory) && fs->state == REMOTE_ONLINE) {
        directory_load(fs, parent);
        /* First, since a server may answer in order. */
        if (!node->gone)
            stat_start(fs, node, PRIORITY_DEMAND);
        listing_start(fs, parent, PRIORITY_STREAM);
    }
    return inquire(fs, call, node, REMOTE_STAT);
}

void node_verify_soon(struct fs *fs, struct node *node)
{
    struct node *parent = node->parent;

    if (!needs_stat(node) && parent->directory->loaded && listing_is_cheap(parent->directory))
        listing_start(fs, parent, PRIORITY_STREAM);
    else if (!node->gone)
        stat_start(fs, node, PRIORITY_STREAM);
}

void name_verify_soon(struct fs *fs, struct node *parent, const char *name)
{
    struct node *node = node_find(parent, name) ?: node_absence(fs, parent, name);

    if (node_trusted_until(fs, node) <= clock_now())
        node_verify_soon(fs, node);
}

int node_verify(struct fs *fs, struct fs_call *call, struct node *node)
{
    while (!node->gone && !node_is_leased(node) && !node_serves(fs, call, node)) {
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

/* With `nocase` an exact match still comes first, and only a listing tells whether there is one. */
static int look_for_exact_match(struct fs *fs, struct fs_call *call, struct node *parent)
{
    int error = inquire(fs, call, parent, REMOTE_LIST);

    return is_unanswered(error) && !may_serve_offline(fs, error)
               ? core_wait_out_outage(fs, call, error)
               : 0;
}

static bool is_known_offline(const struct node *parent, const struct node *node)
{
    const struct coherence_node *trust = trust_of(node);

    return node->ino || (parent->directory->complete && !trust->doubted_at) ||
           trust->verified_at > trust->doubted_at ||
           listing_of(parent->directory)->listed_at > trust->doubted_at;
}

int name_verify(struct fs *fs, struct fs_call *call, struct node *parent, const char *name,
                struct node **found)
{
    bool case_is_resolved = false;

    for (;;) {
        directory_load_name(fs, parent, name);
        if (parent->gone)
            return -ENOENT;
        fs->events->directory_needed(fs, parent);

        struct node *live = node_find(parent, name);
        g_autoptr(Node) node = node_ref(live ? live : node_absence(fs, parent, name));
        int error;

        if (!case_is_resolved && !live && node_find_alike(parent, name) &&
            !absence_is_confirmed(fs, call, node)) {
            error = case_resolve(fs, call, node);
            case_is_resolved = !error;
            error = error == -EAGAIN ? 0 : core_wait_out_outage(fs, call, error);
        } else if (!case_is_resolved && fs->config->nocase && !g_str_equal(node->name, name) &&
                   !node_is_ours(node) && !listing_serves(fs, call, parent)) {
            case_is_resolved = true;
            error = look_for_exact_match(fs, call, parent);
        } else if (node_serves(fs, call, node)) {
            *found = node;
            return 0;
        } else {
            error = refresh(fs, call, node);
            if (may_serve_offline(fs, error) && is_known_offline(parent, node) && !node->gone) {
                *found = node;
                return 0;
            }
            error = core_wait_out_outage(fs, call, error);
        }
        if (error)
            return error;
    }
}

static int name_verify_surely(struct fs *fs, struct fs_call *call, struct node *parent,
                              const char *name, struct node **found)
{
    int error = name_is_valid(name) ? name_verify(fs, call, parent, name, found) : -ENOENT;

    if (error || (*found)->ino || !node_is_unconfirmed(fs, call, *found))
        return error;
    error = node_confirm(fs, call, *found);
    return error ? error : name_verify(fs, call, parent, name, found);
}

int path_verify(struct fs *fs, struct fs_call *call, const char *path, struct node **found)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    struct node *node = tree_root(fs);

    for (char **name = names; *name; name++) {
        g_autoptr(Node) parent = node_ref(node);

        if (!parent->directory)
            return -ENOTDIR;
        int error = name_verify_surely(fs, call, parent, *name, &node);
        if (error)
            return error;
        if (!node->ino)
            return -ENOENT;
    }
    *found = node;
    return 0;
}
