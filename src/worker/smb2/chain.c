/*
 * Takes a chain through rounds of messages until every step is done or one has failed.
 *
 * Windows fails a part of a compound that would have to wait, and other servers have other limits.
 * Such a step has not been served: it and those behind it are sent again, one at a time. If the
 * CLOSE behind it has gone through, the file is opened again first. The same happens, after a
 * pause, to a step that the server has told us to try again.
 */
#include "chain.h"

#include <sys/random.h>

/* After so many, a server that keeps closing the file half way gets an error. */
#define REDONE_MAX 3
#define RETRY_PAUSE_MIN MILLISECOND
#define RETRY_PAUSE_MAX (20 * MILLISECOND)

static GQueue waiting;     /* chains that are ready for their next round */
static unsigned in_flight; /* steps whose answers are going to bring credits */

static void step_free(struct step *step)
{
    g_queue_unlink(&step->chain->steps, &step->link);
    packet_release(&step->packet);
    if (step->input)
        g_bytes_unref(step->input);
    g_free(step);
}

static void clear_steps(struct chain *chain)
{
    while (chain->steps.head)
        step_free(chain->steps.head->data);
}

/* `before` is NULL for the end. */
static struct step *insert(struct chain *chain, struct step *before, struct step step)
{
    struct step *added = g_memdup2(&step, sizeof(step));

    added->chain = chain;
    added->link = (GList){.data = added};
    g_queue_insert_before_link(&chain->steps, before ? &before->link : NULL, &added->link);
    return added;
}

static void clear_results(struct chain *chain)
{
    if (!chain->finished)
        return;
    clear_steps(chain);
    chain->finished = chain->reopens = chain->closed_with_facts = false;
    chain->status = 0;
    chain->suspect = NULL;
}

struct step *chain_add(struct chain *chain, struct step step)
{
    clear_results(chain);
    return insert(chain, NULL, step);
}

static const struct step IDENTIFY = {
    .command = SMB2_QUERY_INFO,
    .type = INFO_OF_FILE,
    .class = FILE_ALL_INFORMATION,
    .room = SMALL_ROOM,
    .identifies = true,
};

static void insert_open(struct chain *chain, struct step *before)
{
    struct step step = {.command = SMB2_CREATE};
    struct file *file = chain->file;

    if (!setup->leases || !transport.offers_leases ||
        (chain->opening.lease && getrandom(&file->lease_key, sizeof(file->lease_key), 0) < 0))
        chain->opening.lease = 0;
    file->is_broken = file->owes_acknowledgement = file->end_is_locked = false;
    step.input = encode_create_input(&chain->opening, &file->lease_key, &step.length);
    if (!step.input) {
        chain->status = STATUS_OBJECT_NAME_INVALID;
        chain->failed = SMB2_CREATE;
        return;
    }
    insert(chain, before, step);
    if (server_lacks_file_ids())
        insert(chain, before, IDENTIFY);
}

void chain_open(struct chain *chain, struct opening opening)
{
    clear_results(chain);
    chain->opening = opening;
    if (!chain->file->open)
        insert_open(chain, NULL);
}

struct step *chain_close(struct chain *chain)
{
    return chain_add(chain, (struct step){.command = SMB2_CLOSE});
}

void chain_identify(struct chain *chain)
{
    chain_add(chain, IDENTIFY);
}

struct step *chain_set(struct chain *chain, uint8_t class, struct bytes value)
{
    return chain_add(chain, (struct step){.command = SMB2_SET_INFO,
                                          .class = class,
                                          .input = g_bytes_new(value.start, value.length)});
}

int chain_error(const struct chain *chain)
{
    /* Where we expected a file or a directory, another client has put a symlink. */
    return chain->status == STATUS_STOPPED_ON_SYMLINK ? -ENOTDIR
                                                      : session_status_error(chain->status);
}

const struct step *chain_find(const struct chain *chain, enum smb2_command command, unsigned n)
{
    FOR_EACH_STEP(step, chain) {
        if (step->command == command && n-- == 0)
            return step;
    }
    return NULL;
}

uint32_t chain_bytes_read(const struct chain *chain)
{
    const struct step *first = chain_find(chain, SMB2_READ, 0);
    uint32_t bytes = 0;

    FOR_EACH_STEP(step, chain) {
        if (step->command == SMB2_READ && step->done && step->offset == first->offset + bytes)
            bytes += step->length;
    }
    return bytes;
}

