/* cifscachectl status and metrics. */
#include "commands.h"

#define METER_CELLS 20
#define LISTED_MAX 5

const char *status_headline(const json_t *status)
{
    const char *state = raw_text_at(status, "state");
    bool is_online = g_str_equal(state, "online");
    bool is_refused = g_str_equal(state, "refused");
    const char *word = is_refused ? "login refused" : shown(state);
    enum style style = is_online ? GREEN : is_refused ? RED : YELLOW;

    if (!flag_at(status, "mounted")) {
        word = "unmounted, uploading";
        style = YELLOW;
    }
    unsigned room = screen_columns(stdout) - text_columns(word) - 7;
    const char *source = text_at(status, "source");
    const char *point =
        shortened(text_at(status, "mount_point"), room - MIN(text_columns(source), room / 2));

    return format("%s  %s  %s", styled(BOLD, point), shortened(source, room - text_columns(point)),
                  styled(style, format("%s%s", symbol("● ", ""), word)));
}

const char *status_row(const char *label, const char *text)
{
    return format("  %s%s", styled(DIM, format("%-*s", ROW_INDENT - 2, label)), text);
}

static void print_row(const char *label, const char *text)
{
    puts(status_row(label, text));
}

const char *status_cache_row(const json_t *status)
{
    double used = number_at(status, "cache.used");
    double limit = number_at(status, "cache.limit");
    const char *mode = text_at(status, "cache.mode");
    const char *note = g_str_equal(mode, "loose") ? "" : format("%scache=%s", SEPARATOR, mode);

    if (flag_at(status, "cache.failing"))
        note = format("%s%s", SEPARATOR, styled(RED, "its disk fails"));
    return status_row("Cache", format("%s  %s of %s%s",
                                      meter(stdout, limit ? used / limit : 0, METER_CELLS, CYAN),
                                      size_text(used), size_text(limit), note));
}

static void print_server(const json_t *status)
{
    const char *state = raw_text_at(status, "state");
    const char *watch = styled(YELLOW, "no watch");
    uint64_t outages = count_at(status, "network.outages");

    if (flag_at(status, "watch") || !flag_at(status, "watch_wanted"))
        watch = flag_at(status, "watch") ? "watch live" : "watch off";
    if (g_str_equal(state, "offline"))
        print_row("Server", styled(YELLOW, "not answering; the mount keeps trying"));
    else if (g_str_equal(state, "refused"))
        print_row("Server", styled(RED, "refuses the login; renew the password or the ticket"));
    else
        print_row("Server",
                  format("%s (%s)%s%s away%s%s%s",
                         count_of(count_at(status, "connections"), "connection"),
                         text_at(status, "backend"), SEPARATOR,
                         duration_text(number_at(status, "network.round_trip")), SEPARATOR, watch,
                         outages ? format("%s%s", SEPARATOR, count_of(outages, "outage")) : ""));
}

/* Only what is known, and of the good habits only those that servers differ in. */
static void print_profile(const json_t *status)
{
    static const struct {
        const char *key;
        const char *if_true;
        const char *if_false;
    } traits[] = {
        {"profile.case_sensitive", "case-sensitive", "ignores case"},
        {"profile.stable_ids", "stable ids", "ids not used"},
        {"profile.complete_listings", NULL, "listings hide names"},
        {"profile.current_listings", NULL, "listings lag"},
        {"profile.compounds", "compounds", "no compounds"},
        {"profile.leases", "leases", "no leases"},
        {"profile.server_copy", "copies", "no copies"},
        {"profile.flush", NULL, "no flush"},
        {"profile.hard_links", NULL, "no hard links"},
        {"profile.xattrs", NULL, "no xattrs"},
    };
    unsigned room = screen_columns(stdout) - ROW_INDENT;
    double step = number_at(status, "profile.time_step_ns");
    const char *label = "Profile";
    const char *line = step >= 1e6 ? format("times to %s", duration_text(step / 1e9)) : "";

    for (size_t i = 0; i < G_N_ELEMENTS(traits); i++) {
        const json_t *value = member_at(status, traits[i].key);
        const char *words = json_is_true(value) ? traits[i].if_true : traits[i].if_false;

        if (!json_is_boolean(value) || !words)
            continue;
        if (*line && text_columns(line) + 2 + text_columns(words) >= room) {
            print_row(label, line);
            label = line = "";
        }
        line = format("%s%s%s", line, *line ? ", " : "", words);
    }
    if (*line)
        print_row(label, line);
}

