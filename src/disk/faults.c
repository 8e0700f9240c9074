#include "faults.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "power.h"

static struct {
    enum disk_area area;
    uint64_t fail, from, every;
    int error;
    bool writes_only;
    bool is_fatal;
    bool ends_guardian;
    bool disarms;
    uint64_t slow_ms;
    uint64_t kill, cut;
    uint32_t seed;
    const char *at, *condition, *trigger, *report;
    char **words; /* holds the strings */
} settings;

static pthread_once_t settings_read = PTHREAD_ONCE_INIT;
static pthread_once_t trigger_watched = PTHREAD_ONCE_INIT;
static _Atomic uint64_t failable_calls;
static _Atomic uint64_t journal_calls;

/*
 * Held during each journal call while power cuts are enabled, so that a cut never races with one.
 */
static pthread_mutex_t power = PTHREAD_MUTEX_INITIALIZER;

static const char *setting(const char *name)
{
    size_t length = strlen(name);
    for (char **word = settings.words; *word; word++) {
        if (g_str_has_prefix(*word, name) && strchr("=", (*word)[length]))
            return *word + length + ((*word)[length] == '=');
    }
    return NULL;
}

static uint64_t number(const char *name)
{
    const char *text = setting(name);
    return text ? g_ascii_strtoull(text, NULL, 10) : 0;
}

static void parse(const char *text)
{
    g_strfreev(settings.words);
    settings.words = g_strsplit(text ? text : "", ",", -1);
    settings.area = g_strcmp0(setting("area"), "journal") == 0 ? DISK_JOURNAL : DISK_CACHE;
    settings.fail = number("fail");
    settings.from = number("from");
    settings.every = number("every");
    settings.error = number("errno") ? (int)number("errno") : EIO;
    settings.writes_only = setting("writes") != NULL;
    settings.is_fatal = setting("fatal") != NULL;
    settings.ends_guardian = setting("guardian") != NULL;
    settings.disarms = setting("disarm") != NULL;
    settings.slow_ms = number("slow");
    settings.kill = number("kill");
    settings.cut = number("cut");
    settings.seed = (uint32_t)number("seed");
    settings.at = setting("at") ? setting("at") : "before";
    settings.condition = setting("while");
    settings.trigger = setting("trigger");
    settings.report = setting("report");
    failable_calls = 0;
    journal_calls = 0;
}

static void read_environment(void)
{
    parse(g_getenv("CIFSCACHE_DISK_FAULTS"));
}

void disk_faults_set(const char *text)
{
    pthread_once(&settings_read, read_environment);
    parse(text);
}

static void report(void)
{
    if (settings.report)
        close(open(settings.report, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
}

static bool is_armed(void)
{
    pthread_once(&settings_read, read_environment);
    return !settings.condition || access(settings.condition, F_OK) == 0;
}

static bool power_can_fail(const struct disk_call *call)
{
    return call->area == DISK_JOURNAL && (settings.cut || settings.trigger);
}

static void die(void)
{
    if (settings.cut || settings.trigger)
        power_cut(settings.seed);
    report();
    if (settings.disarms && settings.condition)
        unlink(settings.condition);
    if (settings.ends_guardian)
        kill(getppid(), SIGKILL);
    kill(getpid(), SIGKILL);
    for (;;)
        pause();
}

static void *await_trigger(void *unused)
{
    while (access(settings.trigger, F_OK) < 0)
        g_usleep(2000);
    pthread_mutex_lock(&power);
    die();
    return unused;
}

static void watch_trigger(void)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, await_trigger, NULL) != 0)
        abort();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* A write is torn only between sectors. */
static void write_half(const struct disk_call *call)
{
    uint64_t end = (call->offset + call->length / 2) / SECTOR * SECTOR;
    uint64_t half = end > call->offset ? end - call->offset : 0;
    uint64_t done = 0;
    for (size_t i = 0; i < call->count && done < half; i++) {
        size_t length = MIN(call->parts[i].iov_len, half - done);
        if (pwrite(call->fd, call->parts[i].iov_base, length, (off_t)(call->offset + done)) < 0)
            return;
        done += length;
    }
}

int disk_faults_check(enum disk_area area, enum disk_action action)
{
    if (!is_armed())
        return 0;
    if (area == DISK_CACHE && settings.slow_ms)
        g_usleep(settings.slow_ms * 1000);
    bool writes = action == DISK_CREATE || action == DISK_WRITE || action == DISK_SYNC;
    if (area != settings.area || (settings.writes_only && !writes))
        return 0;
    if (!settings.fail && !settings.from && !settings.every)
        return 0;
    uint64_t n = ++failable_calls;
    if (n != settings.fail && (!settings.from || n < settings.from) &&
        (!settings.every || n % settings.every != 0))
        return 0;
    if (settings.is_fatal)
        die();
    report();
    return -settings.error;
}

int disk_faults_enter(struct disk_call *call)
{
    int error = disk_faults_check(call->area, call->action);
    if (power_can_fail(call)) {
        if (settings.trigger)
            pthread_once(&trigger_watched, watch_trigger);
        pthread_mutex_lock(&power);
        power_note(call);
    }
    uint64_t last = settings.cut ? settings.cut : settings.kill;
    call->is_last = last && call->area == DISK_JOURNAL && is_armed() && ++journal_calls == last;
    if (error < 0 || (call->is_last && strcmp(settings.at, "middle") == 0))
        write_half(call);
    if (call->is_last && strcmp(settings.at, "after") != 0)
        die();
    if (error < 0)
        disk_faults_leave(call, false);
    return error;
}

void disk_faults_leave(const struct disk_call *call, bool succeeded)
{
    if (power_can_fail(call) && succeeded)
        power_commit(call);
    if (call->is_last)
        die();
    if (power_can_fail(call))
        pthread_mutex_unlock(&power);
}
