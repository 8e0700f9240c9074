#include "report.h"

#include <unistd.h>

#include "cifscache/path.h"
#include "protocol.h"

static void set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)MIN(count, INT64_MAX)));
}

static void set_seconds(json_t *object, const char *key, uint64_t microseconds)
{
    json_object_set_new(object, key, json_real((double)microseconds / SECOND));
}

static void set_text(json_t *object, const char *key, const char *text)
{
    json_object_set_new(object, key, json_text(text));
}

static void set_flag(json_t *object, const char *key, bool flag)
{
    json_object_set_new(object, key, json_boolean(flag));
}

static json_t *add_object(json_t *parent, const char *key)
{
    json_t *child = json_object();

    if (key)
        json_object_set_new(parent, key, child);
    else
        json_array_append_new(parent, child);
    return child;
}

static json_t *add_array(json_t *parent, const char *key)
{
    json_t *child = json_array();

    json_object_set_new(parent, key, child);
    return child;
}

static void describe_cache(json_t *object, const struct config *config,
                           const struct cache_status *cache)
{
    static const char *const modes[] = {"loose", "strict", "none"};

    set_count(object, "used", cache->used);
    set_count(object, "limit", cache->limit);
    set_count(object, "live", cache->live);
    set_count(object, "index", cache->index_bytes);
    set_count(object, "pinnable", cache->pinnable);
    set_count(object, "evicted_bytes", cache->evicted_bytes);
    set_count(object, "damaged_blocks", cache->damaged_blocks);
    set_count(object, "disk_errors", cache->disk_errors);
    set_flag(object, "failing", cache->failing);
    set_text(object, "mode", modes[config->cache]);
    set_text(object, "io_engine", cache->io_engine);
    set_text(object, "folder", config->cache_dir);
}

static void describe_network(json_t *network, const struct remote_status *remote)
{
    set_seconds(network, "round_trip", remote->round_trip);
    set_count(network, "queued", remote->queued);
    set_count(network, "requests", remote->requests);
    set_seconds(network, "request_seconds", remote->request_time);
    set_count(network, "listings", remote->listings);
    set_count(network, "bytes_read", remote->bytes_read);
    set_count(network, "bytes_written", remote->bytes_written);
    set_count(network, "outages", remote->outages);
    set_count(network, "workers_replaced", remote->workers_replaced);
}

static void describe_counters(json_t *object, const struct fs_counters *counters)
{
    set_count(object, "reads", counters->reads);
    set_seconds(object, "read_seconds", counters->read_time);
    set_count(object, "hit_bytes", counters->hit_bytes);
    set_count(object, "miss_bytes", counters->miss_bytes);
    set_count(object, "written_bytes", counters->written_bytes);
    set_count(object, "prefetched_bytes", counters->prefetched_bytes);
    set_count(object, "changes_seen", counters->changes_seen);
    set_count(object, "conflicts", counters->conflicts);
}

static void describe_profile(json_t *object, const struct profile *profile)
{
    int64_t step = profile_time_step(profile);

    for (enum trait trait = 0; trait < TRAIT_COUNT; trait++) {
        enum knowledge knowledge = profile_get(profile, trait);

        json_object_set_new(object, trait_name(trait),
                            knowledge ? json_boolean(knowledge == KNOWN_TRUE) : json_null());
    }
    json_object_set_new(object, "time_step_ns", step ? json_integer(step * 100) : json_null());
}

static void describe_pin(json_t *object, const struct fs_pin *pin)
{
    static const char *const reasons[] = {
        [LACK_NOT_FETCHED] = "not fetched yet",
        [LACK_NO_ROOM] = "the pins have outgrown cache_size",
        [LACK_EXCLUDED] = "the mount's options keep it out of the cache",
    };

    set_text(object, "path", pin->path);
    set_flag(object, "complete", pin->is_complete);
    set_flag(object, "current", pin->is_current);
    set_count(object, "missing_count", pin->missing);
    set_count(object, "missing_bytes", pin->missing_bytes);

    json_t *missing = add_array(object, "missing");
    for (unsigned i = 0; i < pin->lacks->len; i++) {
        const struct fs_lack *lack = &g_array_index(pin->lacks, struct fs_lack, i);
        json_t *entry = add_object(missing, NULL);

        set_text(entry, "path", lack->path);
        set_text(entry, "why",
                 lack->reason == LACK_FAILED ? g_strerror(-lack->error) : reasons[lack->reason]);
    }
}