static void end_call(struct chain *chain, int error)
{
    struct call *call = chain->call;
    bool is_own = chain->file == &chain->own[0] || chain->file == &chain->own[1];

    INVARIANT(!chain->own[0].open && !chain->own[1].open);
    call->reply.flags |= !is_own && chain->file->open ? REPLY_HANDLE_OPEN : 0;
    call->reply.flags |= chain->sent_at ? 0 : REPLY_UNSENT;
    clear_steps(chain);
    call_finish(call, error);
    if (chain->on_end)
        chain->on_end(chain->handle);
    g_free(chain->state);
    g_free(chain);
}

static int resume_ending(struct chain *chain)
{
    chain->file = chain->ending.file;
    return chain->ending.outcome;
}

/* A step behind the CREATE may have failed in a round that had no CLOSE. */
static int close_own_files(struct chain *chain, int outcome)
{
    struct file *open = chain->own[0].open ? &chain->own[0] : &chain->own[1];

    if (!open->open)
        return outcome;
    chain->ending.outcome = outcome;
    chain->ending.file = chain->file;
    chain->file = open;
    chain_close(chain);
    return chain_send(chain, resume_ending);
}

static void run(struct chain *chain, continuation *then)
{
    int outcome = then(chain);

    if (outcome != CHAIN_SENT && close_own_files(chain, outcome) != CHAIN_SENT)
        end_call(chain, outcome);
}

void chain_begin(struct call *call, continuation *first)
{
    chain_begin_on(call, NULL, first, NULL);
}

void chain_begin_on(struct call *call, struct file *handle, continuation *first,
                    void (*on_end)(struct file *handle))
{
    struct chain *chain = g_new0(struct chain, 1);

    chain->call = call;
    chain->file = handle ? handle : &chain->own[0];
    chain->handle = handle;
    chain->on_end = on_end;
    chain->in_steps = call->request.flags & WIRE_IN_STEPS;
    chain->waiting.data = chain;
    run(chain, first);
}

int chain_send(struct chain *chain, continuation *then)
{
    clear_results(chain);
    chain->then = then;
    /* A call that is under way goes before those that have not begun. */
    if (chain->sent_at)
        g_queue_push_head_link(&waiting, &chain->waiting);
    else
        g_queue_push_tail_link(&waiting, &chain->waiting);
    return CHAIN_SENT;
}

int chain_pause(struct chain *chain, continuation *then, usec_t duration)
{
    clear_results(chain);
    chain->then = then;
    pause_for(chain, duration);
    return CHAIN_SENT;
}

/* Rivals pause for different times, so that they do not meet again. */
int chain_retry(struct chain *chain, continuation *then, usec_t waited)
{
    usec_t longest = CLAMP(waited / 2, RETRY_PAUSE_MIN, RETRY_PAUSE_MAX);

    return chain_pause(chain, then, g_random_int_range(0, (int)longest));
}

void step_split(struct step *step, uint32_t length)
{
    insert(step->chain, step_next(step),
           (struct step){.command = step->command,
                         .offset = step->offset + length,
                         .length = step->length - length,
                         .data = step->data + length});
    step->length = length;
}

static bool is_followed_by_success(const struct step *step)
{
    while (!step->was_last) {
        step = step_next(step);
        if (!step->status)
            return true;
    }
    return false;
}

/* `earlier` is the last status other than 0 in the same round. A failure may be passed along. */
static bool was_not_served(const struct step *step, uint32_t earlier)
{
    uint32_t status = step->status;

    if (!step->in_compound || !status || step_is_end(step))
        return false;
    if (status == STATUS_INTERNAL_ERROR || status == STATUS_FILE_CLOSED || status == earlier)
        return true;
    /* Whatever its status, such a CLOSE may have left the file open. */
    if (earlier && step->command == SMB2_CLOSE)
        return true;
    return (status == STATUS_NOT_SUPPORTED || status == STATUS_INVALID_PARAMETER) &&
           !is_followed_by_success(step);
}

static void learn_from(const struct step *step)
{
    struct chain *chain = step->chain;

    if (!step->status)
        message_note_success(step);
    if (step != chain->suspect)
        return;
    /* Only this status says that the step's place in the compound was at fault. */
    if (step->status != chain->suspect_status)
        message_note_refusal(&chain->call->reply, step->command,
                             chain->suspect_was_last ||
                                 chain->suspect_status != STATUS_INTERNAL_ERROR);
    chain->suspect = NULL;
}

static bool is_before_first_write(const struct chain *chain)
{
    const struct step *write = chain_find(chain, SMB2_WRITE, 0);

    return write && !write->done;
}

