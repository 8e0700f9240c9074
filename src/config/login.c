#include "login.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "cifscache/user_text.h"
#include "credentials.h"
#include "values.h"

/* Like mount.cifs, takes "user%password" from $USER. */
static void take_user_variable(struct options *options)
{
    struct login *login = &options->config->login;
    char *user = getenv("USER");
    char *percent = user ? strchr(user, '%') : NULL;

    if (percent) {
        if (!*login->username && !options->has_password) {
            secret_set(&login->password, percent + 1);
            options->has_password = true;
        }
        explicit_bzero(percent, strlen(percent));
    }
    if (!*login->username && !options->guest)
        login_set_user(login, user && *user ? user : g_get_user_name());
}

static void take_password_variable(struct options *options)
{
    char *password = getenv("PASSWD");

    if (!password)
        return;
    if (!options->has_password)
        secret_set(&options->config->login.password, password);
    options->has_password = true;
    explicit_bzero(password, strlen(password));
    unsetenv("PASSWD");
}

/* Returns the length with the newline. Reads no further, since a pipe may stay open after it. */
static ssize_t read_line(int fd, char *line, size_t size)
{
    size_t length = 0;
    ssize_t count;

    while ((count = TEMP_FAILURE_RETRY(read(fd, line + length, 1))) > 0) {
        if (++length == size)
            return -EMSGSIZE;
        if (line[length - 1] == '\n')
            break;
    }
    line[length] = '\0';
    return count < 0 ? -errno : (ssize_t)length;
}

/* Takes the first line, and closes `fd` unless it is a standard stream. */
static int read_password(int fd, const char *origin, struct login *login, char **cause)
{
    char line[LINE_MAX];
    g_autofree char *reason = NULL;
    ssize_t length = fd < 0 ? -errno : read_line(fd, line, sizeof(line));
    int error = (int)MIN(length, 0);

    if (fd > STDERR_FILENO)
        close(fd);
    if (!error) {
        g_autoptr(GPtrArray) lines = text_lines(line, length, &reason);

        if (lines)
            secret_set(&login->password, lines->len ? lines->pdata[0] : "");
        error = lines ? 0 : -EINVAL;
    }
    explicit_bzero(line, sizeof(line));
    if (error)
        return fail_with(error, cause, "cannot read the password from %s: %s", origin,
                         reason ? reason : g_strerror(-error));
    return 0;
}

static int ask_terminal(const char *prompt, struct login *login, char **cause)
{
    char line[LINE_MAX];
    struct termios normal;

    if (tcgetattr(STDIN_FILENO, &normal) < 0)
        return fail_with(-errno, cause, "cannot ask for the password: %s", g_strerror(errno));

    struct termios silent = normal;
    silent.c_lflag = (silent.c_lflag & ~ECHO) | ECHONL;
    tcsetattr(STDIN_FILENO, TCSANOW, &silent);
    fprintf(stderr, "%s ", prompt);
    ssize_t length = read_line(STDIN_FILENO, line, sizeof(line));
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &normal);
    if (length <= 0)
        return fail_with(-EINVAL, cause, "no password was typed");

    line[strcspn(line, "\n")] = '\0';
    secret_set(&login->password, line);
    explicit_bzero(line, sizeof(line));
    return 0;
}

static int ask_systemd(char *prompt, struct login *login)
{
    char *command[] = {"systemd-ask-password", prompt, NULL};
    char *answer = NULL;
    int status = -1;

    if (geteuid() == 0 && g_file_test("/run/systemd/system", G_FILE_TEST_IS_DIR))
        g_spawn_sync(NULL, command, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &answer, NULL, &status,
                     NULL);
    if (status == 0) {
        answer[strcspn(answer, "\n")] = '\0';
        secret_set(&login->password, answer);
    }
    secret_free(answer);
    return status == 0 ? 0 : -ENOKEY;
}

static int find_password(struct config *config, char **cause)
{
    struct login *login = &config->login;
    const char *descriptor = getenv("PASSWD_FD");
    const char *file = getenv("PASSWD_FILE");
    uint64_t fd;

    if (descriptor && !parse_number(descriptor, 10, 0, INT_MAX, &fd))
        return fail_with(-EINVAL, cause, "PASSWD_FD is not the number of a file descriptor");
    if (descriptor)
        return read_password((int)fd, "PASSWD_FD", login, cause);
    if (file)
        return read_password(open(file, O_RDONLY | O_CLOEXEC), file, login, cause);

    g_autofree char *text = g_strdup_printf("Password for %s@%s:", login->username, config->source);
    g_autofree char *prompt = text_printable(text);
    if (isatty(STDIN_FILENO))
        return ask_terminal(prompt, login, cause);
    if (ask_systemd(prompt, login) < 0)
        return fail_with(-EINVAL, cause,
                         "no password for %s, and no terminal to ask on: "
                         "give credentials=FILE, or guest",
                         login->username);
    return 0;
}

int login_complete(struct options *options, char **cause)
{
    struct config *config = options->config;

    if (options->is_inherited && config->security == SECURITY_KERBEROS)
        return 0;
    take_password_variable(options);
    take_user_variable(options);
    /* As with mount.cifs, `guest` beside a username only means that nobody is asked. */
    if (options->guest && !*config->login.username && config->security == SECURITY_NTLM)
        config->security = SECURITY_ANONYMOUS;
    if (config->security == SECURITY_NTLM)
        return options->has_password || options->guest ? 0 : find_password(config, cause);

    login_overlay(&config->login, &(struct login){"", "", ""});
    g_clear_pointer(&config->credentials_file, g_free);
    return config->security == SECURITY_KERBEROS ? kerberos_find_principal(config, cause) : 0;
}
