#include "figures.h"

#include <inttypes.h>
#include <string.h>

const char *size_text(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;

    for (; bytes >= 999.5 && unit + 1 < G_N_ELEMENTS(units); unit++)
        bytes /= 1024;
    return format("%.*f %s", unit && bytes < 99.95, bytes, units[unit]);
}

const char *count_text(uint64_t count)
{
    GString *text = g_string_new(NULL);

    g_string_printf(text, "%" PRIu64, count);
    for (gssize comma = (gssize)text->len - 3; comma > 0; comma -= 3)
        g_string_insert_c(text, comma, ',');
    return scratch(g_string_free(text, FALSE));
}

const char *count_of(uint64_t count, const char *noun)
{
    return format("%s %s%s", count_text(count), noun, count == 1 ? "" : "s");
}

const char *duration_text(double seconds)
{
    unsigned whole = (unsigned)CLAMP(seconds, 0, G_MAXINT);

    if (seconds < 0.9995)
        return format("%.*f ms", (seconds < 0.001) + (seconds < 0.01), seconds * 1000);
    if (whole < 60)
        return format("%.*f s", whole < 10, seconds);
    if (whole < 3600)
        return format("%u min %u s", whole / 60, whole % 60);
    if (whole < 86400)
        return format("%u h %u min", whole / 3600, whole / 60 % 60);
    return format("%u d %u h", whole / 86400, whole / 3600 % 24);
}

unsigned percent_of(double part, double whole)
{
    if (part >= whole)
        return 100;
    return part <= 0 ? 0 : (unsigned)CLAMP(part * 100 / whole + 0.5, 1, 99);
}

static const char *repeated(const char *cell, unsigned count)
{
    GString *text = g_string_new(NULL);

    while (count--)
        g_string_append(text, cell);
    return scratch(g_string_free(text, FALSE));
}

const char *meter(FILE *stream, double fraction, unsigned cells, enum style style)
{
    unsigned full = (unsigned)(CLAMP(fraction, 0, 1) * cells + 0.5);

    return format("%s%s", styled_for(stream, style, repeated(symbol("█", "#"), full)),
                  styled_for(stream, DIM, repeated(symbol("·", "."), cells - full)));
}

const json_t *member_at(const json_t *report, const char *key)
{
    const char *dot = strchr(key, '.');
    g_autofree char *section = dot ? g_strndup(key, dot - key) : NULL;

    return dot ? json_object_get(json_object_get(report, section), dot + 1)
               : json_object_get(report, key);
}

double number_at(const json_t *report, const char *key)
{
    return json_number_value(member_at(report, key));
}

uint64_t count_at(const json_t *report, const char *key)
{
    return json_integer_value(member_at(report, key));
}

bool flag_at(const json_t *report, const char *key)
{
    return json_is_true(member_at(report, key));
}

const char *raw_text_at(const json_t *report, const char *key)
{
    const char *text = json_string_value(member_at(report, key));

    return text ? text : "";
}

const char *text_at(const json_t *report, const char *key)
{
    return shown(raw_text_at(report, key));
}

void print_json(const json_t *report, bool on_one_line)
{
    /* ASCII only: a name could hold the control characters above 0x7f. */
    json_dumpf(report, stdout,
               JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12) | JSON_INDENT(on_one_line ? 0 : 2));
    putchar('\n');
}

const char *date_text(double seconds)
{
    g_autoptr(GDateTime) date = g_date_time_new_from_unix_local((int64_t)seconds);

    return date ? scratch(g_date_time_format(date, "%F %T")) : "?";
}
