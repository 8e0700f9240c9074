/* The first login and the first answer, which decide whether the mount goes ahead. */
#include <errno.h>

#include "pool.h"

#define WATCH_WAIT (2 * SECOND)
#define WATCH_WAIT_TRIPS 30

struct first_answer {
    struct remote *remote;
    struct remote_request *request;
};

static void take_first_answer(struct remote_request *request)
{
    struct first_answer *answer = request->owner;

    pthread_mutex_lock(&answer->remote->lock);
    answer->request = request;
    pthread_mutex_unlock(&answer->remote->lock);
}

static void await_watch(struct remote *remote)
{
    usec_t deadline = clock_now() + WATCH_WAIT + WATCH_WAIT_TRIPS * remote->link.round_trip;

    for (usec_t now; (now = clock_now()) < deadline;) {
        bool awaited = watch_is_wanted(remote, now) && !remote->watch.live &&
                       remote->health.state == REMOTE_ONLINE && !remote->health.refused;

        if (!awaited && !remote->notices->len && !remote->delivering)
            break;
        clock_wait(&remote->progress, &remote->lock, deadline);
    }
}

static int judge_root(struct remote *remote, const struct remote_request *request, char **cause)
{
    const char *source = remote->config->source;
    int error = request->error;

    if (!error && !attr_is_directory(&request->attr))
        error = -ENOTDIR;
    if (error == -EHOSTDOWN || error == -EKEYREJECTED) {
        *cause = login_failure_text(remote);
        return login_failure_error(remote->health.outcome);
    }
    if (error == -ENOENT || error == -ENOTDIR)
        *cause = g_strdup_printf("no such folder: %s", source);
    else if (error)
        *cause = g_strdup_printf("cannot open %s: %s", source, g_strerror(-error));
    return error;
}

int remote_start(struct remote *remote, struct attr *root, char **cause)
{
    struct first_answer answer = {.remote = remote};

    if (spawner_init(&remote->spawner, remote->config) ||
        identity_init(&remote->identity, remote->config)) {
        *cause = g_strdup_printf("the server's name, the user name, the password and the domain "
                                 "may each have at most %d bytes, and the share's name %zu",
                                 WIRE_TEXT_MAX - 1, sizeof(remote->spawner.setup.share) - 1);
        return -ENAMETOOLONG;
    }
    if (remote->config->security == SECURITY_ANONYMOUS &&
        (remote->config->sign || remote->config->seal)) {
        *cause = g_strdup("a guest has no key to sign or encrypt with: sign and seal need a login");
        return -EPROTONOSUPPORT;
    }
    pthread_mutex_lock(&remote->lock);
    int error = pool_start(remote);
    if (error) {
        pthread_mutex_unlock(&remote->lock);
        *cause = g_strdup_printf("cannot start a thread: %s", g_strerror(-error));
        return error;
    }
    remote->starting = true;
    job_probe(remote, take_first_answer, &answer);
    while (!answer.request)
        clock_wait(&remote->progress, &remote->lock, NEVER);

    error = judge_root(remote, answer.request, cause);
    if (!error) {
        *root = answer.request->attr;
        await_watch(remote);
    }
    remote->starting = false;
    pthread_mutex_unlock(&remote->lock);
    remote_request_free(answer.request);
    return error;
}
