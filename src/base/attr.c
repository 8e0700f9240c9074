#include "cifscache/attr.h"

#include <glib.h>

#define SNAPSHOT_NAME_FORMAT "@GMT-%Y.%m.%d-%H.%M.%S"

bool attr_same_file(const struct attr *a, const struct attr *b)
{
    return !((a->flags ^ b->flags) & (ATTR_DIRECTORY | ATTR_SYMLINK)) &&
           (!a->id || !b->id || a->id == b->id);
}

bool attr_same_version(const struct attr *a, const struct attr *b)
{
    return attr_same_file(a, b) && a->mtime == b->mtime && a->size == b->size;
}

int64_t ticks_from_timespec(struct timespec time)
{
    const int64_t most = INT64_MAX / TICKS_PER_SECOND - 1;
    int64_t seconds = time.tv_sec;

    if (seconds > most || seconds < -most)
        seconds = seconds > 0 ? most : -most;
    return seconds * TICKS_PER_SECOND + time.tv_nsec / 100;
}

struct timespec ticks_to_timespec(int64_t ticks)
{
    struct timespec time = {ticks / TICKS_PER_SECOND, ticks % TICKS_PER_SECOND * 100};

    if (time.tv_nsec < 0) {
        time.tv_sec--;
        time.tv_nsec += TICKS_PER_SECOND * 100;
    }
    return time;
}

char *snapshot_name(int64_t time)
{
    time_t seconds = ticks_to_timespec(time).tv_sec;
    struct tm date = {0};
    char name[48] = "";

    gmtime_r(&seconds, &date);
    strftime(name, sizeof(name), SNAPSHOT_NAME_FORMAT, &date);
    return g_strdup(name);
}

bool snapshot_parse_name(const char *name, int64_t *time)
{
    struct tm date = {0};

    if (!strptime(name, SNAPSHOT_NAME_FORMAT, &date))
        return false;

    int64_t parsed = ticks_from_timespec((struct timespec){.tv_sec = timegm(&date)});
    g_autofree char *spelled = snapshot_name(parsed);
    if (parsed <= 0 || !g_str_equal(name, spelled))
        return false;
    *time = parsed;
    return true;
}
