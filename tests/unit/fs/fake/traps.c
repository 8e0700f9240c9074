/* The traps that tests set for requests, and the log of requests. */
#include <inttypes.h>
#include <stdio.h>

#include "private.h"

#define LINES_PRINTED_MAX 100

struct armed_trap {
    struct trap trap;
    unsigned seen;
};

static GList *traps;
static unsigned sprung_count;

static GPtrArray *entries;
static unsigned first_entry; /* those before it have been cleared */

static bool path_matches(const char *glob, const char *path)
{
    return path && g_pattern_match_simple(glob, path);
}

static bool matches(const struct match *match, const struct logged *entry)
{
    return (!match->ops || match->ops & 1U << entry->op) &&
           (!match->path || path_matches(match->path, entry->path) ||
            path_matches(match->path, entry->to)) &&
           (entry->flags & match->flags) == match->flags &&
           (entry->intent.steps & match->steps) == match->steps &&
           (!match->changes || entry->changes) &&
           (!match->has_data || (entry->op == REMOTE_WRITE && entry->bytes));
}

void fake_add_trap(struct trap trap)
{
    FAKE_LOCKED();
    struct armed_trap *armed = g_new(struct armed_trap, 1);

    *armed = (struct armed_trap){trap, 0};
    traps = g_list_append(traps, armed);
}

void fake_refuse_name(const char *path, int error)
{
    TRAP(.match.path = path, .repeats = true, .error = error);
}

unsigned fake_traps_sprung(void)
{
    FAKE_LOCKED();
    return sprung_count;
}

void traps_clear(void)
{
    g_clear_list(&traps, g_free);
    sprung_count = 0;
}

bool trap_spring(const struct logged *entry, bool after, struct trap *sprung)
{
    for (GList *link = traps; link; link = link->next) {
        struct armed_trap *armed = link->data;

        if (armed->trap.after != after || !matches(&armed->trap.match, entry))
            continue;

        unsigned position = armed->seen++;
        if (position == armed->trap.skip || (position > armed->trap.skip && armed->trap.repeats)) {
            sprung_count++;
            *sprung = armed->trap;
            return true;
        }
    }
    return false;
}

static void entry_free(void *pointer)
{
    struct logged *entry = pointer;

    g_free(entry->path);
    g_free(entry->to);
    g_free(entry);
}

void log_reset(void)
{
    g_clear_pointer(&entries, g_ptr_array_unref);
    entries = g_ptr_array_new_with_free_func(entry_free);
    first_entry = 0;
}

struct logged *log_add(const struct remote_request *request, uint64_t connection)
{
    struct logged *entry = g_new(struct logged, 1);

    *entry = (struct logged){
        .op = request->op,
        .path = g_strdup(request->path),
        .to = g_strdup(request->to),
        .flags = request->flags,
        .intent = request->intent,
        .changes = request_changes(request),
        .offset = request->offset,
        .bytes = request->op == REMOTE_WRITE && request->data ? request->data->length : 0,
        .connection = connection,
    };
    g_ptr_array_add(entries, entry);
    return entry;
}

void log_clear(void)
{
    FAKE_LOCKED();
    first_entry = entries->len;
}

unsigned log_count(struct match match)
{
    FAKE_LOCKED();
    unsigned count = 0;

    for (unsigned i = first_entry; i < entries->len; i++)
        count += matches(&match, entries->pdata[i]);
    return count;
}

uint64_t log_bytes(struct match match)
{
    FAKE_LOCKED();
    uint64_t bytes = 0;

    for (unsigned i = first_entry; i < entries->len; i++) {
        const struct logged *entry = entries->pdata[i];

        bytes += matches(&match, entry) ? entry->bytes : 0;
    }
    return bytes;
}

struct logged log_nth(struct match match, unsigned n)
{
    FAKE_LOCKED();
    for (unsigned i = first_entry; i < entries->len; i++) {
        if (matches(&match, entries->pdata[i]) && n-- == 0)
            return *(struct logged *)entries->pdata[i];
    }
    return (struct logged){0};
}

struct logged log_last(struct match match)
{
    FAKE_LOCKED();
    return log_nth(match, log_count(match) - 1);
}

/* `names` has one for each bit, lowest first. */
static void print_bits(unsigned bits, const char *const *names)
{
    for (; *names; names++, bits >>= 1) {
        if (bits & 1)
            fprintf(stderr, " %s", *names);
    }
}

static void print_entry(const struct logged *entry)
{
    static const char *const ops[] = {"STAT",  "LIST",   "READLINK", "STATFS", "OPEN",
                                      "READ",  "WRITE",  "TOUCH",    "SYNC",   "MKDIR",
                                      "RMDIR", "UNLINK", "RENAME",   "COPY",   "LOCK"};
    static const char *const flags[] = {"exclusive", "once",  "patient",        "long",
                                        "replace",   "flush", "append-follows", NULL};
    static const char *const steps[] = {"create", "if-unchanged", "cut",     "resize", "readonly",
                                        "mtime",  "if-allowed",   "by-name", NULL};

    fprintf(stderr, "  connection %" PRIu64 ":", entry->connection);
    print_bits(1U << entry->op, ops);
    fprintf(stderr, " /%s", entry->path);
    if (entry->to)
        fprintf(stderr, " to /%s", entry->to);
    if (entry->bytes)
        fprintf(stderr, " %" PRIu64 "+%" PRIu64, entry->offset, entry->bytes);
    print_bits(entry->flags, flags);
    print_bits(entry->intent.steps, steps);
    fprintf(stderr, ": %s\n", entry->answered ? g_strerror(-entry->error) : "unanswered");
}

void log_print(void)
{
    FAKE_LOCKED();
    for (unsigned i = entries->len - MIN(entries->len, LINES_PRINTED_MAX); i < entries->len; i++) {
        if (i && i == first_entry)
            fprintf(stderr, "  (log cleared)\n");
        print_entry(entries->pdata[i]);
    }
}
