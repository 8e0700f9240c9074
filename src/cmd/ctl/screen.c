#include "screen.h"

#include <locale.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "cifscache/log.h"

#define PROGRAM "cifscachectl:"
#define UNLIMITED 100000

static GPtrArray *scratch_strings;

static struct {
    volatile sig_atomic_t is_needed;
    int fd;
    const char *sequence;
    bool has_settings;
    struct termios settings;
} restoration;

void screen_init(void)
{
    setlocale(LC_CTYPE, "");
    scratch_strings = g_ptr_array_new_with_free_func(g_free);
}

const char *scratch(char *text)
{
    g_ptr_array_add(scratch_strings, text);
    return text;
}

const char *format(const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    char *text = g_strdup_vprintf(pattern, arguments);
    va_end(arguments);
    return scratch(text);
}

void scratch_clear(void)
{
    g_ptr_array_set_size(scratch_strings, 0);
}

bool is_terminal(FILE *stream)
{
    return isatty(fileno(stream)) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

const char *styled_for(FILE *stream, enum style style, const char *text)
{
    static const char *const codes[] = {
        [BOLD] = "1", [DIM] = "2", [GREEN] = "32", [YELLOW] = "33", [RED] = "31", [CYAN] = "36",
    };
    const char *no_colour = g_getenv("NO_COLOR");

    if (style == PLAIN || (no_colour && *no_colour) || !is_terminal(stream))
        return text;
    return format("\033[%sm%s\033[0m", codes[style], text);
}

const char *styled(enum style style, const char *text)
{
    return styled_for(stdout, style, text);
}

const char *symbol(const char *unicode, const char *ascii)
{
    return g_get_charset(NULL) ? unicode : ascii;
}

unsigned screen_columns(FILE *stream)
{
    struct winsize size;

    if (ioctl(fileno(stream), TIOCGWINSZ, &size) < 0)
        return UNLIMITED;
    return size.ws_col ? MAX(size.ws_col, 40) : 80;
}

unsigned screen_rows(FILE *stream)
{
    struct winsize size;

    if (ioctl(fileno(stream), TIOCGWINSZ, &size) < 0)
        return UNLIMITED;
    return size.ws_row ? size.ws_row : 24;
}

/* Safe in a signal handler. */
void screen_restore(void)
{
    if (!restoration.is_needed)
        return;
    restoration.is_needed = false;
    if (restoration.has_settings)
        tcsetattr(STDIN_FILENO, TCSANOW, &restoration.settings);
    (void)!write(restoration.fd, restoration.sequence, strlen(restoration.sequence));
}

static void restore_and_die(int number)
{
    screen_restore();
    signal(number, SIG_DFL);
    raise(number);
}

void screen_restore_on_signal(int fd, const char *sequence)
{
    restoration.fd = fd;
    restoration.sequence = sequence;
    /* A job in the background that set them would be stopped. */
    restoration.has_settings =
        tcgetpgrp(STDIN_FILENO) == getpgrp() && tcgetattr(STDIN_FILENO, &restoration.settings) == 0;
    restoration.is_needed = true;
    signal(SIGINT, restore_and_die);
    signal(SIGTERM, restore_and_die);
}

const char *shown(const char *name)
{
    return scratch(text_printable(name));
}

static unsigned character_columns(const char *text)
{
    gunichar character = g_utf8_get_char(text);

    return g_unichar_iszerowidth(character) ? 0 : 1 + g_unichar_iswide(character);
}

unsigned text_columns(const char *text)
{
    unsigned columns = 0;

    for (; *text; text = g_utf8_next_char(text))
        columns += character_columns(text);
    return columns;
}

const char *shortened(const char *text, unsigned columns)
{
    const char *gap = symbol("…", "...");
    unsigned left = text_columns(text);

    if (left <= columns)
        return text;

    unsigned room = columns - MIN(columns, text_columns(gap));
    unsigned head = 0;
    const char *cut = text;
    for (; head + character_columns(cut) <= room / 3; cut = g_utf8_next_char(cut))
        head += character_columns(cut);

    const char *tail = cut;
    for (; left > room; tail = g_utf8_next_char(tail))
        left -= character_columns(tail);
    return format("%.*s%s%s", (int)(cut - text), text, gap, tail);
}

bool complain(const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    g_autofree char *text = g_strdup_vprintf(pattern, arguments);
    va_end(arguments);

    g_auto(GStrv) words = g_strsplit(shown(text), " ", -1);
    g_autoptr(GString) lines = g_string_new(styled_for(stderr, RED, PROGRAM));
    unsigned width = screen_columns(stderr);
    unsigned column = strlen(PROGRAM);

    /* A terminal would break the line within a word. */
    for (char **word = words; *word; word++) {
        unsigned needed = 1 + text_columns(*word);

        if (word != words && column + needed >= width) {
            g_string_append(lines, "\n ");
            column = 1;
        }
        g_string_append_printf(lines, " %s", *word);
        column += needed;
    }
    fflush(stdout);
    fprintf(stderr, "%s\n", lines->str);
    return false;
}