static void plan_to_redo(struct chain *chain, struct step *first)
{
    bool has_file = chain->file->open || first->command == SMB2_CREATE;

    chain->in_steps = true;
    for (struct step *step = first; step; step = step_next(step)) {
        packet_release(&step->packet);
        step->done = false;
    }
    if (has_file)
        return;
    if (++chain->redone > REDONE_MAX) {
        step_fail(first, STATUS_INTERNAL_ERROR);
        return;
    }
    if (chain->is_bound_to_handle && is_before_first_write(chain)) {
        step_fail(first, STATUS_FILE_INVALID);
        return;
    }
    chain->reopens = true;
    chain->closed_with_facts = false;
    insert_open(chain, first);
}

/* Returns whether a pause is due. */
static bool take_round(struct chain *chain)
{
    struct step *redo = NULL;
    uint32_t earlier = 0;
    bool declined = false;

    FOR_EACH_STEP(step, chain) {
        if (step->done)
            continue;
        /* The rest of a short write, behind which the compound has gone on. */
        if (!step->packet.request) {
            if (!redo && step_next(step) && step_next(step)->packet.request)
                redo = step;
            continue;
        }
        if (status_is_transient(step->status) && pause_is_allowed(chain, step->status)) {
            declined = true;
            redo = redo ? redo : step;
        } else if (was_not_served(step, earlier)) {
            if (!redo && !earlier) {
                chain->suspect = step;
                chain->suspect_status = step->status;
                chain->suspect_was_last = step->was_last;
            }
            redo = redo ? redo : step;
        } else if (!redo || step->command == SMB2_CLOSE) {
            learn_from(step);
            step_take_answer(step);
        }
        earlier = step->status ? step->status : earlier;
    }
    if (redo && !chain->status)
        plan_to_redo(chain, redo);
    if (!declined && !redo && !chain->reopens)
        chain->declined_since = 0;
    return declined;
}

/* After a failure, only a CLOSE of an open file is left to do. */
static struct step *next_step(struct chain *chain)
{
    FOR_EACH_STEP(step, chain) {
        bool closes = step->command == SMB2_CLOSE;

        if (step->done || (closes && !chain->file->open) || (chain->status && !closes))
            continue;
        packet_release(&step->packet);
        return step;
    }
    return NULL;
}

static void step_answered(struct packet *packet)
{
    struct step *step = (struct step *)((char *)packet - offsetof(struct step, packet));
    struct chain *chain = step->chain;

    if (packet->answer.status == STATUS_PENDING) {
        if (chain->on_pending)
            chain->on_pending(chain);
        return;
    }
    step->status = packet->answer.status;
    in_flight -= step->command != SMB2_CHANGE_NOTIFY;
    if (step->in_compound)
        chain->call->reply.flags |= REPLY_WAS_COMPOUND;
    if (--chain->unanswered)
        return;
    if (take_round(chain))
        pause_begin(chain);
    else
        g_queue_push_head_link(&waiting, &chain->waiting);
}

static unsigned send_message(struct step *first)
{
    struct chain *chain = first->chain;

    for (struct step *step = first; step; step = step_next(step)) {
        uint32_t fitting = step_fit(step);

        if (step_is_transfer(step) && fitting < step->length)
            step_split(step, fitting);
    }

    unsigned count = message_send(first, !in_flight, step_answered);
    chain->unanswered += count;
    in_flight += first->command == SMB2_CHANGE_NOTIFY ? 0 : count;
    return count;
}

static bool goes_side_by_side(const struct step *step)
{
    return step->bursts || step_is_transfer(step);
}

/* False if it has to wait for credits. */
static bool send_round(struct chain *chain, struct step *step)
{
    unsigned count = send_message(step);

    if (!count && !in_flight) {
        message_note_shortage();
        count = send_message(step);
    }
    if (!count)
        return false;
    chain->sent_at = clock_now();
    chain->call->reply.trips++;
    while (count == 1 && goes_side_by_side(step) && (step = step_next(step)) &&
           goes_side_by_side(step))
        count = send_message(step);
    return true;
}

void chains_pump(void)
{
    for (struct chain *chain; (chain = pause_take_due());)
        g_queue_push_tail_link(&waiting, &chain->waiting);
    for (GList *link; (link = g_queue_pop_head_link(&waiting));) {
        struct chain *chain = link->data;
        struct step *step = next_step(chain);

        if (!step) {
            chain->finished = true;
            run(chain, chain->then);
        } else if (!send_round(chain, step)) {
            g_queue_push_head_link(&waiting, link);
            return;
        }
    }
}