static void print_reads(const json_t *status)
{
    double hits = number_at(status, "counters.hit_bytes");
    double all = hits + number_at(status, "counters.miss_bytes");
    uint64_t damaged = count_at(status, "cache.damaged_blocks");

    if (all > 0)
        print_row("Hits", format("%s  %u%% of reads%s%s saved",
                                 meter(stdout, hits / all, METER_CELLS, GREEN),
                                 percent_of(hits, all), SEPARATOR, size_text(hits)));
    else
        print_row("Hits", "nothing read yet");
    print_row("Traffic",
              format("%s down%s%s up%sin %s", size_text(number_at(status, "network.bytes_read")),
                     SEPARATOR, size_text(number_at(status, "network.bytes_written")), SEPARATOR,
                     duration_text(number_at(status, "uptime"))));
    if (number_at(status, "restarts") > 0)
        print_row("Daemon",
                  format("pid %.0f%s%s, %.0f of them after a crash", number_at(status, "pid"),
                         SEPARATOR, count_of(number_at(status, "restarts"), "restart"),
                         number_at(status, "crashes")));
    if (damaged)
        print_row("Damage", styled(YELLOW, format("%s dropped from the cache",
                                                  count_of(damaged, "bad block"))));
}

static void print_uploads(const json_t *status)
{
    uint64_t pending = count_at(status, "pending_uploads");
    double used = number_at(status, "journal.used");
    const char *journal = format("%sjournal %u%% full", SEPARATOR,
                                 percent_of(used, number_at(status, "journal.limit")));

    if (pending)
        print_row("Uploads",
                  format("%s%s%s%s",
                         styled(YELLOW, format("%s waiting", count_of(pending, "change"))),
                         SEPARATOR, size_text(number_at(status, "pending_bytes")),
                         used > 0 ? journal : ""));
    else
        print_row("Uploads", flag_at(status, "read_only") ? "none: read only" : "none waiting");
}

/* A path, and as a note what became of it: beside it if there is room. */
static void print_item(const char *label, const char *path, const char *note)
{
    unsigned room = screen_columns(stdout) - ROW_INDENT - 1;

    if (text_columns(path) + 2 + text_columns(note) <= room || !*note) {
        print_row(label, format("%s%s", shortened(path, room),
                                *note ? styled(DIM, format("  %s", note)) : ""));
        return;
    }
    print_row(label, shortened(path, room));
    print_row("", styled(DIM, format("  %s", shortened(note, room - 2))));
}

static void print_rest(uint64_t total, uint64_t listed)
{
    if (total > listed)
        print_row("", styled(DIM, format("and %s more; see --json", count_text(total - listed))));
}

static const char *problem_note(const json_t *problem)
{
    const char *copy = text_at(problem, "copy");

    if (*raw_text_at(problem, "error"))
        return format("%s: %s", text_at(problem, "operation"), text_at(problem, "error"));
    if (*copy)
        return format("ours is %s", scratch(g_path_get_basename(copy)));
    return format("our %s was not done", text_at(problem, "operation"));
}

static void print_problems(const json_t *status, const char *kind, uint64_t total)
{
    const json_t *problems = member_at(status, "problems");
    unsigned listed = 0;

    for (size_t i = 0; i < json_array_size(problems) && listed < LISTED_MAX; i++) {
        const json_t *problem = json_array_get(problems, i);

        if (g_str_equal(raw_text_at(problem, "kind"), kind)) {
            print_item("", text_at(problem, "path"), problem_note(problem));
            listed++;
        }
    }
    print_rest(total, listed);
}

static const char *pin_note(const json_t *pin)
{
    uint64_t count = count_at(pin, "missing_count");

    if (count)
        return format("incomplete: %s missing, %s", count_text(count),
                      size_text(number_at(pin, "missing_bytes")));
    if (!flag_at(pin, "complete"))
        return "being checked";
    return flag_at(pin, "current") ? "complete and current" : "complete, as last seen";
}

