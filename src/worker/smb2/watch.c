/*
 * The recursive watch: one CHANGE_NOTIFY after another, on a directory that stays open.
 *
 * A server reports a changed attribute just as it reports an edit. So a second handle watches
 * attributes alone, and what it reports does not cost the daemon its cached data.
 */
#include "private.h"

/* Several thousand changes. The server keeps what happens between two requests up to this size. */
#define CONTENTS_ROOM (UINT32_C(512) << 10)
#define ATTRIBUTES_ROOM (UINT32_C(64) << 10)
/* A busy share then sends its changes in batches, and not one reply each to every mount. */
#define REQUEST_INTERVAL (10 * MILLISECOND)

struct watching {
    uint32_t filter;
    usec_t asked_at;
    int error;
};

/* The daemon's request, under which both handles report. NULL while there is none. */
static struct call *watch;
static bool is_reported_armed;
static struct chain *attribute_chain;

static bool is_for_contents(const struct chain *chain)
{
    return chain->call == watch;
}

static void report_armed(struct chain *chain)
{
    if (!is_for_contents(chain) || is_reported_armed)
        return;
    call_report(watch, WIRE_ARMED);
    is_reported_armed = true;
}

static void add_change(void *chain, struct wire_record record, const char *path)
{
    if (is_for_contents(chain))
        call_add_record(watch, WIRE_CHANGES, record, path);
    else if (record.action == ACTION_MODIFIED)
        call_add_record(watch, WIRE_CHANGES, (struct wire_record){.action = ACTION_ATTRIBUTES},
                        path);
}

static int report_end(struct chain *chain)
{
    return ((struct watching *)chain->state)->error;
}

static int end_watch(struct chain *chain)
{
    if (is_for_contents(chain))
        watch = NULL;
    if (chain == attribute_chain)
        attribute_chain = NULL;
    ((struct watching *)chain->state)->error = chain_error(chain);
    chain_close(chain);
    return chain_send(chain, report_end);
}

static int take_changes(struct chain *chain);

static int ask_for_changes(struct chain *chain)
{
    struct watching *watching = chain->state;
    uint32_t filter = watching->filter;

    if (chain->status)
        return end_watch(chain);
    watching->asked_at = clock_now();
    chain_add(chain,
              (struct step){.command = SMB2_CHANGE_NOTIFY,
                            .class = filter,
                            .room = filter == WATCH_CONTENTS ? CONTENTS_ROOM : ATTRIBUTES_ROOM});
    return chain_send(chain, take_changes);
}

static int take_changes(struct chain *chain)
{
    const struct step *step = chain_find(chain, SMB2_CHANGE_NOTIFY, 0);
    bool is_wanted = watch && (is_for_contents(chain) || chain == attribute_chain);

    if (!is_wanted || (chain->status && chain->status != STATUS_NOTIFY_ENUM_DIR))
        return end_watch(chain);
    report_armed(chain);

    /* An answer without changes is how some servers say that there were too many. */
    bool complete = !chain->status && parse_changes(step->output, add_change, chain);
    ipc_flush_records();
    if (!complete && is_reported_armed)
        call_report(watch, WIRE_ARMED);

    usec_t asked_at = ((struct watching *)chain->state)->asked_at;
    return chain_pause(chain, ask_for_changes, clock_left_until(asked_at + REQUEST_INTERVAL));
}

static int open_directory(struct chain *chain, uint32_t filter)
{
    chain->state = g_memdup2(&(struct watching){.filter = filter}, sizeof(struct watching));
    chain->on_pending = report_armed;
    chain_open(chain, (struct opening){.path = chain->call->path,
                                       .access = ACCESS_READ_DATA,
                                       .options = MUST_BE_DIRECTORY});
    return chain_send(chain, ask_for_changes);
}

static int watch_attributes(struct chain *chain)
{
    attribute_chain = chain;
    return open_directory(chain, WATCH_ATTRIBUTES);
}

int start_watch(struct chain *chain)
{
    watch = chain->call;
    is_reported_armed = false;
    if (!attribute_chain || !g_str_equal(attribute_chain->call->path, watch->path))
        chain_begin(call_new_own(watch->path), watch_attributes);
    return open_directory(chain, WATCH_CONTENTS);
}
