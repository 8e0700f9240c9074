/* The pauses of chains: for a lock, between reports, or because the server says "try again". */
#include <sys/timerfd.h>

#include "chain.h"

#define PAUSE_MIN (10 * MILLISECOND)
#define PAUSE_MAX (500 * MILLISECOND)
/* A server that stays unavailable may have moved to another address, which a new login finds. */
#define UNAVAILABLE_SHARE_OF_TIMEOUT 3

static GQueue paused; /* the first to end comes first */
static int timer;
static bool timer_has_fired;

void pauses_start(void)
{
    timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (timer < 0)
        _exit(1);
    transport_watch(timer, &timer_has_fired);
}

/* Setting the timer also clears its last expiry. */
static void set_timer(void)
{
    const struct chain *first = g_queue_peek_head(&paused);
    /* A setting of 0 would stop the timer. */
    usec_t left = first ? clock_left_until(first->paused_until) + 1 : 0;
    const struct itimerspec setting = {.it_value = {left / SECOND, left % SECOND * 1000}};

    timerfd_settime(timer, 0, &setting, NULL);
    timer_has_fired = false;
}

bool pause_is_allowed(struct chain *chain, uint32_t status)
{
    if (!chain->declined_since)
        chain->declined_since = clock_now();

    usec_t tried_for = clock_now() - chain->declined_since;
    if (status_meaning(status) == MEANS_UNAVAILABLE &&
        tried_for > setup->timeout / UNAVAILABLE_SHARE_OF_TIMEOUT)
        ipc_report_loss();
    return tried_for < setup->timeout;
}

static int compare_ends(const void *a, const void *b, void *context G_GNUC_UNUSED)
{
    return ((const struct chain *)a)->paused_until > ((const struct chain *)b)->paused_until ? 1
                                                                                             : -1;
}

void pause_begin(struct chain *chain)
{
    pause_for(chain, CLAMP((clock_now() - chain->declined_since) / 2, PAUSE_MIN, PAUSE_MAX));
}

void pause_for(struct chain *chain, usec_t duration)
{
    chain->paused_until = clock_now() + duration;
    g_queue_insert_sorted(&paused, chain, compare_ends, NULL);
    set_timer();
    /* Or the daemon would take the connection for one that hangs. */
    if (chain->call->request.id && chain->call->request.op != WIRE_WATCH)
        call_report(chain->call, WIRE_PROGRESS);
}

struct chain *pause_take_due(void)
{
    const struct chain *first = g_queue_peek_head(&paused);

    if (!timer_has_fired)
        return NULL;
    if (first && first->paused_until <= clock_now())
        return g_queue_pop_head(&paused);
    set_timer();
    return NULL;
}
