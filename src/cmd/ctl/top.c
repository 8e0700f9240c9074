/* cifscachectl top: rates, from the difference between one status report and the next. */
#include <poll.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "commands.h"

#define HISTORY 200
#define FIRST_INTERVAL 0.25
#define GRAPH_INDENT (ROW_INDENT + 13)
#define ROWS_OF_A_MOUNT 13
#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\033[?7h\033[?25h\033[?1049l"

static const struct flow {
    const char *label;
    const char *counter;
    const char *rate;
    enum style style;
} flows[] = {
    {"Hits", "counters.hit_bytes", "hit_bytes_per_second", GREEN},
    {"Download", "network.bytes_read", "download_bytes_per_second", CYAN},
    {"Upload", "network.bytes_written", "upload_bytes_per_second", YELLOW},
};

struct watched {
    struct target *target;
    json_t *status;
    json_t *rates;
    double history[G_N_ELEMENTS(flows)][HISTORY]; /* the newest last */
};

static double growth(const json_t *before, const json_t *after, const char *key)
{
    return MAX(number_at(after, key) - number_at(before, key), 0);
}

static void set_ratio(json_t *rates, const char *key, double part, double whole)
{
    json_object_set_new(rates, key, json_real(whole > 0 ? part / whole : 0));
}

static json_t *rates_between(const json_t *before, json_t *after)
{
    double seconds = growth(before, after, "uptime");
    double reads = growth(before, after, "counters.reads");
    double requests = growth(before, after, "network.requests");
    json_t *rates = json_pack("{sO* sO* sO*}", "mount_point", json_object_get(after, "mount_point"),
                              "state", json_object_get(after, "state"), "busy_files",
                              json_object_get(after, "busy_files"));

    for (size_t i = 0; i < G_N_ELEMENTS(flows); i++)
        set_ratio(rates, flows[i].rate, growth(before, after, flows[i].counter), seconds);
    set_ratio(rates, "reads_per_second", reads, seconds);
    set_ratio(rates, "read_latency", growth(before, after, "counters.read_seconds"), reads);
    set_ratio(rates, "requests_per_second", requests, seconds);
    set_ratio(rates, "request_latency", growth(before, after, "network.request_seconds"), requests);
    return rates;
}

static int sample(struct watched *watched)
{
    g_autoptr(json_t) request = json_pack("{ss}", "command", "status");
    json_t *status = NULL;

    target_send(watched->target, request);
    int error = target_await(watched->target, NULL, &status);
    if (error)
        return error;
    json_decref(watched->rates);
    watched->rates = rates_between(watched->status ? watched->status : status, status);
    json_decref(watched->status);
    watched->status = status;
    for (size_t i = 0; i < G_N_ELEMENTS(flows); i++) {
        double *history = watched->history[i];

        memmove(history, history + 1, (HISTORY - 1) * sizeof(*history));
        history[HISTORY - 1] = number_at(watched->rates, flows[i].rate);
    }
    return 0;
}

