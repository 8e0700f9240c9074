/*
 * Brings files into memory ahead of a walk, from the disk or the server, and on into the kernel.
 *
 * Each file is charged to the walk, and reading it gives the charge back, so prefetch that is not
 * used stops by itself. A kernel that hides opens tells nothing of a file whose data it has; there,
 * one file in every few is left out of the kernel, and carries the refund of those before it.
 */
#include <string.h>

#include "private.h"

#define UNUSED_MAX (UINT64_C(24) << 20)
/* More walks than this share as many budgets. */
#define FULL_BUDGETS 2U
#define ALLOWANCE_PER_READ (UINT64_C(512) << 10)
#define CHARGE_MIN (UINT64_C(8) << 10)
#define LARGE_FILE_MAX (UINT64_C(12) << 20)
#define FILES_PER_STEP 64
#define BARREN_DIRECTORIES_MAX 64
#define FILES_PER_MARKER 24
#define BYTES_PER_MARKER (UINT64_C(512) << 10)
/* Enough to keep the link full, and little to finish once the walk has stopped. */
#define LINKFULS_AHEAD 3

static uint64_t allowance(const struct walk *walk)
{
    return MIN(UNUSED_MAX * FULL_BUDGETS / MAX(walk->rivals, FULL_BUDGETS),
               ALLOWANCE_PER_READ * walk->files_read + 4 * walk->used);
}

bool prefetch_is_hungry(const struct walk *walk)
{
    return walk->unused < allowance(walk) - allowance(walk) / 16;
}

static bool may_push(struct node *node)
{
    return read_has_buffers(node, 0, node->attr.size) && !kernel_pages_since(node) && !node->link;
}

void prefetch_push(struct fs *fs, struct node *node)
{
    bool is_marker = fs->kernel.hides_opens && prefetch_of(node)->refund;

    if (prefetch_of(node)->walk && !is_marker && node->attr.size <= PREFETCH_FILE_MAX &&
        !node->opens && may_push(node))
        kernel_offer_data(fs, node);
}

void prefetch_push_at_open(struct fs *fs, struct node *node)
{
    /* The first read would bring in about so much anyway. */
    if (node->attr.size <= SMALL_FILE_MAX && !kernel_has_backing(node) && may_push(node))
        kernel_offer_data_at_open(fs, node);
}

void walk_drop_queue(struct walk *walk)
{
    if (walk->queue)
        g_array_unref(g_steal_pointer(&walk->queue));
}

static int compare_by_name(const void *a, const void *b)
{
    return strverscmp((*(struct node *const *)a)->name, (*(struct node *const *)b)->name);
}

/* From the file that was read last, and round to it again for a reader that shuffles. */
static void fill_queue(struct walk *walk, const struct node *node)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new();
    unsigned first = 0;

    FOR_EACH_CHILD(child, node->directory->children) {
        if (!child->directory)
            g_ptr_array_add(files, child);
    }
    /* A program that has not listed the directory is counting through numbered names. */
    if (!walk->visits && visits_of(node->directory)->visitor != walk->serial)
        g_ptr_array_sort(files, compare_by_name);
    for (unsigned i = 0; i < files->len; i++) {
        if (((struct node *)files->pdata[i])->ino == walk->start_after)
            first = i;
    }
    walk->queue = g_array_sized_new(FALSE, FALSE, sizeof(uint64_t), files->len);
    walk->queue_head = 0;
    for (unsigned i = 0; i < files->len; i++)
        g_array_append_val(walk->queue,
                           ((struct node *)files->pdata[(first + i) % files->len])->ino);
}

/* False if it has to wait for a listing, or has nowhere to go. */
static bool enter_directory(struct fs *fs, struct walk *walk)
{
    struct node *node = node_get(fs, walk->cursor);

    if (!node_is_live(node)) {
        walk->cursor = 0;
        return false;
    }
    directory_load(fs, node);
    if (walk->cursor != node->ino || walk->queue)
        return true;
    if (listing_is_on_its_way(node))
        return false;
    if (!node->directory->complete && walk->awaited != node->ino) {
        walk->awaited = node->ino;
        listing_start(fs, node, PRIORITY_STREAM);
        return false;
    }
    fill_queue(walk, node);
    return true;
}

static void leave_directory(struct fs *fs, struct walk *walk)
{
    struct node *node = node_get(fs, walk->cursor);
    struct node *scope = node_get(fs, walk->scope);
    struct node *next = NULL;

    if (node_is_live(scope) && node_is_within(node, scope))
        next = next_directory(node, scope, true);
    while (next && (!node_is_listed(next) || directory_is_loop(next)))
        next = next_directory(next, scope, false);
    walk_drop_queue(walk);
    walk->cursor = next ? next->ino : 0;
    walk->start_after = 0;
    /* Directories with nothing to fetch must not let it run through the whole share. */
    if (next && ++walk->barren_directories > BARREN_DIRECTORIES_MAX)
        walk->cursor = 0;
}

