/* Time. Every expiry and deadline uses clock_now(), which a change of the date does not move. */
#pragma once

#include <pthread.h>
#include <stdint.h>

typedef int64_t usec_t;

#define MILLISECOND INT64_C(1000)
#define SECOND INT64_C(1000000)
#define NEVER INT64_MAX

/* Always above zero. It counts suspended time, so what was fresh before a sleep is stale after. */
usec_t clock_now(void);

/* Never negative. MAX() around clock_now() can be, since it reads the clock twice. */
static inline usec_t clock_left_until(usec_t deadline)
{
    usec_t now = clock_now();

    return deadline > now ? deadline - now : 0;
}

/* The date, in the ticks of struct attr. */
int64_t clock_date(void);
/* The same for a moment of clock_now(). */
int64_t clock_date_at(usec_t time);

/* Waits for a signal or until clock_now() reaches `deadline`, which may be NEVER. */
void clock_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, usec_t deadline);
