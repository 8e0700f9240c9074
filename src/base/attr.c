#include "cifscache/attr.h"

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
