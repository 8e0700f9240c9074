/* cifscache-mount: one mount, from the command line to the last upload. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "arguments.h"
#include "background.h"
#include "cifscache/control.h"
#include "cifscache/mount.h"
#include "service.h"

/* Blocks the signals to end, for every later thread too, and returns a descriptor for them. */
static int prepare_process(void)
{
    struct rlimit files;
    sigset_t ending;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* under `ulimit -f`, only the write is to fail */
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &ending, NULL);
    /* The caller's folder could not be unmounted while we stayed in it. */
    return chdir("/") == 0 ? signalfd(-1, &ending, SFD_CLOEXEC) : -1;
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

static int give_up(const struct config *config, const char *cause, int code)
{
    log_error("cannot mount %s: %s", config->source, cause);
    service_failed(cause);
    if (!config->foreground)
        background_report(code);
    return code;
}

static void serve(struct mount *mount, struct control *control, int signals)
{
    struct service *service = service_ready(mount_fs(mount));
    struct pollfd ends[] = {{signals, POLLIN, 0}, {mount_ended_fd(mount), POLLIN, 0}};

    TEMP_FAILURE_RETRY(poll(ends, G_N_ELEMENTS(ends), -1));
    control_unmounted(control);
    service_stopping(service);
    mount_stop(mount);
    service_free(service);
}

static int run(const struct config *config)
{
    g_autofree char *cause = NULL;
    struct mount *mount;
    struct control *control = NULL;
    int signals = prepare_process();

    if (signals < 0)
        return give_up(config, g_strerror(errno), EXIT_SYSTEM);

    int error = mount_start(config, &mount, &cause);
    if (error) {
        g_autofree char *message =
            g_strconcat(cause, error == -EKEYREJECTED ? login_hint(config) : "", NULL);

        return give_up(config, message, failure_code(config, error));
    }
    error = control_start(config, mount_fs(mount), mount_device(mount), &control);
    if (!error && (config->foreground || background_report(EXIT_SUCCESS)))
        serve(mount, control, signals);
    else
        mount_stop(mount);
    control_stop(control);
    mount_free(mount);
    if (!error)
        return EXIT_SUCCESS;
    cause = g_strconcat("no control socket: ", g_strerror(-error), NULL);
    return give_up(config, cause, EXIT_SYSTEM);
}

int main(int argc, char **argv)
{
    struct config *config = config_new();
    int code = arguments_read(argc, argv, config);

    if (code == GO_ON && config->foreground)
        service_choose_log();
    else if (code == GO_ON)
        code = background_start();
    if (code == GO_ON)
        code = run(config);
    config_free(config);
    return code;
}
