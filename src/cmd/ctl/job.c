/* The commands that make a daemon work. Hanging up, as by Ctrl-C, is what stops that work. */
#include <errno.h>

#include "commands.h"
#include "progress.h"

struct job {
    const struct invocation *invocation;
    struct target *target;
    struct progress_line line;
    json_t *progress; /* the latest */
    json_t *failures;
};

static bool is_command(const struct job *job, const char *command)
{
    return g_str_equal(job->invocation->command, command);
}

static void on_progress(void *context, const json_t *progress)
{
    struct job *job = context;

    json_decref(job->progress);
    job->progress = json_deep_copy(progress);
    progress_show(&job->line, progress);
    scratch_clear();
}

static const char *failure_text(const struct job *job, int error)
{
    if (is_command(job, "evict") && error == -EBUSY)
        return "it is pinned; unpin it first";
    if (is_command(job, "unpin") && error == -EBUSY)
        return "it lies in a pinned folder; unpin that";
    if (is_command(job, "resolve") && error == -ESTALE)
        return "their side has changed again, so nothing was overwritten; see cifscachectl "
               "conflicts";
    if (is_command(job, "resolve") && error == -EOPNOTSUPP)
        return "our change cannot be repeated from here; use --theirs, and make it again";
    if (is_command(job, "resolve") && error == -EBUSY)
        return "it is open, or has changes that the server refuses";
    return error_text(error);
}

static void on_failure(void *context, const char *path, int error)
{
    struct job *job = context;
    const char *local = target_local_path(job->target, path);
    const char *reason = failure_text(job, error);

    json_array_append_new(
        job->failures,
        json_pack("{ss ss}", "path", scratch(g_utf8_make_valid(local, -1)), "error", reason));
    if (json_array_size(job->failures) <= COMPLAINTS_MAX) {
        progress_hide(&job->line);
        complain("%s: %s", local, reason);
    }
    scratch_clear();
}

static const char *no_room_text(const struct job *job)
{
    g_autoptr(json_t) status = target_report(job->target, "status", NULL);

    if (g_str_equal(raw_text_at(status, "cache.mode"), "none"))
        return "nothing was pinned: a mount with cache=none keeps no data";
    return format("nothing was pinned: %s do not fit, and all pins may take %s; raise cache_size",
                  size_text(number_at(job->progress, "total_bytes")),
                  size_text(number_at(status, "cache.pinnable")));
}

static const char *job_error_text(const struct job *job, int error)
{
    if (is_command(job, "pin") && error == -ENOSPC)
        return no_room_text(job);
    if (is_command(job, "pin") && error == -ECANCELED)
        return "nothing was pinned, since not all of it can be reached";
    if (is_command(job, "resolve") && error == -ENODATA)
        return "there is no conflict";
    if (is_command(job, "sync") && error == -EHOSTDOWN)
        return "the server is offline; the changes are kept, and go up when it is back";
    if (is_command(job, "sync") && error == -EREMOTEIO)
        return "the server refuses some changes; they are kept until you export or discard them";
    return error_text(error);
}

static const char *amount(const struct job *job, const char *noun)
{
    const char *things = count_of(count_at(job->progress, "files"), noun);
    double bytes = number_at(job->progress, "bytes");

    return bytes > 0 ? format("%s, %s", things, size_text(bytes)) : things;
}

static const char *summary(const struct job *job)
{
    const char *time = duration_text(progress_seconds(&job->line));
    const char *paths = count_of(json_array_size(job->target->paths), "path");
    const char *files = count_of(count_at(job->progress, "files"), "file");
    uint64_t damaged = count_at(job->progress, "failures");

    if (is_command(job, "warm") && job->invocation->metadata)
        return format("Listed %s in %s", files, time);
    if (is_command(job, "warm"))
        return format("Warmed %s, in %s", amount(job, "file"), time);
    if (is_command(job, "pin"))
        return format("Pinned %s, in %s", amount(job, "file"), time);
    if (is_command(job, "unpin"))
        return format("Unpinned %s", paths);
    if (is_command(job, "evict"))
        return format("Evicted %s", files);
    if (is_command(job, "refresh"))
        return format("Refreshed %s: all below is fetched again on use", paths);
    if (is_command(job, "verify"))
        return format("Verified what is cached of %s: %s", files,
                      damaged ? format("dropped %s", count_of(damaged, "damaged block"))
                              : "no damage");
    if (is_command(job, "resolve"))
        return format("Resolved %s", amount(job, "conflict"));
    if (is_command(job, "discard"))
        return format("Discarded %s", amount(job, "change"));
    return format("%s: the server has every change", shown(job->target->point));
}

