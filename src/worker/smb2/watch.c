/* The recursive watch: one CHANGE_NOTIFY after another, on a directory that stays open. */
#include "private.h"

/* Several thousand changes. The server keeps what happens between two requests up to this size. */
#define WATCH_ROOM (UINT32_C(512) << 10)

struct watching {
    bool reported; /* the daemon knows that it is armed, and has missed nothing since */
    int error;
};

static void report_armed(struct chain *chain)
{
    struct watching *watching = chain->state;

    if (!watching->reported)
        call_report(chain->call, WIRE_ARMED);
    watching->reported = true;
}

static void add_change(void *call, struct wire_record record, const char *path)
{
    call_add_record(call, WIRE_CHANGES, record, path);
}

static int end_watch(struct chain *chain)
{
    return ((struct watching *)chain->state)->error;
}

static int take_changes(struct chain *chain);

static int ask_for_changes(struct chain *chain)
{
    struct watching *watching = chain->state;

    if (chain->status && chain->status != STATUS_NOTIFY_ENUM_DIR) {
        watching->error = chain_error(chain);
        chain_close(chain);
        return chain_send(chain, end_watch);
    }
    chain_add(chain, (struct step){.command = SMB2_CHANGE_NOTIFY, .room = WATCH_ROOM});
    return chain_send(chain, take_changes);
}

static int take_changes(struct chain *chain)
{
    const struct step *step = chain_find(chain, SMB2_CHANGE_NOTIFY, 0);

    if (chain->status && chain->status != STATUS_NOTIFY_ENUM_DIR)
        return ask_for_changes(chain);
    report_armed(chain);

    /* An answer without changes is how some servers say that there were too many. */
    bool complete = !chain->status && parse_changes(step->output, add_change, chain->call);
    ipc_flush_records();
    if (!complete)
        call_report(chain->call, WIRE_ARMED);
    return ask_for_changes(chain);
}

int start_watch(struct chain *chain)
{
    chain->state = g_new0(struct watching, 1);
    chain->on_pending = report_armed;
    chain_open(chain,
               (struct opening){chain->call->path, ACCESS_READ_DATA, MUST_BE_DIRECTORY, 0, 0});
    return chain_send(chain, ask_for_changes);
}
