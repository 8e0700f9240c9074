/* cifscache-mount: one mount, from the command line to the last upload. */
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "arguments.h"
#include "background.h"
#include "daemon.h"
#include "service.h"

/* Every daemon inherits all this. The signals to end are blocked, and read where they are due. */
static bool prepare_process(void)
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
    sigprocmask(SIG_SETMASK, &ending, NULL);
    /* The caller's folder could not be unmounted while we stayed in it. */
    return chdir("/") == 0;
}

int main(int argc, char **argv)
{
    const char *inherited = getenv(GUARDIAN_VARIABLE);

    if (inherited)
        return daemon_run_successor((int)strtol(inherited, NULL, 10));

    struct config *config = config_new();
    g_autoptr(Recipe) recipe = recipe_new();
    int code = arguments_read(argc, argv, config, recipe);
    int guardian;

    if (code == GO_ON && config->foreground)
        service_choose_log();
    else if (code == GO_ON)
        code = background_start();
    if (code == GO_ON && !prepare_process())
        code = EXIT_SYSTEM;
    if (code == GO_ON)
        code = guardian_run(config->source, config->mount_point, config->foreground, &guardian);
    if (code == GO_ON)
        code = daemon_run_first(config, recipe, guardian);
    config_free(config);
    return code;
}
