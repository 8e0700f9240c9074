/* Reads lists of options, and applies each by its row of the table. */
#include "cifscache/options.h"

#include <errno.h>
#include <string.h>

#include "cifscache/user_text.h"
#include "credentials.h"
#include "option_table.h"

#define OPTIONS_BYTES_MAX 65536

static bool has_name(const struct option_row *row, const char *name)
{
    size_t length = strlen(name);

    for (const char *word = row->names; word && *word; word += strspn(word, " ")) {
        size_t word_length = strcspn(word, " ");

        if (word_length == length && memcmp(word, name, length) == 0)
            return true;
        word += word_length;
    }
    return false;
}

static const struct option_row *find_row(const char *name)
{
    for (const struct option_row *row = option_table; row->names || row->help; row++) {
        if (has_name(row, name))
            return row;
    }
    return NULL;
}

static char *nearest_name(const char *typed)
{
    size_t best = TEXT_NEAR(typed) + 1;
    char *nearest = NULL;

    for (const struct option_row *row = option_table; row->names || row->help; row++) {
        g_auto(GStrv) names = g_strsplit(row->names ? row->names : "", " ", -1);

        for (char **name = names; *name; name++) {
            size_t distance = text_distance(typed, *name);

            if (distance < best) {
                best = distance;
                g_free(nearest);
                nearest = g_strdup(*name);
            }
        }
    }
    return nearest;
}

static bool is_secret(const char *name)
{
    static const char *const names[] = {"password", "pass", "password2", "pass2", NULL};

    return g_strv_contains(names, name);
}

static int reject_unknown(const struct option_use *use, bool follows_password)
{
    /* It is probably the rest of the password, and must not reach a log. */
    if (follows_password)
        return fail_with(-EINVAL, use->cause,
                         "an unknown option follows the password; "
                         "a password with a comma belongs in a credentials file");
    if (use->options->sloppy) {
        log_warning("ignoring the unknown option '%s'", use->name);
        return 0;
    }
    g_autofree char *nearest = nearest_name(use->name);
    if (nearest)
        return fail_with(-EINVAL, use->cause, "unknown option '%s'; did you mean '%s'?", use->name,
                         nearest);
    return fail_with(-EINVAL, use->cause, "unknown option '%s'; --help lists them", use->name);
}

static int apply_row(const struct option_use *use)
{
    const struct option_row *row = use->row;

    if (row->kind == OPTION_REFUSED)
        return fail_with(-EINVAL, use->cause, "%s is not supported: %s", use->name, row->help);
    if (row->kind == OPTION_IGNORED)
        log_warning("%s has no effect: %s", use->name, row->help);
    if (row->kind != OPTION_ACTIVE)
        return 0;
    if (row->value && !use->value)
        return fail_with(-EINVAL, use->cause, "%s needs a value: %s=%s", use->name, use->name,
                         row->value);
    if (!row->value && use->value)
        return fail_with(-EINVAL, use->cause, "%s takes no value", use->name);

    int error = row->apply(use);
    if (error && !*use->cause)
        return fail_with(error, use->cause, "%s=%s: expected %s", use->name,
                         is_secret(use->name) ? "..." : use->value, row->expected);
    return error;
}

/* One option within a list. Quotes keep commas in a value, but in a password they are letters. */
struct span {
    char *name;        /* owned; in lower case and trimmed */
    const char *value; /* NULL without '=' */
    const char *end;   /* at a comma or the NUL */
};

static struct span next_span(const char *text)
{
    size_t length = strcspn(text, "=,");
    struct span span = {
        .name = g_strstrip(g_ascii_strdown(text, (gssize)length)),
        .value = text[length] == '=' ? text + length + 1 : NULL,
    };
    const char *quote = NULL;

    if (span.value && *span.value == '"' && !is_secret(span.name))
        quote = strchr(span.value + 1, '"');
    span.end = strchrnul(quote ? quote : text, ',');
    return span;
}

static char *span_value(const struct span *span)
{
    if (!span->value)
        return NULL;

    char *value = g_strndup(span->value, span->end - span->value);
    if (is_secret(span->name))
        return value;

    /* The kernel wants the quotes around an SELinux label. */
    size_t length = strlen(g_strstrip(value));
    if (length >= 2 && value[0] == '"' && value[length - 1] == '"' &&
        !g_str_has_suffix(span->name, "context")) {
        memmove(value, value + 1, length - 2);
        value[length - 2] = '\0';
    }
    return value;
}

static bool is_for_others(const struct span *span)
{
    return g_str_has_prefix(span->name, "x-") ||
           (!span->value && (!*span->name || g_str_equal(span->name, "user")));
}

int options_parse(struct options *options, const char *text, char **cause)
{
    bool follows_password = false;
    int error = 0;

    *cause = NULL;
    if (strlen(text) > OPTIONS_BYTES_MAX)
        return fail_with(-EINVAL, cause, "the options are longer than %d bytes", OPTIONS_BYTES_MAX);
    while (*text && !error) {
        struct span span = next_span(text);
        char *value = span_value(&span);
        struct option_use use = {
            options, options->config, find_row(span.name), span.name, value, cause,
        };

        if (!is_for_others(&span))
            error = use.row ? apply_row(&use) : reject_unknown(&use, follows_password);
        if (*span.name)
            follows_password = is_secret(span.name);
        text = span.end + (*span.end == ',');
        secret_free(value);
        g_free(span.name);
    }
    return error;
}

bool options_contain(const char *text, const char *name)
{
    bool found = false;

    while (*text && !found) {
        struct span span = next_span(text);

        found = g_str_equal(span.name, name);
        text = span.end + (*span.end == ',');
        g_free(span.name);
    }
    return found;
}

void options_scrub(char *argument)
{
    while (*argument) {
        struct span span = next_span(argument);
        char *end = argument + (span.end - argument);

        if (span.value && is_secret(span.name)) {
            char *value = argument + (span.value - argument);
            size_t kept = strlen(end);

            /* Closing the gap hides the length too. */
            memmove(value, end, kept);
            explicit_bzero(value + kept, end - value);
            end = value;
        }
        argument = end + (*end == ',');
        g_free(span.name);
    }
}