static void print_summary(const struct job *job, bool is_clean)
{
    if (is_clean)
        printf("%s%s\n", styled(GREEN, symbol("✓ ", "")), summary(job));
    else if (count_at(job->progress, "files"))
        printf("%s%s\n", styled(YELLOW, symbol("! ", "")), summary(job));
}

static const char *subject_of(const struct job *job)
{
    const struct target *target = job->target;

    if (json_array_size(target->paths) != 1 || is_command(job, "sync"))
        return target->point;
    return target_local_path(target, target_path(target));
}

/* Warming what cannot stay would look like a success until the first outage. */
static bool warmed_data_stays(const struct job *job)
{
    g_autoptr(json_t) status = target_report(job->target, "status", NULL);
    double limit = number_at(status, "cache.limit");

    if (g_str_equal(raw_text_at(status, "cache.mode"), "none"))
        return complain("%s: a mount with cache=none keeps no data", subject_of(job));
    if (status && number_at(job->progress, "bytes") > limit)
        return complain("%s: only a part stays, since cache_size is %s", subject_of(job),
                        size_text(limit));
    return true;
}

static json_t *outcome(const struct job *job, const char *error, const json_t *status)
{
    return json_pack("{ss sI sI sI sf sO ss? sO*}", "mount_point",
                     scratch(g_utf8_make_valid(job->target->point, -1)), "files",
                     (json_int_t)count_at(job->progress, "files"), "bytes",
                     (json_int_t)count_at(job->progress, "bytes"), "failures",
                     (json_int_t)count_at(job->progress, "failures"), "seconds",
                     progress_seconds(&job->line), "failed", job->failures, "error", error,
                     "problems", json_object_get(status, "problems"));
}

static void start(const struct invocation *invocation, struct target *target)
{
    g_autoptr(json_t) request =
        json_pack("{ss sb sO ss*}", "command", invocation->command, "metadata",
                  invocation->metadata, "paths", target->paths, "side", invocation->side);

    target_send(target, request);
}

static bool follow(const struct invocation *invocation, struct target *target, json_t *outcomes)
{
    struct job job = {invocation, target, progress_start(!invocation->quiet), NULL, json_array()};
    struct control_listener listener = {on_progress, on_failure, .context = &job};
    g_autoptr(json_t) status = NULL; /* after a sync */
    int error = target_await(target, &listener, &status);
    bool is_clean = !error && !json_array_size(job.failures) && !count_at(job.progress, "failures");
    const char *reason = error ? job_error_text(&job, error) : NULL;

    progress_hide(&job.line);
    if (json_array_size(job.failures) > COMPLAINTS_MAX)
        complain("and %s more, which --json lists",
                 count_text(json_array_size(job.failures) - COMPLAINTS_MAX));
    if (!error && is_command(&job, "warm") && !invocation->metadata)
        is_clean &= warmed_data_stays(&job);
    if (error)
        complain("%s: %s", subject_of(&job), reason);
    else if (!invocation->json && !invocation->quiet)
        print_summary(&job, is_clean);
    if (status && !invocation->json && !invocation->quiet)
        status_print_conflicts(status);
    json_array_append_new(outcomes, outcome(&job, reason, status));
    json_decref(job.progress);
    json_decref(job.failures);
    return is_clean;
}

bool run_job(struct invocation *invocation)
{
    const GPtrArray *targets = invocation->targets.list;
    g_autoptr(json_t) outcomes = json_array();
    /* A daemon that ends after its last upload cannot wait for its turn to be asked. */
    bool all_at_once = g_str_equal(invocation->command, "sync");
    bool is_clean = true;

    for (unsigned i = 0; all_at_once && i < targets->len; i++)
        start(invocation, targets->pdata[i]);
    for (unsigned i = 0; i < targets->len; i++) {
        if (!all_at_once)
            start(invocation, targets->pdata[i]);
        is_clean &= follow(invocation, targets->pdata[i], outcomes);
    }
    if (invocation->json)
        print_json(outcomes, false);
    return is_clean;
}
