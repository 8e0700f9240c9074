
#include "traversal.h"
#include "core/job.h"

#define LISTINGS_AHEAD 64
#define CACHE_PAUSE (10 * MILLISECOND)

void traversal_start(struct traversal *traversal, struct fs *fs, struct fs_job *job,
                     enum traversal_mode mode)
{
    *traversal = (struct traversal){.fs = fs, .job = job, .mode = mode};
    fs_call_init(&traversal->call, 0);
}

bool traversal_goes_on(struct traversal *traversal)
{
    if (!traversal->error && (traversal->fs->detached || traversal->fs->ending))
        traversal->error = -ESHUTDOWN;
    if (!traversal->error)
        traversal->error =
            job_report_if_due(traversal->fs, traversal->job, &traversal->reported_at);
    return !traversal->error;
}

void traversal_fail_path(struct traversal *traversal, const char *path, int error)
{
    job_fail(traversal->fs, traversal->job, path, admin_error(error));
}

void traversal_fail(struct traversal *traversal, const struct node *node, int error)
{
    g_autofree char *path = node_path(node);

    if (is_unanswered(error))
        traversal->error = error;
    else if (!node->gone)
        traversal_fail_path(traversal, path, error);
}

static void count(struct traversal *traversal, const struct node *node)
{
    traversal->job->progress.total_files++;
    traversal->job->progress.total_bytes += node_data_bytes(node_file(node));
}

struct node *traversal_add(struct traversal *traversal, const char *path)
{
    struct node *node = node_load_path(traversal->fs, path);
    int error = 0;

    if (traversal->mode == TRAVERSAL_SERVER || !node)
        error = path_verify(traversal->fs, &traversal->call, path, &node);
    if (error && !is_unanswered(error))
        traversal_fail_path(traversal, path, error);
    else if (error && traversal->mode == TRAVERSAL_SERVER)
        traversal->error = error;
    if (error)
        return NULL;
    if (node->directory) {
        g_queue_push_tail(&traversal->directories, node_ref(node));
        return NULL;
    }
    count(traversal, node);
    return node_ref(node_file(node));
}

static void list_ahead(struct traversal *traversal)
{
    struct fs *fs = traversal->fs;
    GList *link = traversal->directories.head;

    for (int ahead = 0; link && ahead < LISTINGS_AHEAD && fs->state == REMOTE_ONLINE; ahead++) {
        struct node *node = link->data;

        directory_load(fs, node);
        if (!listing_is_newer_than(node, traversal->call.began) &&
            listing_trusted_until(fs, node) <= clock_now())
            listing_start(fs, node, PRIORITY_STREAM);
        link = link->next;
    }
}

static int enter(struct traversal *traversal, struct node *node)
{
    directory_load(traversal->fs, node);
    if (traversal->mode == TRAVERSAL_CACHE)
        return 0;
    if (cache_is_behind(traversal->fs->cache))
        sleep_until(traversal->fs, &traversal->call, traversal, clock_now() + CACHE_PAUSE);

    int error = listing_verify(traversal->fs, &traversal->call, node);
    if (!error) {
        links_read_all(traversal->fs, node);
        error = hard_links_verify_all(traversal->fs, &traversal->call, node)
                    ?: xattrs_fetch_all(traversal->fs, &traversal->call, node);
    }
    return error;
}

/* What listings leave out, such as snapshots, is fetched only by name. */
static bool is_visited(const struct traversal *traversal, const struct node *node)
{
    return traversal->mode == TRAVERSAL_CACHE ? !node->hidden : node_is_listed(node);
}

struct node *traversal_next(struct traversal *traversal)
{
    while (traversal->directories.length && traversal_goes_on(traversal)) {
        if (traversal->mode == TRAVERSAL_SERVER)
            list_ahead(traversal);

        g_autoptr(Node) node = g_queue_pop_head(&traversal->directories);
        int error = enter(traversal, node);
        if (error) {
            traversal_fail(traversal, node, error);
            continue;
        }
        FOR_EACH_CHILD(child, node->directory->children) {
            if (!is_visited(traversal, child))
                continue;
            if (!child->directory)
                count(traversal, child);
            else if (!directory_is_loop(child))
                g_queue_push_tail(&traversal->directories, node_ref(child));
        }
        return g_steal_pointer(&node);
    }
    traversal->job->progress.counted = !traversal->error;
    return NULL;
}

GPtrArray *traversal_files(struct traversal *traversal, struct node *node)
{
    GPtrArray *files = g_ptr_array_new_with_free_func((GDestroyNotify)node_unref);

    directory_load(traversal->fs, node);
    FOR_EACH_CHILD(child, node->directory->children) {
        if (!child->directory && is_visited(traversal, child))
            g_ptr_array_add(files, node_ref(node_file(child)));
    }
    return files;
}

static void visit_file(struct traversal *traversal, struct node *node,
                       void (*visit)(struct traversal *traversal, struct node *node))
{
    uint64_t bytes = traversal->job->progress.bytes + node_data_bytes(node_file(node));

    if (visit)
        visit(traversal, node);
    traversal->job->progress.files++;
    traversal->job->progress.bytes = bytes;
}

int traversal_all(struct traversal *traversal, char *const *paths,
                  void (*visit)(struct traversal *traversal, struct node *node))
{
    for (; *paths && traversal_goes_on(traversal); paths++) {
        g_autoptr(Node) file = traversal_add(traversal, *paths);

        if (file)
            visit_file(traversal, file, visit);
    }
    for (struct node *node; (node = traversal_next(traversal)); node_unref(node)) {
        g_autoptr(GPtrArray) files = traversal_files(traversal, node);

        if (visit)
            visit(traversal, node);
        for (unsigned i = 0; i < files->len && traversal_goes_on(traversal); i++)
            visit_file(traversal, files->pdata[i], visit);
    }
    return traversal_end(traversal);
}

int traversal_end(struct traversal *traversal)
{
    g_queue_clear_full(&traversal->directories, (GDestroyNotify)node_unref);

    int error = job_report(traversal->fs, traversal->job);
    return admin_error(traversal->error ? traversal->error : error);
}
