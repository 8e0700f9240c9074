#include "cifscache/clock.h"

#include <time.h>

#include "cifscache/attr.h"

static usec_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

usec_t clock_now(void)
{
    return read_clock(CLOCK_BOOTTIME) + 1;
}

int64_t clock_date(void)
{
    return read_clock(CLOCK_REALTIME) * (TICKS_PER_SECOND / SECOND);
}

int64_t clock_date_at(usec_t time)
{
    return clock_date() - (clock_now() - time) * (TICKS_PER_SECOND / SECOND);
}

void clock_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, usec_t deadline)
{
    if (deadline == NEVER) {
        pthread_cond_wait(condition, mutex);
        return;
    }
    /* A condition cannot wait on the boot clock. */
    usec_t until = read_clock(CLOCK_MONOTONIC) + (deadline - clock_now());
    struct timespec time = {until / SECOND, until % SECOND * 1000};

    pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &time);
}
