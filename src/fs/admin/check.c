/* Runs the trials of `cifscachectl check`, and makes and removes their folder. */
#include "check.h"

#include "core/job.h"

#define SCRATCH_PREFIX "cifscache-check-"

static const struct {
    const char *name; /* a part of the JSON report */
    trial_action *action;
    bool writes;
} trials[] = {
    {"create", try_creating, true},
    {"data", try_data, true},
    {"listing", try_listing, false},
    {"case", try_case, false},
    {"ids", try_ids, false},
    {"versions", try_versions, true},
    {"times", try_times, true},
    {"complete_listings", try_complete_listings, false},
    {"current_listings", try_current_listings, true},
    {"names", try_names, true},
    {"rename", try_renaming, true},
    {"flush", try_flush, true},
    {"server_copy", try_copy, true},
    {"zeroing", try_zeroing, true},
    {"locks", try_locks, true},
    {"remove", try_removing, true},
    {"watch", try_watch, false},
    {"compounds", try_compounds, false},
    {"leases", try_leases, false},
};

int trial_conclude(struct trial *trial, enum check_result result, const char *option,
                   const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    trial->finding.detail = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    trial->finding.result = result;
    trial->finding.option = option;
    return 0;
}

struct remote_request *trial_request(const struct trial *trial, enum remote_op op, const char *name)
{
    g_autofree char *path = *name ? path_join(trial->folder, name) : g_strdup(trial->folder);

    return remote_request_new(op, path);
}

int trial_send(struct trial *trial, struct remote_request **request)
{
    int error = core_send_request(trial->fs, &trial->call, request);

    if (is_unanswered(error) && !trial->outage)
        trial->outage = error == -ECONNRESET ? -EHOSTDOWN : error;
    return error;
}

int trial_stat(struct trial *trial, const char *name, struct attr *attr)
{
    g_autoptr(Request) request = trial_request(trial, REMOTE_STAT, name);
    int error = trial_send(trial, &request);

    *attr = error ? (struct attr){0} : request->attr;
    return error;
}

int trial_list(struct trial *trial, GArray **entries)
{
    g_autoptr(Request) request = trial_request(trial, REMOTE_LIST, "");
    int error = trial_send(trial, &request);

    if (!error)
        *entries = g_steal_pointer(&request->listing);
    return error;
}

int trial_find_listed(struct trial *trial, const char *name, struct attr *attr)
{
    g_autoptr(GArray) entries = NULL;
    int error = trial_list(trial, &entries);

    for (unsigned i = 0; !error && i < entries->len; i++) {
        const struct remote_entry *entry = &g_array_index(entries, struct remote_entry, i);

        if (g_str_equal(entry->name, name)) {
            *attr = entry->attr;
            return 0;
        }
    }
    return error ? error : -ENOENT;
}

void trial_pause(struct trial *trial, usec_t duration)
{
    usec_t end = clock_now() + duration;

    while (clock_now() < end && !sleep_until(trial->fs, &trial->call, trial, end))
        continue;
}

static int make_scratch(struct trial *trial)
{
    g_autofree char *name = g_strdup_printf(SCRATCH_PREFIX "%08x", g_random_int());
    g_autofree char *path = path_join(trial->folder, name);
    int error = trial->fs->config->read_only
                    ? -EROFS
                    : core_change_name(trial->fs, &trial->call, REMOTE_MKDIR, 0, path, NULL);

    if (error)
        return error == -EROFS || error == -EACCES || error == -EPERM ? 0 : error;
    g_free(trial->folder);
    trial->folder = g_steal_pointer(&path);
    trial->may_write = true;
    return 0;
}

static int remove_scratch(struct trial *trial)
{
    g_autoptr(GArray) entries = NULL;
    int error = trial_list(trial, &entries);

    for (unsigned i = 0; !error && i < entries->len; i++) {
        g_autofree char *path =
            path_join(trial->folder, g_array_index(entries, struct remote_entry, i).name);

        core_change_name(trial->fs, &trial->call, REMOTE_UNLINK, 0, path, NULL);
    }
    return core_change_name(trial->fs, &trial->call, REMOTE_RMDIR, 0, trial->folder, NULL);
}

static void clear_finding(void *finding)
{
    g_free(((struct fs_finding *)finding)->detail);
}

static int run_trials(struct trial *trial, struct fs_job *job, GArray *findings)
{
    job->progress = (struct fs_progress){.total_files = G_N_ELEMENTS(trials), .counted = true};
    for (size_t i = 0; i < G_N_ELEMENTS(trials); i++, job->progress.files++) {
        int error = job_report(trial->fs, job);

        if (error)
            return error;
        trial->finding = (struct fs_finding){.name = trials[i].name};
        if (trials[i].writes && !trial->may_write)
            trial_conclude(trial, CHECK_SKIPPED, NULL, "it needs the right to write");
        else if ((error = trials[i].action(trial)))
            trial_conclude(trial, CHECK_UNSAFE, NULL, "a request failed: %s", g_strerror(-error));
        g_array_append_val(findings, trial->finding);
        if (trial->outage)
            return trial->outage;
    }
    return 0;
}

int fs_check(struct fs *fs, struct fs_job *job, const char *path, GArray **findings)
{
    struct trial trial = {.fs = fs};
    struct node *found;

    fs_call_init(&trial.call, 0);
    LOCKED(fs);
    int error = path_verify(fs, &trial.call, path, &found);
    if (error || !found->directory)
        return error ? admin_error(error) : -ENOTDIR;

    g_autoptr(Node) node = node_ref(found);
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct fs_finding));
    g_array_set_clear_func(all, clear_finding);
    trial.folder = server_path(fs, node);
    trial.changes_seen = fs->counters.changes_seen;
    error = make_scratch(&trial);
    if (!error)
        error = run_trials(&trial, job, all);
    if (trial.may_write) {
        int left = remove_scratch(&trial);

        if (left)
            job_fail(fs, job, trial.folder, left);
        if (!node->gone)
            name_doubt(fs, node, path_name(trial.folder));
        kernel_await_invalidations(fs);
    }
    g_free(trial.folder);
    if (!error)
        *findings = g_steal_pointer(&all);
    return admin_error(error);
}
