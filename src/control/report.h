/* The state of a mount, as people and programs read it. Released keys and names stay. */
#pragma once

#include <jansson.h>

#include "cifscache/control.h"
#include "cifscache/fs_admin.h"

/* What the reports are about. */
struct subject {
    const struct config *config;
    struct fs *fs;
    struct control_setup setup;
    usec_t started;
    _Atomic bool mounted;
    _Atomic bool is_leaving;
};

json_t *report_status(const struct subject *subject);
/* `findings` holds struct fs_finding. The report names no server, user or file. */
json_t *report_check(const struct subject *subject, const GArray *findings);
json_t *report_progress(const struct fs_progress *progress);

json_t *report_event(const struct fs_event *event);
/* Of an array of struct fs_problem. */
json_t *report_conflicts(const GArray *conflicts);

/* `times` is an array of int64_t. */
json_t *report_snapshots(const GArray *times);
/* `files` is an array of struct fs_file_state. */
json_t *report_files(const GArray *files);

/* {"text": the Prometheus text format, "values": {name: number}} */
json_t *report_metrics(const struct subject *subject);

/* Replaces config->metrics_file atomically. */
int report_metrics_to_file(const struct subject *subject);
