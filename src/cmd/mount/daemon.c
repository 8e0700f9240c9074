#include "daemon.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "arguments.h"
#include "background.h"
#include "janitor.h"
#include "service.h"

void daemon_begin(struct daemon *daemon, int guardian)
{
    *daemon = (struct daemon){.guardian = guardian, .listener = -1, .successor = -1};
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (poll(&(struct pollfd){.fd = guardian}, 1, 0) > 0)
        _exit(EXIT_SYSTEM);
    daemon->janitor = janitor_start();
    daemon->successor_ready = eventfd(0, EFD_CLOEXEC);
}

int daemon_announce(struct daemon *daemon)
{
    struct fs *fs = mount_fs(daemon->mount);
    struct mount_device device = mount_device(daemon->mount);
    const int estate[ESTATE_COUNT] = {
        [ESTATE_DEVICE] = device.fd,
        [ESTATE_LISTENER] = daemon->listener,
        [ESTATE_LEDGER] = ledger_fd(fs_ledger(fs)),
        [ESTATE_RECIPE] = recipe_save(daemon->recipe, daemon->config, fs_journal_folder(fs)),
        [ESTATE_REQUESTS] = device.requests_fd,
    };

    if (estate[ESTATE_LEDGER] < 0 || estate[ESTATE_RECIPE] < 0 || daemon->successor_ready < 0)
        return -EMFILE;
    janitor_watch(daemon->janitor, device.number);
    if (!daemon->config->foreground)
        background_detach();

    int error =
        note_send(daemon->guardian, (struct note){.kind = NOTE_SERVING, .device = device.number},
                  estate, ESTATE_COUNT);
    close(estate[ESTATE_RECIPE]);
    return error;
}

/* Returns whether it is a successor that ends the wait. */
static bool await_end(const struct daemon *daemon)
{
    sigset_t ending;

    sigprocmask(SIG_BLOCK, NULL, &ending);
    sigdelset(&ending, SIGCHLD);

    struct pollfd ends[] = {
        {signalfd(-1, &ending, SFD_CLOEXEC), POLLIN, 0},
        {mount_ended_fd(daemon->mount), POLLIN, 0},
        {daemon->successor_ready, POLLIN, 0},
    };
    TEMP_FAILURE_RETRY(poll(ends, G_N_ELEMENTS(ends), -1));
    close(ends[0].fd);
    return !ends[0].revents && !ends[1].revents;
}

static void stop(const struct daemon *daemon)
{
    note_send(daemon->guardian, (struct note){.kind = NOTE_STOPPING}, NULL, 0);
    mount_stop(daemon->mount);
}

int daemon_serve(struct daemon *daemon)
{
    const struct control_setup setup = {
        daemon->config,
        mount_fs(daemon->mount),
        daemon->listener,
        daemon->succession.restarts,
        daemon->succession.crashes,
        daemon_call_successor,
        daemon,
    };
    struct control *control;
    int error = control_start(&setup, &control);

    if (error) {
        log_error("no control socket: %s", g_strerror(-error));
        _exit(EXIT_SYSTEM);
    }

    struct service *service = service_ready(daemon->guardian, setup.fs);
    if (await_end(daemon)) {
        control_leave(control);
        service_free(service);
        daemon_hand_over(daemon);
    }
    control_unmounted(control);
    service_stopping(service);
    stop(daemon);
    service_free(service);
    control_stop(control);
    close(daemon->listener);
    mount_free(daemon->mount);
    return EXIT_SUCCESS;
}

/* Quotes and spaces belong to a password, which surprises those who meant them as syntax. */
static const char *login_hint(const struct config *config)
{
    const char *password = config->login.password;

    if (!*password)
        return "";

    char last = password[strlen(password) - 1];
    if (strchr("\"'", last) && *password == last)
        return " (quotes around a password count as part of it)";
    if (g_ascii_isspace(*password) || g_ascii_isspace(last))
        return " (spaces around a password count as part of it)";
    return "";
}

static int failure_code(const struct config *config, int error)
{
    if (error == -ENOMEM || error == -EMFILE || error == -ENFILE)
        return EXIT_SYSTEM;
    if (error == -EKEYREJECTED && config->foreground && getenv("NOTIFY_SOCKET"))
        return EXIT_LOGIN_REFUSED;
    return EXIT_MOUNT_FAILED;
}

int daemon_run_first(const struct config *config, struct recipe *recipe, int guardian)
{
    g_autofree char *cause = NULL;
    struct daemon daemon;

    daemon_begin(&daemon, guardian);
    daemon.config = config;
    daemon.recipe = recipe;

    int error = mount_start(config, &daemon.mount, &cause);
    if (!error) {
        daemon.listener = control_listen(config->mount_point, mount_device(daemon.mount).number);
        if (!(error = MIN(daemon.listener, 0) ?: daemon_announce(&daemon)))
            return daemon_serve(&daemon);
        cause = g_strconcat("no control socket: ", g_strerror(-error), NULL);
        stop(&daemon);
        mount_free(daemon.mount);
    }

    g_autofree char *message =
        g_strconcat(cause, error == -EKEYREJECTED ? login_hint(config) : "", NULL);
    log_error("cannot mount %s: %s", config->source, message);
    service_failed(guardian, message);
    return daemon.mount ? EXIT_SYSTEM : failure_code(config, error);
}
