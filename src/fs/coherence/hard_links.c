/*
 * Recognises the hard links that other clients have made, and keeps their counts current.
 *
 * A listing tells no count, so an id that two names share is only a suspicion. Ids can repeat, as
 * across volumes and snapshots. Two names become one file when a stat of each shows the same id,
 * volume, version and time of birth, and more than one link.
 */
#include "core/flight.h"
#include "private.h"

#define CENSUSES_MAX 8

static struct node *holder_of_id(struct fs *fs, uint64_t id)
{
    struct node *holder = node_get(
        fs, GPOINTER_TO_SIZE(g_hash_table_lookup(fs->coherence->by_id, GSIZE_TO_POINTER(id))));

    return node_is_live(holder) && !holder->hidden && node_file(holder)->attr.id == id
               ? node_file(holder)
               : NULL;
}

static bool can_have_links(const struct fs *fs, const struct node *node)
{
    return node->attr.id && !node->directory && node_is_live(node) && !node->hidden &&
           !profile_lacks(&fs->profile, TRAIT_STABLE_IDS) &&
           !profile_lacks(&fs->profile, TRAIT_HARD_LINKS);
}

/* Whether an upload of ours explains a version that differs from one seen at that time. */
static bool is_ours_since(const struct node *file, usec_t time)
{
    return node_is_ours(file) || version_changed_since(file, MAX(time, 1));
}

/* Another file that this one may be. If none has its id, it becomes the holder of that. */
static struct node *find_candidate(struct fs *fs, struct node *node)
{
    struct node *holder = holder_of_id(fs, node->attr.id);

    if (!holder)
        g_hash_table_insert(fs->coherence->by_id, GSIZE_TO_POINTER(node->attr.id),
                            GSIZE_TO_POINTER(node->ino));
    if (!holder || holder == node || trust_of(node)->is_compared)
        return NULL;
    return holder->attr.links > 1 || node->attr.links > 1 ||
                   is_ours_since(holder, trust_of(node)->verified_at) ||
                   attr_same_version(&holder->attr, &node->attr)
               ? holder
               : NULL;
}

void hard_links_note_id(struct fs *fs, struct node *node)
{
    struct node *candidate = can_have_links(fs, node) ? find_candidate(fs, node) : NULL;

    if (candidate)
        trust_of(candidate)->shares_id = true;
}

void hard_links_forget(struct fs *fs, const struct node *node)
{
    void *id = GSIZE_TO_POINTER(node->attr.id);

    if (GPOINTER_TO_SIZE(g_hash_table_lookup(fs->coherence->by_id, id)) == node->ino)
        g_hash_table_remove(fs->coherence->by_id, id);
}

/* Whether the name may be a hard link that is not recognised, or its count may be out of date. */
static bool hard_links_are_in_doubt(struct fs *fs, const struct fs_call *call, struct node *node)
{
    struct node *file = node_file(node);

    if (fs->state != REMOTE_ONLINE || !can_have_links(fs, file))
        return false;
    if (find_candidate(fs, file) && !node_is_ours(file))
        return true;
    if (node_is_ours(file))
        return false;
    if (trust_of(file)->shares_id || ((fs->config->count_links || file->marks & MARK_LINKED) &&
                                      !file->attr.links && !trust_of(file)->counted_at))
        return true;
    return (file->attr.links > 1 || fs->config->count_links) &&
           !detail_serves(fs, call, file,
                          MAX(trust_of(file)->counted_at, trust_of(file)->altered_at));
}

/* Where the kernel hides opens, any file that it knows may be open. */
static bool can_give_way(const struct fs *fs, const struct node *node)
{
    return !node->opens && !node_is_ours(node) && !node_is_leased(node) &&
           !(node->lookups && fs->kernel.hides_opens);
}

static void unite(struct fs *fs, struct node *file, struct node *other)
{
    bool agree = attr_same_version(&file->attr, &other->attr);
    bool other_is_better =
        agree && !file->lookups && (other->lookups || (other->content && !file->content));

    if (can_give_way(fs, file) && (other_is_better || !can_give_way(fs, other))) {
        struct node *better = other;

        other = file;
        file = better;
    }
    if (!can_give_way(fs, other))
        return;
    if (other->lookups) {
        FOR_EACH_NAME(name, other) {
            kernel_invalidate_name(fs, name, false);
            kernel_invalidate_listing(fs, name->parent);
        }
        node_renumber(fs, other, &other->attr);
        kernel_note_forget(other);
    }
    node_drop_content(fs, other);
    node_join(fs, file, other);
    g_hash_table_insert(fs->coherence->by_id, GSIZE_TO_POINTER(file->attr.id),
                        GSIZE_TO_POINTER(file->ino));
    kernel_invalidate(fs, file, INVALIDATE_ATTR);
    if (!agree && !node_is_ours(file))
        node_doubt(fs, file);
    FOR_EACH_NAME(name, file)
        node_save(fs, name);
}

/* The stats of one round. */
struct census {
    struct flight *flight;
    GHashTable *answers; /* by the node, which is referenced; NULL for none that counts */
    usec_t asked_at;
};

