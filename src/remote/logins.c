/*
 * When a login may start.
 *
 * After any broken connection, one login must succeed before a second starts. Failed logins are
 * repeated with a growing delay. A refused one is not repeated soon, since that would lock the
 * account. This file only decides: it neither starts nor ends a worker.
 */
#include "pool.h"

#define BACKOFF_FIRST (50 * MILLISECOND)
#define BACKOFF_ONLINE_MAX SECOND
#define BACKOFF_OFFLINE_MAX (5 * SECOND)
/* When an outage begins, at most this many earlier failures count towards the backoff. */
#define QUICK_RETRIES 3
#define IDLE_SPREAD (2 * SECOND)
#define FAILURES_FORGOTTEN_AFTER (3 * SECOND)
#define LOGIN_OVERTAKEN_AFTER (4 * SECOND)
/* The password may have changed since an older login, so only a few try it at once. */
#define PROOF_LASTS (2 * SECOND)
#define LOGINS_ON_OLD_PROOF 2
#define TICKET_RETRY (30 * SECOND)
#define SOURCE_CHECK_EVERY (500 * MILLISECOND)
/* A server that says that it is full is not asked for a further session sooner. */
#define CROWDED_RETRY (60 * SECOND)

static usec_t random_below(usec_t limit)
{
    return (usec_t)(g_random_double() * (double)limit);
}

/* The jitter keeps a fleet that lost one server from coming back all at once. */
static void back_off(struct pool *pool, usec_t now)
{
    struct logins *logins = &pool->logins;
    usec_t timeout = pool->remote->config->timeout;
    usec_t longest = pool->health.state == REMOTE_ONLINE ? MIN(BACKOFF_ONLINE_MAX, timeout / 8)
                                                         : BACKOFF_OFFLINE_MAX;
    usec_t delay = MIN(BACKOFF_FIRST << MIN(logins->failures, 10), longest);

    if (logins->refused)
        return;
    logins->login_after = now + (logins->failures ? delay / 2 + random_below(delay / 2) : 0);
    logins->idle_login_after = now + random_below(MIN(IDLE_SPREAD, timeout / 4));
    logins->failures++;
    logins->failed_at = now;
}

void logins_note_break(struct pool *pool, usec_t now)
{
    struct logins *logins = &pool->logins;

    if (!logins->proven_at)
        return;
    logins->proven_at = 0;
    logins->extra_login_after = 0;
    if (now - logins->failed_at > FAILURES_FORGOTTEN_AFTER)
        logins->failures = 0;
    back_off(pool, now);
}

void logins_note_outage(struct pool *pool, usec_t now)
{
    pool->logins.failures = MIN(pool->logins.failures, QUICK_RETRIES);
    back_off(pool, now);
}

void logins_note_success(struct pool *pool, usec_t now)
{
    struct logins *logins = &pool->logins;

    if (pool->health.state != REMOTE_ONLINE)
        logins->failures = 0;
    logins->proven_at = now;
    logins->outcome = LOGIN_OK;
    if (!logins->refused)
        logins->login_after = logins->idle_login_after = 0;
}

static void note_refusal(struct pool *pool, usec_t now)
{
    struct logins *logins = &pool->logins;
    bool has_password = pool->remote->config->security == SECURITY_NTLM;
    g_autofree char *cause = login_failure_text(pool);

    if (!pool->remote->starting && !logins->refused && pool->health.state != REMOTE_REFUSED)
        log_error("%s", cause);
    logins->refused = true;
    logins->proven_at = 0;
    logins->login_after = now + (has_password ? WIRE_PASSWORD_RETRY : TICKET_RETRY);
}

void logins_note_failure(struct pool *pool, enum wire_outcome outcome, int error, usec_t now)
{
    struct logins *logins = &pool->logins;
    struct census census = pool_census(pool);
    bool is_news = outcome != logins->outcome && pool->health.state != REMOTE_ONLINE;

    logins->outcome = outcome;
    logins->outcome_error = error;
    if (login_failure_error(outcome) == -EKEYREJECTED) {
        note_refusal(pool, now);
        return;
    }
    if (is_news && login_failure_error(outcome) != -EHOSTDOWN) {
        g_autofree char *cause = login_failure_text(pool);

        log_seldom("%s", cause);
    }
    if (outcome == LOGIN_CROWDED && census.ready)
        logins->extra_login_after = now + CROWDED_RETRY;
    if (!census.logins)
        back_off(pool, now);
}

unsigned logins_allowed(const struct pool *pool, const struct census *census, usec_t now)
{
    const struct logins *logins = &pool->logins;

    if (logins->refused || now < logins->login_after ||
        (now < logins->idle_login_after && !jobs_queued(pool)) ||
        (now < logins->extra_login_after && census->ready))
        return 0;
    if (logins->proven_at && now - logins->proven_at < PROOF_LASTS)
        return UINT_MAX;
    if (logins->proven_at)
        return LOGINS_ON_OLD_PROOF - MIN(census->logins, LOGINS_ON_OLD_PROOF);
    FOR_EACH_WORKER(worker, pool) {
        if (worker->state == WORKER_LOGGING_IN &&
            (worker->heard_at || now - worker->since < LOGIN_OVERTAKEN_AFTER))
            return 0;
    }
    return 1;
}

void logins_check_source(struct remote *remote, usec_t now)
{
    bool any_is_refused = false;

    FOR_EACH_POOL(pool, remote)
        any_is_refused |= pool->logins.refused;
    if (!any_is_refused || now - remote->source_checked_at < SOURCE_CHECK_EVERY)
        return;
    remote->source_checked_at = now;
    remote_unlock(remote);
    bool changed = identity_refresh(&remote->identity, remote->config);
    remote_lock(remote);
    FOR_EACH_POOL(pool, remote) {
        struct logins *logins = &pool->logins;

        if (logins->refused && (changed || now >= logins->login_after)) {
            logins->refused = false;
            logins->login_after = logins->idle_login_after = 0;
        }
    }
}
