/* The status report under the names and in the text format of Prometheus. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol.h"
#include "report.h"

/* A name that ends in _total is a counter, any other a gauge. */
static const struct metric {
    const char *name;
    const char *section; /* of the status report, or NULL for its top */
    const char *key;
    const char *help;
} metrics[] = {
    {"mounted", NULL, "mounted", "1 until the share is unmounted."},
    {"online", NULL, "online", "1 while the server answers and accepts the login."},
    {"login_refused", NULL, "login_refused", "1 while the server refuses the login."},
    {"watch_live", NULL, "watch", "1 while the server reports changes."},
    {"uptime_seconds", NULL, "uptime", "Time since the daemon started."},
    {"restarts_total", NULL, "restarts", "Daemons that have taken the mount over."},
    {"crashes_total", NULL, "crashes", "Daemons that have died."},
    {"connections", NULL, "connections", "Connections to the server."},
    {"inodes", NULL, "inodes", "Files and folders held in memory."},
    {"reads_total", "counters", "reads", "Reads that the kernel asked for."},
    {"read_seconds_total", "counters", "read_seconds", "Time spent answering reads."},
    {"hit_bytes_total", "counters", "hit_bytes", "Bytes read from the cache."},
    {"miss_bytes_total", "counters", "miss_bytes", "Bytes read from the network."},
    {"written_bytes_total", "counters", "written_bytes", "Bytes that programs wrote."},
    {"prefetched_bytes_total", "counters", "prefetched_bytes", "Bytes fetched ahead of programs."},
    {"changes_seen_total", "counters", "changes_seen", "Changes that the server reported."},
    {"cache_used_bytes", "cache", "used", "Disk space that the cache takes."},
    {"cache_limit_bytes", "cache", "limit", "Disk space that the cache may take."},
    {"cache_live_bytes", "cache", "live", "File data in the cache."},
    {"cache_index_bytes", "cache", "index", "The size of the index."},
    {"cache_failing", "cache", "failing", "1 while the cache's disk fails."},
    {"cache_evicted_bytes_total", "cache", "evicted_bytes", "Bytes dropped to make room."},
    {"cache_damaged_blocks_total", "cache", "damaged_blocks", "Blocks that failed their checksum."},
    {"cache_disk_errors_total", "cache", "disk_errors", "Failed calls to the cache's disk."},
    {"server_round_trip_seconds", "network", "round_trip", "The round trip to the server."},
    {"server_queued_requests", "network", "queued", "Requests that wait for a connection."},
    {"server_requests_total", "network", "requests", "Requests to the server."},
    {"server_request_seconds_total", "network", "request_seconds", "Time spent on requests."},
    {"server_listings_total", "network", "listings", "Folders listed on the server."},
    {"server_read_bytes_total", "network", "bytes_read", "Bytes fetched from the server."},
    {"server_written_bytes_total", "network", "bytes_written", "Bytes sent to the server."},
    {"server_outages_total", "network", "outages", "Times that the server went away."},
    {"workers_replaced_total", "network", "workers_replaced", "Workers that died or hung."},
    {"pending_changes", NULL, "pending_uploads", "Changes that the server does not have yet."},
    {"pending_bytes", NULL, "pending_bytes", "Bytes that the server does not have yet."},
    {"refused_changes", NULL, "refused", "Changes that the server refuses."},
    {"conflicts_total", "counters", "conflicts", "Files that both sides had changed."},
    {"open_conflicts", NULL, "conflicts", "Conflicts that nobody has resolved."},
    {"journal_used_bytes", "journal", "used", "Disk space that the journal takes."},
    {"journal_limit_bytes", "journal", "limit", "Disk space that the journal may take."},
};

static char *label_value(const json_t *status, const char *key)
{
    GString *value = g_string_new(json_string_value(json_object_get(status, key)));

    g_string_replace(value, "\\", "\\\\", 0);
    g_string_replace(value, "\"", "\\\"", 0);
    g_string_replace(value, "\n", "\\n", 0);
    return g_string_free(value, FALSE);
}

json_t *report_metrics(const struct subject *subject)
{
    g_autoptr(json_t) status = report_status(subject);
    g_autofree char *point = label_value(status, "mount_point");
    g_autofree char *source = label_value(status, "source");
    g_autoptr(GString) text = g_string_new(NULL);
    const char *state = json_string_value(json_object_get(status, "state"));
    json_t *values = json_object();

    json_object_set_new(status, "online", json_boolean(g_str_equal(state, "online")));
    json_object_set_new(status, "login_refused", json_boolean(g_str_equal(state, "refused")));
    for (const struct metric *metric = metrics; metric < metrics + G_N_ELEMENTS(metrics);
         metric++) {
        const json_t *section = metric->section ? json_object_get(status, metric->section) : status;
        json_t *value = json_object_get(section, metric->key);
        json_t *number =
            json_is_number(value) ? json_incref(value) : json_integer(json_is_true(value));
        g_autofree char *name = g_strconcat("cifscache_", metric->name, NULL);
        g_autofree char *digits = json_dumps(number, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));

        g_string_append_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name, metric->help, name,
                               g_str_has_suffix(name, "_total") ? "counter" : "gauge");
        g_string_append_printf(text, "%s{mount_point=\"%s\",source=\"%s\"} %s\n", name, point,
                               source, digits);
        json_object_set_new(values, name, number);
    }
    return json_pack("{ss so}", "text", text->str, "values", values);
}

/* Not g_file_set_contents(): its fsync would wake the disk for every update. */
int report_metrics_to_file(const struct subject *subject)
{
    const char *path = subject->config->metrics_file;
    g_autoptr(json_t) report = report_metrics(subject);
    const char *text = json_string_value(json_object_get(report, "text"));
    g_autofree char *temporary = g_strconcat(path, ".XXXXXX", NULL);
    int fd = g_mkstemp_full(temporary, O_WRONLY | O_CLOEXEC, 0600);
    int error = 0;

    if (fd < 0)
        return -errno;
    if (dprintf(fd, "%s", text) < 0 || fchmod(fd, 0644) < 0 || rename(temporary, path) < 0) {
        error = -errno;
        unlink(temporary);
    }
    close(fd);
    return error;
}
