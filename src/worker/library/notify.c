/*
 * The recursive change watch. libsmbclient does not say when it is armed, so a thread tells from
 * the traffic: the directory is opened, the request goes out, and the server answers "pending".
 * A refusal looks the same, but the library follows it at once with a third request, to close.
 */
#include "private.h"

/* Not attributes: their change would be reported like an edit, and cost the cached data. */
#define FILTER                                                                                     \
    (SMBC_NOTIFY_CHANGE_FILE_NAME | SMBC_NOTIFY_CHANGE_DIR_NAME | SMBC_NOTIFY_CHANGE_SIZE |        \
     SMBC_NOTIFY_CHANGE_LAST_WRITE)
#define LOOK_EVERY (2 * MILLISECOND)
/* SMB1 sends no "pending" reply, so a request that is not refused for this long counts as armed. */
#define ARMED_WITHOUT_REPLY_AFTER SECOND

struct arming {
    const struct call *call;
    struct traffic before;
    pthread_mutex_t lock;
    bool decided; /* WIRE_ARMED has been sent, or will not be */
};

static bool is_decided(struct arming *arming)
{
    pthread_mutex_lock(&arming->lock);
    bool decided = arming->decided;
    pthread_mutex_unlock(&arming->lock);
    return decided;
}

static void decide(struct arming *arming, bool armed)
{
    pthread_mutex_lock(&arming->lock);
    if (armed && !arming->decided)
        call_report(arming->call, WIRE_ARMED);
    arming->decided = true;
    pthread_mutex_unlock(&arming->lock);
}

static void *await_arming(void *argument)
{
    struct arming *arming = argument;
    usec_t standing = 0;
    unsigned looks_pending = 0;

    while (!is_decided(arming)) {
        struct traffic now = sockets_traffic();
        uint32_t sent = now.segments_out - arming->before.segments_out;
        uint32_t received = now.segments_in - arming->before.segments_in;

        standing = now.drained && received && sent > 1 ? standing + LOOK_EVERY : 0;
        looks_pending = standing && sent == 2 && received >= 2 ? looks_pending + 1 : 0;
        if (looks_pending > 2 || standing > ARMED_WITHOUT_REPLY_AFTER)
            decide(arming, true);
        else
            g_usleep(LOOK_EVERY);
    }
    return NULL;
}

static int forward_changes(const struct smbc_notify_callback_action *actions, size_t count,
                           void *argument)
{
    struct arming *arming = argument;

    decide(arming, true);
    /* An answer without changes is how some servers say that there were too many. */
    if (!count)
        call_report(arming->call, WIRE_ARMED);
    for (size_t i = 0; i < count; i++) {
        struct wire_record record = {.action = actions[i].action};

        if (record.action >= ACTION_ADDED && record.action <= ACTION_NEW_NAME)
            call_add_record(arming->call, WIRE_CHANGES, record, actions[i].filename);
    }
    ipc_flush_records();
    return 0;
}

/* Runs one watch until it ends. Returns 0 if it ended by overflowing. */
static int watch_once(const struct call *call, SMBCFILE *directory)
{
    struct arming arming = {call, sockets_traffic(), PTHREAD_MUTEX_INITIALIZER, false};
    pthread_t thread;
    int error = -pthread_create(&thread, NULL, await_arming, &arming);

    if (error)
        return error;
    SMB(Notify, directory, true, FILTER, 0, forward_changes, &arming);

    /* With many changes the watch can overflow before it is seen to be armed. Report that too. */
    bool overflowed = overrides.status == STATUS_NOTIFY_ENUM_DIR;
    decide(&arming, overflowed);
    pthread_join(thread, NULL);
    return overflowed ? 0 : session_error();
}

int notify_watch(struct task *task)
{
    SMBCFILE *directory = overrides_open_unlisted(task->url);
    int error = directory ? 0 : session_error();

    while (!error)
        error = watch_once(task->call, directory);
    return error;
}
