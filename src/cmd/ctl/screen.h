/*
 * Text for people. Colour is used only on a terminal, and symbols beyond ASCII only in a UTF-8
 * locale. Whatever comes from a daemon or a server passes through shown() or text_at().
 *
 * Functions that return `const char *` lend a string that lasts until scratch_clear().
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum style {
    PLAIN,
    BOLD,
    DIM,
    GREEN,
    YELLOW,
    RED,
    CYAN,
};

void screen_init(void);

/* Takes over an allocated string. */
const char *scratch(char *text);
const char *format(const char *pattern, ...) G_GNUC_PRINTF(1, 2);
void scratch_clear(void);

/* For stdout. */
const char *styled(enum style style, const char *text);
const char *styled_for(FILE *stream, enum style style, const char *text);
const char *symbol(const char *unicode, const char *ascii);
#define SEPARATOR styled(DIM, symbol(" · ", ", "))

bool is_terminal(FILE *stream);
/* Of a terminal; otherwise more than any text needs. */
unsigned screen_columns(FILE *stream);
unsigned screen_rows(FILE *stream);

/* Before we die of a signal, this is written to `fd` and the terminal gets its settings back. */
void screen_restore_on_signal(int fd, const char *sequence);
void screen_restore(void);

const char *shown(const char *name);
/* Cuts the middle out of plain text that is wider than `columns`. */
const char *shortened(const char *text, unsigned columns);
unsigned text_columns(const char *text);

/* Of one kind; more would push the first off the screen. */
#define COMPLAINTS_MAX 20

/* A line on stderr. Returns false, so that a failing function can return it. */
bool complain(const char *pattern, ...) G_GNUC_PRINTF(1, 2);