/* Those that are incomplete come first. */
static void print_pins(const json_t *status, bool only_incomplete)
{
    const json_t *pins = member_at(status, "pin_states");
    unsigned count = 0;

    for (int complete = 0; complete < 2 - only_incomplete; complete++) {
        for (size_t i = 0; i < json_array_size(pins); i++) {
            const json_t *pin = json_array_get(pins, i);
            const json_t *missing = member_at(pin, "missing");
            const char *path = text_at(pin, "path");

            if (flag_at(pin, "complete") != complete || count++ >= LISTED_MAX)
                continue;
            print_item(count == 1 ? "Pinned" : "", *path ? path : "everything", pin_note(pin));
            for (size_t n = 0; n < MIN(json_array_size(missing), LISTED_MAX); n++)
                print_item("", format("  %s", text_at(json_array_get(missing, n), "path")),
                           text_at(json_array_get(missing, n), "why"));
        }
    }
    print_rest(count, LISTED_MAX);
}

void status_print_conflicts(const json_t *status)
{
    uint64_t conflicts = count_at(status, "conflicts");

    if (!conflicts)
        return;
    print_row("Conflicts", styled(YELLOW, format("%s changed on both sides; nothing was lost",
                                                 count_of(conflicts, "file"))));
    print_problems(status, "conflict", conflicts);
}

static void print_troubles(const json_t *status)
{
    const json_t *stranded = member_at(status, "stranded");
    uint64_t refused = count_at(status, "refused");

    status_print_conflicts(status);
    if (refused) {
        print_row("Refused", styled(RED, format("%s kept here; sync, export or discard",
                                                count_of(refused, "change"))));
        print_problems(status, "refused", refused);
    }
    for (size_t i = 0; i < json_array_size(stranded); i++) {
        const json_t *store = json_array_get(stranded, i);

        print_row("Stranded",
                  styled(RED, format("%s of an earlier mount; to send them, mount with",
                                     count_of(count_at(store, "pending_changes"), "change"))));
        print_row("", format("-o adopt=%s", text_at(store, "name")));
    }
}

static void print_status(const json_t *status)
{
    puts(status_headline(status));
    print_server(status);
    print_profile(status);
    puts(status_cache_row(status));
    print_reads(status);
    print_uploads(status);
    print_pins(status, false);
    print_troubles(status);
}

static bool is_ready_to_leave(const json_t *status)
{
    const json_t *pins = member_at(status, "pin_states");

    for (size_t i = 0; i < json_array_size(pins); i++) {
        if (!flag_at(json_array_get(pins, i), "complete"))
            return false;
    }
    return !count_at(status, "pending_uploads") && !count_at(status, "conflicts") &&
           !json_array_size(member_at(status, "stranded"));
}

static void print_readiness(const json_t *status)
{
    puts(status_headline(status));
    if (flag_at(status, "ready"))
        print_row("Ready", styled(GREEN, "all pins are complete, and the server has every change"));
    if (count_at(status, "pending_uploads"))
        print_uploads(status);
    print_pins(status, true);
    print_troubles(status);
}

bool run_status(struct invocation *invocation)
{
    const GPtrArray *targets = invocation->targets.list;
    g_autoptr(json_t) reports = json_array();
    bool is_ready = true;

    for (unsigned i = 0; i < targets->len; i++) {
        struct target *target = targets->pdata[i];
        bool audits = invocation->checks && target->mount;
        json_t *status = target_report(target, audits ? "audit" : "status", audits ? "" : NULL);

        if (!status)
            continue;
        json_object_set_new(status, "stranded", find_stranded(status));
        if (invocation->checks) {
            json_object_set_new(status, "ready", json_boolean(is_ready_to_leave(status)));
            is_ready &= flag_at(status, "ready");
        }
        if (!invocation->json && !(invocation->checks && invocation->quiet)) {
            fputs(json_array_size(reports) ? "\n" : "", stdout);
            (invocation->checks ? print_readiness : print_status)(status);
        }
        json_array_append_new(reports, status);
    }
    if (invocation->json && !invocation->names_paths)
        print_json(reports, false);
    else if (invocation->json && json_array_size(reports))
        print_json(json_array_get(reports, 0), false);
    else if (!targets->len)
        puts("No cifscache mounts.");
    return is_ready && json_array_size(reports) == targets->len;
}

bool run_metrics(struct invocation *invocation)
{
    g_autoptr(json_t) report = target_report(invocation->targets.list->pdata[0], "metrics", NULL);

    if (report && invocation->json)
        print_json(member_at(report, "values"), false);
    else if (report)
        fputs(raw_text_at(report, "text"), stdout);
    return report;
}