static void census_request_stat(struct fs *fs, struct census *census, struct node *file)
{
    if (!node_is_live(file) || file->file || g_hash_table_contains(census->answers, file))
        return;

    g_autofree char *path = server_path(fs, file);
    struct remote_request *request = remote_request_new(REMOTE_STAT, path);
    request->flags = REMOTE_COUNTS_LINKS;
    request->key = file->ino;
    g_hash_table_insert(census->answers, node_ref(file), NULL);
    flight_submit(census->flight, request);
}

static void take_count(struct fs *fs, struct census *census, struct remote_request *request)
{
    struct node *file = node_get(fs, request->key);

    if (!node_is_live(file) || !g_hash_table_contains(census->answers, file) ||
        is_unanswered(request->error))
        return;
    trust_of(file)->counted_at = census->asked_at;
    trust_of(file)->shares_id = false;
    if (request->error || request->attr.id != file->attr.id ||
        node_moved_since(fs, file, census->asked_at))
        return;
    g_hash_table_insert(census->answers, node_ref(file), &request->attr);
    if (node_is_ours(file) || version_changed_since(file, census->asked_at) ||
        file->attr.links == request->attr.links)
        return;
    node_set_links(file, request->attr.links);
    kernel_invalidate(fs, file, INVALIDATE_ATTR);
    node_save(fs, file);
}

static bool are_one_file(const struct attr *a, const struct attr *b, bool is_ours)
{
    return a && b && a->links > 1 && b->links > 1 && a->id == b->id && a->volume == b->volume &&
           a->born == b->born && (is_ours || attr_same_version(a, b));
}

/*
 * -EAGAIN if a file has moved meanwhile, so that its answer may be about another; or if only its
 * count has pointed to a candidate.
 */
static int take_census(struct fs *fs, struct fs_call *call, const GPtrArray *files)
{
    bool is_void = false;
    g_autoptr(Flight) flight = flight_new(fs);
    g_autoptr(GHashTable) answers =
        g_hash_table_new_full(NULL, NULL, (GDestroyNotify)node_unref, NULL);
    struct census census = {flight, answers, clock_now()};

    for (unsigned i = 0; i < files->len; i++) {
        census_request_stat(fs, &census, files->pdata[i]);
        census_request_stat(fs, &census, find_candidate(fs, files->pdata[i]));
    }

    int error = flight_await(flight, call);
    for (GList *link = error ? NULL : flight->answered.head; link; link = link->next)
        take_count(fs, &census, link->data);
    for (unsigned i = 0; !error && i < files->len; i++) {
        struct node *file = files->pdata[i];
        struct node *candidate =
            !file->file && can_have_links(fs, file) ? find_candidate(fs, file) : NULL;

        if (!candidate || fs->state != REMOTE_ONLINE)
            continue;
        if (!g_hash_table_contains(answers, candidate) ||
            node_moved_since(fs, file, census.asked_at) ||
            node_moved_since(fs, candidate, census.asked_at)) {
            is_void = true;
            continue;
        }
        trust_of(file)->is_compared = true;
        if (are_one_file(g_hash_table_lookup(answers, file),
                         g_hash_table_lookup(answers, candidate),
                         is_ours_since(candidate, census.asked_at)))
            unite(fs, candidate, file);
    }
    return is_void ? -EAGAIN : error;
}

static int verify_files(struct fs *fs, struct fs_call *call, const GPtrArray *files)
{
    int error = take_census(fs, call, files);

    for (int i = 1; error == -EAGAIN && i < CENSUSES_MAX; i++) {
        for (unsigned k = 0; k < files->len; k++) {
            g_autoptr(Node) candidate = node_ref(find_candidate(fs, files->pdata[k]));

            node_await_rest(fs, call, candidate);
        }
        error = take_census(fs, call, files);
    }
    return error == -EAGAIN ? 0 : error;
}

int hard_links_verify(struct fs *fs, struct fs_call *call, struct node *node)
{
    if (!hard_links_are_in_doubt(fs, call, node))
        return 0;

    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)node_unref);
    g_ptr_array_add(files, node_ref(node_file(node)));
    return verify_files(fs, call, files);
}

int hard_links_verify_all(struct fs *fs, struct fs_call *call, struct node *directory)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)node_unref);

    FOR_EACH_CHILD(child, directory->directory->children) {
        if (node_is_listed(child) && hard_links_are_in_doubt(fs, call, child))
            g_ptr_array_add(files, node_ref(node_file(child)));
    }
    return files->len ? verify_files(fs, call, files) : 0;
}

static struct node *rescue(struct fs *fs, struct node *node, const struct node *doomed)
{
    struct node *heir = node->file ? NULL : node->next_name;

    if (node->directory) {
        FOR_EACH_CHILD(child, node->directory->children)
            rescue(fs, child, doomed);
    }
    while (heir && node_is_within(heir, doomed))
        heir = heir->next_name;
    if (!heir)
        return node;
    node_trade_places(fs, node, heir);
    trust_of(node)->listed = trust_of(heir)->listed;
    trust_of(node)->counted_at = 0;
    node_doubt(fs, node);
    return heir;
}

struct node *hard_links_rescue(struct fs *fs, struct node *node)
{
    return rescue(fs, node, node);
}
