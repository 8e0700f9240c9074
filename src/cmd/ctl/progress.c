#include "progress.h"

#include <unistd.h>

#define ERASE_LINE "\r\033[K"
#define SAMPLE_TIME (200 * MILLISECOND)
#define SMOOTHING_SECONDS 3.0
#define METER_MIN 8
#define METER_MAX 30
/* The figures beside the meter vary in length; the meter should not. */
#define FIGURES_COLUMNS 64

struct progress_line progress_start(bool is_wanted)
{
    usec_t now = clock_now();

    return (struct progress_line){is_wanted && is_terminal(stderr), .started = now, .sampled = now};
}

double progress_seconds(const struct progress_line *line)
{
    return (double)(clock_now() - line->started) / SECOND;
}

static bool take_sample(struct progress_line *line, double bytes)
{
    usec_t now = clock_now();
    double seconds = (double)(now - line->sampled) / SECOND;

    if (now - line->sampled < SAMPLE_TIME)
        return false;
    /* pin counts everything, and then starts again to fetch it. */
    if (bytes < line->sampled_bytes)
        line->sampled_bytes = line->rate = line->rated_seconds = 0;

    line->rated_seconds = MIN(line->rated_seconds, SMOOTHING_SECONDS) + seconds;
    line->rate += (bytes - line->sampled_bytes - line->rate * seconds) / line->rated_seconds;
    line->sampled = now;
    line->sampled_bytes = bytes;
    return true;
}

static const char *figures(const struct progress_line *line, const json_t *progress)
{
    double bytes = number_at(progress, "bytes");
    double total = number_at(progress, "total_bytes");
    bool counted = flag_at(progress, "counted");
    const char *files = format("%s/%s%s files", count_text(count_at(progress, "files")),
                               count_text(count_at(progress, "total_files")), counted ? "" : "+");
    const char *outlook = counted ? "" : "counting";

    if (total <= 0)
        return format("%s  %s", files, outlook);
    if (counted && line->rate >= 1 && bytes < total)
        outlook = format("%s left", duration_text(MAX((total - bytes) / line->rate, 1)));
    return format("%s  %s  %s/s  %s", files, size_text(bytes), size_text(line->rate), outlook);
}

void progress_show(struct progress_line *line, const json_t *progress)
{
    if (!line->is_wanted || !take_sample(line, number_at(progress, "bytes")))
        return;

    bool by_bytes = number_at(progress, "total_bytes") > 0;
    double done = number_at(progress, by_bytes ? "bytes" : "files");
    double total = MAX(number_at(progress, by_bytes ? "total_bytes" : "total_files"), 1);
    int columns = (int)screen_columns(stderr) - 1;
    int cells = CLAMP(columns - FIGURES_COLUMNS, METER_MIN, METER_MAX);

    if (!line->is_shown)
        screen_restore_on_signal(STDERR_FILENO, "\n");
    line->is_shown = true;
    fprintf(stderr, "\r%s %3u%%  %.*s\033[K", meter(stderr, done / total, cells, CYAN),
            percent_of(done, total), columns - cells - 7, figures(line, progress));
}

void progress_hide(struct progress_line *line)
{
    if (!line->is_shown)
        return;
    screen_restore_on_signal(STDERR_FILENO, ERASE_LINE);
    screen_restore();
    line->is_shown = false;
}