static void describe_lists(json_t *report, const struct fs_status *status)
{
    json_t *problems = add_array(report, "problems");
    json_t *busy_files = add_array(report, "busy_files");
    json_t *pins = add_array(report, "pins");
    json_t *pin_states = add_array(report, "pin_states");

    for (unsigned i = 0; status->problems && i < status->problems->len; i++) {
        const struct fs_problem *problem = &g_array_index(status->problems, struct fs_problem, i);
        bool refused = problem->kind == PROBLEM_REFUSED;
        json_t *entry = add_object(problems, NULL);

        set_text(entry, "kind", refused ? "refused" : "conflict");
        set_text(entry, "operation", problem->operation);
        set_text(entry, "path", problem->path);
        set_text(entry, "copy", problem->copy);
        set_text(entry, "error", refused ? g_strerror(ABS(problem->error)) : NULL);
    }
    for (unsigned i = 0; status->busy_files && i < status->busy_files->len; i++) {
        const struct fs_busy_file *file =
            &g_array_index(status->busy_files, struct fs_busy_file, i);
        json_t *entry = add_object(busy_files, NULL);

        set_text(entry, "path", file->path);
        set_count(entry, "bytes", file->bytes);
    }
    for (unsigned i = 0; status->pins && i < status->pins->len; i++) {
        const struct fs_pin *pin = &g_array_index(status->pins, struct fs_pin, i);

        json_array_append_new(pins, json_text(pin->path));
        describe_pin(add_object(pin_states, NULL), pin);
    }
}

json_t *report_status(const struct subject *subject)
{
    static const char *const states[] = {"online", "offline", "refused"};
    const struct config *config = subject->config;
    json_t *report = json_object();
    struct fs_status status;

    fs_status(subject->fs, &status);
    uint64_t hits = status.counters.hit_bytes;
    uint64_t delivered = hits + status.counters.miss_bytes;

    set_text(report, "mount_point", config->mount_point);
    set_text(report, "source", config->source);
    set_count(report, "pid", getpid());
    set_count(report, "restarts", subject->setup.restarts);
    set_count(report, "crashes", subject->setup.crashes);
    set_text(report, "version", CIFSCACHE_VERSION);
    set_seconds(report, "uptime", clock_now() - subject->started);
    set_flag(report, "mounted", subject->mounted);
    set_flag(report, "read_only", config->read_only);
    set_flag(report, "writeback", config->writeback);
    g_autofree char *snapshot = config->snapshot ? snapshot_name(config->snapshot) : NULL;
    set_text(report, "snapshot", snapshot);
    set_text(report, "state", states[status.remote.state]);
    set_text(report, "backend", backend_name(status.remote.backend));
    set_flag(report, "watch", status.remote.watch_live);
    set_flag(report, "watch_wanted", config->watch);
    set_count(report, "connections", status.remote.connections);
    json_object_set_new(report, "hit_ratio", json_real((double)hits / (double)MAX(delivered, 1)));
    set_count(report, "bytes_saved", hits);
    set_count(report, "pending_uploads", status.pending_changes);
    set_count(report, "pending_bytes", status.pending_bytes);
    set_count(report, "conflicts", status.open_conflicts);
    set_count(report, "refused", status.refused_changes);
    set_count(report, "inodes", status.inodes);
    describe_cache(add_object(report, "cache"), config, &status.cache);

    json_t *journal = add_object(report, "journal");
    set_count(journal, "used", status.journal.used);
    set_count(journal, "limit", status.journal.limit);
    set_text(journal, "folder", config->state_dir);

    describe_profile(add_object(report, "profile"), status.profile);
    describe_network(add_object(report, "network"), &status.remote);
    describe_counters(add_object(report, "counters"), &status.counters);
    describe_lists(report, &status);
    fs_status_clear(&status);
    return report;
}

