/*
 * The daemon's handles. Reads and writes on one run side by side. What changes its locks, answers
 * the break of its lease or closes it runs alone, so that no write is under way meanwhile.
 */
#include <string.h>

#include "private.h"

struct turn {
    struct call *call;
    continuation *first;
    bool is_alone;
};

static struct file handles[WIRE_HANDLES];

static void advance(struct file *file);

static void end_turn(struct file *file)
{
    file->users--;
    file->is_used_alone = false;
    if (!file->open)
        g_clear_pointer(&file->locks, locks_free);
    advance(file);
}

static int refuse(struct chain *chain)
{
    file_report(chain->file, WIRE_LOCKS_LOST);
    return -REMOTE_ELOST;
}

static struct turn *turn_new(struct call *call, continuation *first, bool is_alone)
{
    return g_memdup2(&(struct turn){call, first, is_alone}, sizeof(struct turn));
}

/* Puts the write at the head of the queue between a lifting of our shared locks and their return.
 */
static void wrap_write(struct file *file)
{
    struct turn *write = g_queue_peek_head(&file->turns);
    struct call *lift = call_new_own("");

    lift->request.offset = write->call->request.offset;
    lift->request.length = write->call->request.length;
    lift->request.intent.steps = write->call->request.intent.steps & INTENT_ZERO;
    lift->request.intent.zeroed = write->call->request.intent.zeroed;
    write->is_alone = true;
    g_queue_push_nth(&file->turns, turn_new(call_new_own(""), locks_restore, true), 1);
    g_queue_push_head(&file->turns, turn_new(lift, locks_lift, true));
}

static void advance(struct file *file)
{
    for (const struct turn *next;
         !file->is_used_alone && (next = g_queue_peek_head(&file->turns));) {
        if (next->first == start_write && !next->is_alone &&
            locks_hinder_write(file, &next->call->request)) {
            wrap_write(file);
            continue;
        }
        if (next->is_alone && file->users)
            return;

        g_autofree struct turn *turn = g_queue_pop_head(&file->turns);
        bool is_refused =
            locks_are_lost(file) && turn->first != start_close && turn->first != locks_restore;
        file->users++;
        file->is_used_alone = turn->is_alone;
        chain_begin_on(turn->call, file, is_refused ? refuse : turn->first, end_turn);
    }
}

void handle_serve(struct call *call, continuation *first)
{
    struct file *file = &handles[call->request.handle];
    bool is_alone = first == start_lock || first == start_yield || first == start_close;

    file->number = call->request.handle;
    g_queue_push_tail(&file->turns, turn_new(call, first, is_alone));
    advance(file);
}

/* The daemon answers by closing the handle, or by having it yield. A chain's own file closes soon.
 */
static void take_break(struct packet *notification)
{
    struct lease_break lease;

    for (struct file *file = parse_lease_break(&notification->answer, &lease) ? handles : NULL;
         file && file < handles + WIRE_HANDLES; file++) {
        if ((!file->open && !file->users) ||
            memcmp(&file->lease_key, &lease.key, sizeof(lease.key)) != 0)
            continue;
        file->exclusive_until = 0;
        file->is_broken = true;
        file->owes_acknowledgement |= lease.needs_acknowledgement;
        file_report(file, WIRE_BREAK);
    }
    packet_release(notification);
    transport_await_break(notification);
}

void handles_await_breaks(void)
{
    static struct packet notification = {.answered = take_break};

    transport_await_break(&notification);
}
