/* The option table as --help shows it. */
#include <string.h>

#include "option_table.h"

#define HELP_COLUMN 29
#define HELP_WIDTH 79

static void print_row(FILE *out, const struct option_row *row)
{
    g_auto(GStrv) names = g_strsplit(row->names, " ", -1);
    g_autofree char *list = g_strjoinv(row->value ? "=, " : ", ", names);
    int column =
        fprintf(out, "  %s%s%s", list, row->value ? "=" : "", row->value ? row->value : "");

    if (column >= HELP_COLUMN) {
        fputc('\n', out);
        column = 0;
    }
    fprintf(out, "%*s%s\n", HELP_COLUMN - column, "", row->help);
}

static void print_names(FILE *out, enum option_kind kind, const char *title)
{
    int column = HELP_WIDTH;

    fprintf(out, "\n%s:", title);
    for (const struct option_row *row = option_table; row->names || row->help; row++) {
        g_auto(GStrv) names = g_strsplit(row->kind == kind ? row->names : "", " ", -1);

        for (char **name = names; *name; name++) {
            if (column + 1 + strlen(*name) > HELP_WIDTH)
                column = fprintf(out, "\n ") - 1;
            column += fprintf(out, " %s", *name);
        }
    }
    fputc('\n', out);
}

void options_print_help(FILE *out)
{
    for (const struct option_row *row = option_table; row->names || row->help; row++) {
        if (row->kind == OPTION_HEADING)
            fprintf(out, "\n%s:\n", row->help);
        else if (row->kind == OPTION_ACTIVE)
            print_row(out, row);
    }
    print_names(out, OPTION_HARMLESS, "Accepted without effect, like user and x-*");
    print_names(out, OPTION_IGNORED, "Ignored with a warning");
    print_names(out, OPTION_REFUSED, "Refused");
}