json_t *report_check(const struct subject *subject, const GArray *findings)
{
    static const char *const results[] = {"works", "limited", "unsafe", "skipped"};
    json_t *report = json_object();
    bool is_safe = true;
    struct fs_status status;

    fs_status(subject->fs, &status);
    set_text(report, "version", CIFSCACHE_VERSION);
    set_text(report, "backend", backend_name(status.remote.backend));
    set_seconds(report, "round_trip", status.remote.round_trip);
    describe_profile(add_object(report, "profile"), status.profile);
    fs_status_clear(&status);

    json_t *checks = add_array(report, "checks");
    for (unsigned i = 0; i < findings->len; i++) {
        const struct fs_finding *finding = &g_array_index(findings, struct fs_finding, i);
        json_t *entry = add_object(checks, NULL);

        set_text(entry, "name", finding->name);
        set_text(entry, "result", results[finding->result]);
        set_text(entry, "detail", finding->detail);
        set_text(entry, "option", finding->option);
        is_safe &= finding->result != CHECK_UNSAFE;
    }
    set_flag(report, "safe", is_safe);
    return report;
}

static void set_date(json_t *object, const char *key, int64_t ticks)
{
    json_object_set_new(object, key, json_real((double)ticks / TICKS_PER_SECOND));
}

json_t *report_event(const struct fs_event *event)
{
    static const char *const kinds[] = {"online",   "offline", "login_refused", "uploaded",
                                        "conflict", "refused", "pin_incomplete"};
    json_t *report = json_object();

    set_date(report, "time", event->time);
    set_text(report, "event", kinds[event->kind]);
    set_text(report, "path", event->path);
    set_text(report, "error", event->error ? g_strerror(-event->error) : NULL);
    return report;
}

static void describe_side(json_t *conflict, const char *key, const struct attr *attr)
{
    if (attr->mtime <= 0) {
        json_object_set_new(conflict, key, json_null());
        return;
    }

    json_t *side = add_object(conflict, key);
    set_count(side, "size", attr->size);
    set_date(side, "mtime", attr->mtime);
}

json_t *report_conflicts(const GArray *conflicts)
{
    json_t *report = json_array();

    for (unsigned i = 0; i < conflicts->len; i++) {
        const struct fs_problem *conflict = &g_array_index(conflicts, struct fs_problem, i);
        json_t *entry = add_object(report, NULL);

        set_text(entry, "path", conflict->path);
        set_text(entry, "operation", conflict->operation);
        set_text(entry, "copy", conflict->copy);
        describe_side(entry, "ours", &conflict->ours);
        describe_side(entry, "theirs", &conflict->theirs);
    }
    return report;
}

json_t *report_snapshots(const GArray *times)
{
    json_t *snapshots = json_array();

    for (unsigned i = 0; i < times->len; i++) {
        int64_t time = g_array_index(times, int64_t, i);
        g_autofree char *name = snapshot_name(time);

        json_array_append_new(snapshots, json_pack("{ss sI}", "snapshot", name, "time",
                                                   (json_int_t)(time / TICKS_PER_SECOND)));
    }
    return snapshots;
}

json_t *report_progress(const struct fs_progress *progress)
{
    json_t *report = json_object();

    set_count(report, "files", progress->files);
    set_count(report, "total_files", progress->total_files);
    set_count(report, "bytes", progress->bytes);
    set_count(report, "total_bytes", progress->total_bytes);
    set_flag(report, "counted", progress->counted);
    set_count(report, "failures", progress->failures);
    return report;
}

json_t *report_files(const GArray *files)
{
    json_t *report = json_array();

    for (unsigned i = 0; i < files->len; i++) {
        const struct fs_file_state *file = &g_array_index(files, struct fs_file_state, i);
        json_t *entry = add_object(report, NULL);
        char map[FS_MAP_CELLS + 1] = "";

        /* A digit a cell: 0 only for nothing, 9 only for everything. */
        for (size_t cell = 0; cell < FS_MAP_CELLS; cell++) {
            unsigned filled = file->map[cell];

            map[cell] = (char)('0' + (filled ? 1 + filled * 8 / UINT8_MAX : 0));
        }
        set_text(entry, "name", file->name);
        set_flag(entry, "directory", file->is_directory);
        set_count(entry, "size", file->size);
        set_count(entry, "cached", file->cached_bytes);
        set_text(entry, "map", map);
        set_flag(entry, "pinned", file->pinned);
        set_flag(entry, "pending", file->pending);
    }
    return report;
}
