/*
 * Messages for the user, on stderr or in the system's journal. Control characters and invalid
 * UTF-8 are escaped, so names may be logged as they are. Any thread may call these.
 */
#pragma once

#include <glib.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum log_level {
    LEVEL_ERROR,
    LEVEL_WARNING,
    LEVEL_INFO,
    LEVEL_DEBUG,
};

/* Call both before starting threads. */
void log_set_level(enum log_level level);
void log_to_system(bool to_stderr_too);

void log_message(enum log_level level, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* True at most once a minute for each `last`. */
bool log_is_due(_Atomic int64_t *last);

/* A copy of `text` that is safe to show on a terminal. */
char *text_printable(const char *text);

#define log_error(...) log_message(LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_message(LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_message(LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_message(LEVEL_DEBUG, __VA_ARGS__)

/* A warning about a fault that can repeat at any rate. */
#define log_seldom(...)                                                                            \
    do {                                                                                           \
        static _Atomic int64_t last_logged;                                                        \
        if (log_is_due(&last_logged))                                                              \
            log_warning(__VA_ARGS__);                                                              \
    } while (0)
