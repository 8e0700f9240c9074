#include "cifscache/log.h"

#include <stdio.h>
#include <syslog.h>

#include "cifscache/clock.h"

static enum log_level threshold = LEVEL_INFO;
static bool to_system;

void log_set_level(enum log_level level)
{
    threshold = level;
}

void log_to_system(bool to_stderr_too)
{
    openlog("cifscache", LOG_PID | (to_stderr_too ? LOG_PERROR : 0), LOG_DAEMON);
    to_system = true;
}

char *text_printable(const char *text)
{
    GString *printable = g_string_new(NULL);

    while (*text) {
        gunichar character = g_utf8_get_char_validated(text, -1);

        if (g_unichar_validate(character) && !g_unichar_iscntrl(character)) {
            g_string_append_unichar(printable, character);
            text = g_utf8_next_char(text);
        } else {
            g_string_append_printf(printable, "\\x%02x", (unsigned char)*text++);
        }
    }
    return g_string_free(printable, FALSE);
}

void log_message(enum log_level level, const char *format, ...)
{
    static const int priorities[] = {LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG};
    va_list arguments;

    if (level > threshold)
        return;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *line = text_printable(message);
    if (to_system)
        syslog(priorities[level], "%s", line);
    else
        fprintf(stderr, "cifscache: %s%s\n", level == LEVEL_WARNING ? "warning: " : "", line);
}

bool log_is_due(_Atomic int64_t *last)
{
    usec_t now = clock_now();
    usec_t then = atomic_load(last);

    return (!then || now - then >= 60 * SECOND) && atomic_compare_exchange_strong(last, &then, now);
}
