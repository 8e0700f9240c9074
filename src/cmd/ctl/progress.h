/* The line that shows how long work is getting on. It appears only if stderr is a terminal. */
#pragma once

#include "cifscache/clock.h"
#include "figures.h"

struct progress_line {
    bool is_wanted;
    bool is_shown;
    usec_t started;
    usec_t sampled;
    double sampled_bytes;
    double rate; /* bytes a second, smoothed over rated_seconds */
    double rated_seconds;
};

struct progress_line progress_start(bool is_wanted);
void progress_show(struct progress_line *line, const json_t *progress);

/* Makes room for other output. */
void progress_hide(struct progress_line *line);

double progress_seconds(const struct progress_line *line);
