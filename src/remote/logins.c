/*
 * When a login may start, and how many sessions the server allows.
 *
 * After any broken connection, one login must succeed before a second starts. Failed logins are
 * repeated with a growing delay. A refused one is not repeated soon, since that would lock the
 * account. This file only decides: it neither starts nor ends a worker.
 */
#include <errno.h>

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
#define SESSIONS_LEFT_FREE 3
#define LIMIT_HOLDS (300 * SECOND)
#define GUESSED_LIMIT_HOLDS (15 * SECOND)

static usec_t random_below(usec_t limit)
{
    return (usec_t)(g_random_double() * (double)limit);
}

unsigned logins_session_limit(const struct remote *remote, usec_t now)
{
    return now < remote->crowding.limit_until ? remote->crowding.limit
                                              : remote->config->connections;
}

static void note_crowding(struct remote *remote, bool certain, usec_t now)
{
    struct crowding *crowding = &remote->crowding;

    crowding->certain = certain || (crowding->certain && now < crowding->limit_until);
    crowding->limit = logins_session_limit(remote, now);
    crowding->limit_until =
        MAX(crowding->limit_until, now + (certain ? LIMIT_HOLDS : GUESSED_LIMIT_HOLDS));
    crowding->limit_pending = true;
}

void logins_resolve_limit(struct remote *remote, const struct census *census)
{
    struct crowding *crowding = &remote->crowding;

    if (!crowding->limit_pending || census->logins)
        return;
    crowding->limit_pending = false;
    if (!census->sessions) {
        crowding->limit_until = 0; /* the server went down, and was not full */
        return;
    }
    crowding->limit = census->sessions - MIN(census->sessions / 4, SESSIONS_LEFT_FREE);
    log_seldom("%s accepts no more connections, so this mount keeps to %u", remote->config->source,
               crowding->limit);
}

/* The jitter keeps a fleet that lost one server from coming back all at once. */
static void back_off(struct remote *remote, usec_t now)
{
    struct logins *logins = &remote->logins;
    usec_t timeout = remote->config->timeout;
    usec_t longest = remote->health.state == REMOTE_ONLINE ? MIN(BACKOFF_ONLINE_MAX, timeout / 8)
                                                           : BACKOFF_OFFLINE_MAX;
    usec_t delay = MIN(BACKOFF_FIRST << MIN(logins->failures, 10), longest);

    if (logins->refused)
        return;
    logins->login_after = now + (logins->failures ? delay / 2 + random_below(delay / 2) : 0);
    logins->idle_login_after = now + random_below(MIN(IDLE_SPREAD, timeout / 4));
    logins->failures++;
    logins->failed_at = now;
}

void logins_note_break(struct remote *remote, usec_t now)
{
    struct logins *logins = &remote->logins;

    /* A login that failed just before did so because of this break, not because of a full server.
     */
    if (!remote->crowding.certain)
        remote->crowding = (struct crowding){0};
    if (!logins->proven_at)
        return;
    logins->proven_at = 0;
    if (now - logins->failed_at > FAILURES_FORGOTTEN_AFTER)
        logins->failures = 0;
    back_off(remote, now);
}

void logins_note_outage(struct remote *remote, usec_t now)
{
    remote->logins.failures = MIN(remote->logins.failures, QUICK_RETRIES);
    back_off(remote, now);
}

void logins_note_success(struct remote *remote, usec_t now)
{
    struct logins *logins = &remote->logins;

    ASSERT_POOL_LOCKED(remote);
    if (remote->health.state != REMOTE_ONLINE)
        logins->failures = 0;
    logins->proven_at = now;
    logins->outcome = LOGIN_OK;
    if (!logins->refused)
        logins->login_after = logins->idle_login_after = 0;
}

static void note_refusal(struct remote *remote, usec_t now)
{
    struct logins *logins = &remote->logins;
    bool has_password = remote->config->security == SECURITY_NTLM;
    g_autofree char *cause = login_failure_text(remote);

    if (!remote->starting && !logins->refused && remote->health.state != REMOTE_REFUSED)
        log_error("%s", cause);
    logins->refused = true;
    logins->proven_at = 0;
    logins->login_after = now + (has_password ? WIRE_PASSWORD_RETRY : TICKET_RETRY);
}

void logins_note_failure(struct remote *remote, enum wire_outcome outcome, int error, usec_t now)
{
    struct logins *logins = &remote->logins;
    struct census census = pool_census(remote);
    bool has_session = census.sessions > census.logins;
    bool is_news = outcome != logins->outcome && remote->health.state != REMOTE_ONLINE;

    ASSERT_POOL_LOCKED(remote);
    logins->outcome = outcome;
    logins->outcome_error = error;
    if (login_failure_error(outcome) == -EKEYREJECTED) {
        note_refusal(remote, now);
        return;
    }
    if (is_news && login_failure_error(outcome) != -EHOSTDOWN) {
        g_autofree char *cause = login_failure_text(remote);

        log_seldom("%s", cause);
    }
    /* Some servers that are full just hang up. */
    bool hung_up = outcome == LOGIN_UNREACHABLE && error != -ETIMEDOUT && logins->proven_at;
    if (has_session && (outcome == LOGIN_CROWDED || hung_up))
        note_crowding(remote, outcome == LOGIN_CROWDED, now);
    if (!census.logins)
        back_off(remote, now);
}

unsigned logins_allowed(const struct remote *remote, const struct census *census, usec_t now)
{
    const struct logins *logins = &remote->logins;

    if (logins->refused || now < logins->login_after ||
        (now < logins->idle_login_after && !jobs_queued(remote)))
        return 0;
    if (logins->proven_at && now - logins->proven_at < PROOF_LASTS)
        return remote->config->connections;
    if (logins->proven_at)
        return LOGINS_ON_OLD_PROOF - MIN(census->logins, LOGINS_ON_OLD_PROOF);

    FOR_EACH_WORKER(worker, remote) {
        if (worker->state == WORKER_LOGGING_IN &&
            (worker->heard_at || now - worker->since < LOGIN_OVERTAKEN_AFTER))
            return 0;
    }
    return 1;
}

void logins_check_source(struct remote *remote, usec_t now)
{
    struct logins *logins = &remote->logins;

    ASSERT_POOL_LOCKED(remote);
    if (!logins->refused || now - logins->source_checked_at < SOURCE_CHECK_EVERY)
        return;
    logins->source_checked_at = now;
    pool_unlock(remote);
    bool changed = identity_refresh(&remote->identity, remote->config);
    pool_lock(remote);
    if (changed || now >= logins->login_after) {
        logins->refused = false;
        logins->login_after = logins->idle_login_after = 0;
    }
}