static bool is_wanted(struct fs *fs, const struct walk *walk, const struct node *node)
{
    return node_is_live(node) && prefetch_of(node)->walk != walk->serial && node->attr.size &&
           !node->link &&
           node->attr.size <= (walk->reads_large_files ? LARGE_FILE_MAX : PREFETCH_FILE_MAX) &&
           kernel_pages_since(node) <= walk->kernel_since && !kernel_is_edited(node) &&
           node_is_listed(node) &&
           (node->content || (walk->missed && !(node->attr.flags & ATTR_OFFLINE))) &&
           node_is_cacheable(fs, node);
}

static void charge(struct fs *fs, struct walk *walk, struct node *node)
{
    uint64_t amount = MAX(node->attr.size, CHARGE_MIN);

    prefetch_of(node)->walk = walk->serial;
    kernel_forget_pages(node);
    prefetch_of(node)->refund = 0;
    walk->barren_directories = 0;
    walk->unused += amount;
    walk->unmarked += amount;
    if (!fs->kernel.hides_opens || ++walk->unmarked_files >= FILES_PER_MARKER ||
        walk->unmarked >= BYTES_PER_MARKER) {
        prefetch_of(node)->refund = walk->unmarked;
        walk->unmarked = 0;
        walk->unmarked_files = 0;
    }
}

static void adopt_stored(struct fs *fs, struct node *node, struct cache_small_read *read)
{
    if (node->content != read->content || node->attr.size != read->size || kernel_is_edited(node) ||
        kernel_pages_since(node) || read_has_buffers(node, 0, read->size)) {
        buffer_unref(read->data);
        return;
    }
    read_add_stored(fs, node, 0, read->data, 0);
    if (!read->well_used)
        cache_touch(fs->cache, read->content, 0, read->size);
    prefetch_push(fs, node);
}

static void read_stored(struct cache *cache, struct cache_small_read *reads, size_t count)
{
    for (size_t first = 0, last; first < count; first = last + 1) {
        for (last = first; last < count && reads[last].size <= SMALL_FILE_MAX;)
            last++;
        if (last > first)
            cache_read_small(cache, reads + first, last - first);
        if (last == count)
            return;

        struct cache_small_read *read = &reads[last];
        read->data = buffer_new(read->size);
        if (read->data && cache_read(cache, read->content, read->size, 0, read->size,
                                     read->data->bytes) < read->size)
            g_clear_pointer(&read->data, buffer_unref);
    }
}

/* Lets go of the nodes. */
static void load(struct fs *fs, GPtrArray *nodes, bool may_fetch)
{
    struct cache_small_read reads[FILES_PER_STEP];
    usec_t began = clock_now();

    for (unsigned i = 0; i < nodes->len; i++) {
        const struct node *node = nodes->pdata[i];
        bool unchanged = node->content && node->attr.size <= PREFETCH_FILE_MAX &&
                         cache_is_done(fs->cache, node->data_ticket);

        reads[i] =
            (struct cache_small_read){node->content, .size = unchanged ? node->attr.size : 0};
    }
    fs_unlock(fs);
    read_stored(fs->cache, reads, nodes->len);
    fs_lock(fs);
    for (unsigned i = 0; i < nodes->len; i++) {
        /* Our own edits keep the content's number. */
        if (version_changed_since(nodes->pdata[i], began))
            buffer_unref(reads[i].data);
        else if (reads[i].data)
            adopt_stored(fs, nodes->pdata[i], &reads[i]);
        else if (may_fetch)
            fetch_ahead(fs, nodes->pdata[i]);
        node_unref(nodes->pdata[i]);
    }
}

static bool has_room(struct fs *fs, const struct walk *walk)
{
    return walk->cursor && walk->unused < allowance(walk) && read_buffers_have_room(fs) &&
           fetch_count_ahead(fs) < LINKFULS_AHEAD * remote_link(fs->remote, DOWNLOAD).requests;
}

bool prefetch_files(struct fs *fs, struct walk *walk)
{
    g_autoptr(GPtrArray) stored = g_ptr_array_new();
    bool more = prefetch_is_hungry(walk);

    while (more && stored->len < FILES_PER_STEP && (more = has_room(fs, walk))) {
        if (!walk->queue) {
            more = enter_directory(fs, walk);
            continue;
        }
        if (walk->queue_head == walk->queue->len) {
            leave_directory(fs, walk);
            continue;
        }

        struct node *node = node_get(fs, g_array_index(walk->queue, uint64_t, walk->queue_head));
        if (!is_wanted(fs, walk, node)) {
            walk->queue_head++;
            continue;
        }
        if (walk->unused + node->attr.size > UNUSED_MAX) {
            more = false;
            break;
        }
        walk->queue_head++;
        charge(fs, walk, node);
        if (node->content && node->attr.size <= PREFETCH_FILE_MAX) {
            g_ptr_array_add(stored, node_ref(node));
        } else if (walk->missed) {
            g_autoptr(Node) held = node_ref(node);
            fetch_ahead(fs, held);
        }
    }
    if (stored->len)
        load(fs, stored, walk->missed);
    return more;
}
