#include "background.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arguments.h"

/* Copies messages until a NUL, which the exit code follows. Workers may keep the pipe open. */
static int await_outcome(int pipe_end, pid_t daemon)
{
    FILE *messages = fdopen(pipe_end, "r");
    int byte;

    while ((byte = getc(messages)) > 0)
        fputc(byte, stderr);
    int code = byte == EOF ? EOF : getc(messages);
    if (code != EXIT_SUCCESS)
        waitpid(daemon, NULL, 0);
    fclose(messages);
    if (code == EOF)
        log_error("the daemon died while it was starting");
    return code == EOF ? EXIT_SYSTEM : code;
}

static void silence(int fd)
{
    int null = open("/dev/null", O_RDWR);

    if (null != fd) {
        dup2(null, fd);
        close(null);
    }
}

int background_start(void)
{
    int ends[2];
    pid_t daemon = pipe(ends) == 0 ? fork() : -1;

    if (daemon < 0) {
        log_error("cannot start the daemon: %s", g_strerror(errno));
        return EXIT_SYSTEM;
    }
    if (daemon > 0) {
        close(ends[1]);
        return await_outcome(ends[0], daemon);
    }
    dup2(ends[1], STDERR_FILENO);
    silence(STDIN_FILENO);
    silence(STDOUT_FILENO);
    /* Whatever else the caller left open, such as a lock or a pipe, is not ours to keep. */
    closefrom(STDERR_FILENO + 1);
    log_to_system(true);
    return GO_ON;
}

bool background_report(int code)
{
    const char outcome[] = {'\0', (char)code};

    setsid();

    bool heard = write(STDERR_FILENO, outcome, sizeof(outcome)) == sizeof(outcome);

    silence(STDERR_FILENO);
    return heard;
}

void background_detach(void)
{
    setsid();
    silence(STDERR_FILENO);
}