static const char *graph(const double *history, enum style style)
{
    static const char *const heights[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const ascii_heights[] = {"_", "_", "-", "-", "=", "=", "#", "#"};
    unsigned cells = MIN(screen_columns(stdout) - GRAPH_INDENT - 1, HISTORY);
    GString *text = g_string_new("  ");
    double peak = 1;

    for (size_t i = HISTORY - cells; i < HISTORY; i++)
        peak = MAX(peak, history[i]);
    for (size_t i = HISTORY - cells; i < HISTORY; i++) {
        size_t height = (size_t)(history[i] / peak * 7.99);

        g_string_append(text, history[i] > 0
                                  ? styled(style, symbol(heights[height], ascii_heights[height]))
                                  : styled(DIM, symbol("·", ".")));
    }
    return scratch(g_string_free(text, FALSE));
}

static void print_line(const char *text)
{
    printf("%s%s\n", text, is_terminal(stdout) ? "\033[K" : "");
}

static const char *activity(const json_t *rates, const char *rate, const char *latency)
{
    double count = number_at(rates, rate);

    return format("%9s/s%s", count_text((uint64_t)(count + 0.99)),
                  count > 0 ? format("  %s each", duration_text(number_at(rates, latency))) : "");
}

static void print_busy_files(const json_t *files, size_t most)
{
    unsigned room = screen_columns(stdout) - GRAPH_INDENT - 1;

    print_line("");
    if (!json_array_size(files))
        print_line(status_row("Busiest", styled(DIM, format("%11s", "idle"))));
    for (size_t i = 0; i < MIN(json_array_size(files), most); i++) {
        const json_t *file = json_array_get(files, i);

        print_line(
            status_row(i ? "" : "Busiest", format("%11s  %s", size_text(number_at(file, "bytes")),
                                                  shortened(text_at(file, "path"), room))));
    }
}

static void print_mount(const struct watched *watched, unsigned rows)
{
    const json_t *status = watched->status;
    uint64_t pending = count_at(status, "pending_uploads");

    print_line(status_headline(status));
    print_line(status_cache_row(status));
    print_line("");
    for (size_t i = 0; i < G_N_ELEMENTS(flows); i++) {
        const double *history = watched->history[i];

        print_line(status_row(flows[i].label,
                              format("%9s/s%s", size_text(history[HISTORY - 1]),
                                     is_terminal(stdout) ? graph(history, flows[i].style) : "")));
    }
    print_line(status_row("Reads", activity(watched->rates, "reads_per_second", "read_latency")));
    print_line(status_row(
        "Requests",
        format("%s  %s", activity(watched->rates, "requests_per_second", "request_latency"),
               styled(DIM, format("on %s, %s queued",
                                  count_of(count_at(status, "connections"), "connection"),
                                  count_text(count_at(status, "network.queued")))))));
    if (pending)
        print_line(status_row("Waiting",
                              format("%11s  in %s", size_text(number_at(status, "pending_bytes")),
                                     count_of(pending, "change"))));
    if (rows >= ROWS_OF_A_MOUNT - 1)
        print_busy_files(member_at(status, "busy_files"), rows - (ROWS_OF_A_MOUNT - 2));
    print_line("");
}

static void print_frame(const GArray *mounts, bool json, bool is_live)
{
    unsigned rows = (screen_rows(stdout) - 1) / mounts->len;

    if (is_live)
        fputs("\033[H", stdout);
    for (unsigned i = 0; i < mounts->len; i++) {
        const struct watched *watched = &g_array_index(mounts, struct watched, i);

        if (json)
            print_json(watched->rates, true);
        else if (!is_live || !i || (i + 1) * (ROWS_OF_A_MOUNT - 3) < screen_rows(stdout))
            print_mount(watched, rows);
    }
    if (is_live)
        printf("\033[J\033[%uH%s", screen_rows(stdout), styled(DIM, "  q quits"));
    fflush(stdout);
    scratch_clear();
}

static void enter_screen(void)
{
    struct termios keys;

    screen_restore_on_signal(STDOUT_FILENO, LEAVE_SCREEN);
    if (tcgetattr(STDIN_FILENO, &keys) == 0) {
        keys.c_lflag &= ~(ICANON | ECHO);
        keys.c_cc[VSUSP] = _POSIX_VDISABLE; /* the shell would be left on our screen */
        tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    }
    fputs(ENTER_SCREEN, stdout);
}

/* False if the user has had enough. */
static bool wait_for_frame(double seconds, bool is_live)
{
    struct pollfd keyboard = {is_live && isatty(STDIN_FILENO) ? STDIN_FILENO : -1, POLLIN, 0};
    char key;

    if (poll(&keyboard, 1, (int)(seconds * 1000)) <= 0)
        return true;
    return read(STDIN_FILENO, &key, 1) == 1 && g_ascii_tolower(key) != 'q';
}

static void watched_clear(void *pointer)
{
    struct watched *watched = pointer;

    json_decref(watched->status);
    json_decref(watched->rates);
}

/* Forgets the mounts that have gone, and complains when the last one goes. */
static bool sample_all(GArray *mounts)
{
    for (unsigned i = mounts->len; i--;) {
        struct watched *watched = &g_array_index(mounts, struct watched, i);
        int error = sample(watched);

        if (error && mounts->len == 1) {
            screen_restore();
            return complain("%s: %s", watched->target->point, error_text(error));
        }
        if (error)
            g_array_remove_index(mounts, i);
    }
    return true;
}

bool run_top(struct invocation *invocation)
{
    const GPtrArray *targets = invocation->targets.list;
    g_autoptr(GArray) mounts = g_array_new(FALSE, TRUE, sizeof(struct watched));
    bool is_live = is_terminal(stdout) && !invocation->json && !invocation->count;
    double pause = is_live ? FIRST_INTERVAL : invocation->interval;

    g_array_set_clear_func(mounts, watched_clear);
    g_array_set_size(mounts, targets->len);
    for (unsigned i = 0; i < targets->len; i++)
        g_array_index(mounts, struct watched, i).target = targets->pdata[i];
    if (!targets->len)
        return complain("there are no cifscache mounts");
    if (!sample_all(mounts))
        return false;
    if (is_live)
        enter_screen();
    for (unsigned frame = 0; !invocation->count || frame < invocation->count; frame++) {
        if (!wait_for_frame(pause, is_live))
            break;
        if (!sample_all(mounts))
            return false;
        print_frame(mounts, invocation->json, is_live);
        pause = invocation->interval;
    }
    screen_restore();
    return true;
}
