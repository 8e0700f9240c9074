#include "survey.h"

#include "job.h"
#include "verify.h"
#include "walk.h"

#define LISTINGS_AHEAD 64
#define STORE_PAUSE (10 * MILLISECOND)

void survey_start(struct survey *survey, struct fs *fs, struct fs_job *job, enum survey_mode mode)
{
    *survey = (struct survey){.fs = fs, .job = job, .mode = mode};
    fs_call_init(&survey->call, 0);
}

bool survey_goes_on(struct survey *survey)
{
    if (!survey->error && (survey->fs->detached || survey->fs->ending))
        survey->error = -ESHUTDOWN;
    if (!survey->error)
        survey->error = job_report_if_due(survey->fs, survey->job, &survey->reported_at);
    return !survey->error;
}

void survey_fail_path(struct survey *survey, const char *path, int error)
{
    job_fail(survey->fs, survey->job, path, admin_error(error));
}

void survey_fail(struct survey *survey, const struct node *node, int error)
{
    g_autofree char *path = node_path(node);

    if (is_unanswered(error))
        survey->error = error;
    else if (!node->gone)
        survey_fail_path(survey, path, error);
}

static void count(struct survey *survey, const struct node *node)
{
    survey->job->progress.total_files++;
    survey->job->progress.total_bytes += node->attr.size;
}

struct node *survey_add(struct survey *survey, const char *path)
{
    struct node *node = node_load_path(survey->fs, path);
    int error = 0;

    if (survey->mode == SURVEY_SERVER || !node)
        error = path_verify(survey->fs, &survey->call, path, &node);
    if (error && !is_unanswered(error))
        survey_fail_path(survey, path, error);
    else if (error && survey->mode == SURVEY_SERVER)
        survey->error = error;
    if (error)
        return NULL;
    if (node->directory) {
        g_queue_push_tail(&survey->directories, node_ref(node));
        return NULL;
    }
    count(survey, node);
    return node_ref(node);
}

static void list_ahead(struct survey *survey)
{
    struct fs *fs = survey->fs;
    GList *link = survey->directories.head;

    for (int ahead = 0; link && ahead < LISTINGS_AHEAD && fs->state == REMOTE_ONLINE; ahead++) {
        struct node *node = link->data;

        directory_load(fs, node);
        if (node->directory->listed_at < survey->call.began &&
            listing_trusted_until(fs, node) <= clock_now())
            listing_start(fs, node, PRIORITY_STREAM);
        link = link->next;
    }
}

static int enter(struct survey *survey, struct node *node)
{
    directory_load(survey->fs, node);
    if (survey->mode == SURVEY_CACHE)
        return 0;
    if (store_is_behind(survey->fs->store))
        sleep_until(survey->fs, &survey->call, survey, clock_now() + STORE_PAUSE);
    return listing_verify(survey->fs, &survey->call, node);
}

struct node *survey_next(struct survey *survey)
{
    while (survey->directories.length && survey_goes_on(survey)) {
        if (survey->mode == SURVEY_SERVER)
            list_ahead(survey);

        g_autoptr(Node) node = g_queue_pop_head(&survey->directories);
        int error = enter(survey, node);
        if (error) {
            survey_fail(survey, node, error);
            continue;
        }
        FOR_EACH_CHILD(child, node->directory->children)
        {
            if (!child->directory && !child->hidden)
                count(survey, child);
            else if (child->directory && !directory_is_loop(child))
                g_queue_push_tail(&survey->directories, node_ref(child));
        }
        return g_steal_pointer(&node);
    }
    survey->job->progress.counted = !survey->error;
    return NULL;
}

GPtrArray *survey_files(struct survey *survey, struct node *node)
{
    GPtrArray *files = g_ptr_array_new_with_free_func((GDestroyNotify)node_unref);

    directory_load(survey->fs, node);
    FOR_EACH_CHILD(child, node->directory->children)
    {
        if (!child->directory && !child->hidden)
            g_ptr_array_add(files, node_ref(child));
    }
    return files;
}

static void visit_file(struct survey *survey, struct node *node,
                       void (*visit)(struct survey *survey, struct node *node))
{
    uint64_t bytes = survey->job->progress.bytes + node->attr.size;

    if (visit)
        visit(survey, node);
    survey->job->progress.files++;
    survey->job->progress.bytes = bytes;
}

int survey_all(struct survey *survey, char *const *paths,
               void (*visit)(struct survey *survey, struct node *node))
{
    for (; *paths && survey_goes_on(survey); paths++) {
        g_autoptr(Node) file = survey_add(survey, *paths);

        if (file)
            visit_file(survey, file, visit);
    }
    for (struct node *node; (node = survey_next(survey)); node_unref(node)) {
        g_autoptr(GPtrArray) files = survey_files(survey, node);

        if (visit)
            visit(survey, node);
        for (unsigned i = 0; i < files->len && survey_goes_on(survey); i++)
            visit_file(survey, files->pdata[i], visit);
    }
    return survey_end(survey);
}

int survey_end(struct survey *survey)
{
    g_queue_clear_full(&survey->directories, (GDestroyNotify)node_unref);

    int error = job_report(survey->fs, survey->job);
    return admin_error(survey->error ? survey->error : error);
}
