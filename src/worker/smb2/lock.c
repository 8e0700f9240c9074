/*
 * Brings the locks of a lock handle on the server into line with what the daemon wants.
 *
 * While a lease says that nobody else has the file open, the server is told nothing.
 *
 * Some changes let go of bytes for a moment. So every mount takes the *gate*, one reserved byte,
 * while it locks anything: shared to add a lock, and exclusive for such a change or for a test.
 * Other programs know no gate. If one of them gets in, the locks count as lost.
 */
#include <string.h>

#include "lock_plan.h"
#include "private.h"

/* Samba reads only the low byte of a request's count, and ignores the other ranges. */
#define RANGES_PER_REQUEST 64
#define PIECES_MAX (2 * REMOTE_LOCKS_MAX)
/* A mount holds the gate for a few round trips, unless its connection has died meanwhile. */
#define GATE_SHARE_OF_TIMEOUT 3
/* A server ends a lease 35 seconds after a break that has not reached us. */
#define LEASE_SILENCE_MAX (10 * SECOND)

struct locks {
    GArray *wanted;
    GArray *held; /* the exact ranges on the server */
    bool has_gate;
    bool lost;

    /* Of the call that has its turn. */
    GArray *target;
    struct lock_plan plan;
    unsigned move;
    bool skips_gate;
    bool needs_gate;
    bool needs_facts; /* from after the locks were added */
    usec_t gate_wanted_since;
    int error;
    continuation *then; /* runs with `error` set */
};

static const struct lock_range GATE = {LOCK_GATE, LOCK_GATE + 1, LOCK_TYPE_EXCLUSIVE};

void locks_free(struct locks *locks)
{
    if (!locks)
        return;
    g_array_unref(locks->wanted);
    g_array_unref(locks->held);
    g_array_unref(locks->target);
    lock_plan_clear(&locks->plan);
    g_free(locks);
}

bool locks_are_lost(const struct file *file)
{
    return file->locks && file->locks->lost;
}

void add_lock(struct chain *chain, const struct lock_range *ranges, unsigned count, bool unlocks)
{
    chain_add(chain, (struct step){.command = SMB2_LOCK,
                                   .optional = true,
                                   .input = encode_lock_input(ranges, count, unlocks)});
}

int lock_step_error(const struct step *step)
{
    if (step->status == STATUS_LOCK_NOT_GRANTED || step->status == STATUS_FILE_LOCK_CONFLICT)
        return -EAGAIN;
    return session_status_error(step->status);
}

static int error_of_lock(const struct chain *chain, unsigned n)
{
    return lock_step_error(chain_find(chain, SMB2_LOCK, n));
}

static void assign(GArray *ranges, const GArray *other)
{
    g_array_set_size(ranges, 0);
    g_array_append_vals(ranges, other->data, other->len);
}

static int conclude(struct chain *chain, int error)
{
    chain->file->locks->error = error;
    return chain->file->locks->then(chain);
}

static int next_move(struct chain *chain);

/* How many of the move's unlocks and locks go in its next message. */
static void count_next_part(const struct lock_move *move, unsigned *unlocks, unsigned *locks)
{
    *unlocks = MIN(move->unlocks->len, RANGES_PER_REQUEST);
    *locks = *unlocks < move->unlocks->len ? 0 : MIN(move->locks->len, RANGES_PER_REQUEST);
}

static int take_move(struct chain *chain)
{
    struct locks *locks = chain->file->locks;
    const struct lock_move *move = &locks->plan.moves[locks->move];
    unsigned unlocked;
    unsigned locked;

    count_next_part(move, &unlocked, &locked);

    int error = locked ? error_of_lock(chain, !!unlocked) : 0;
    /* Nobody can say what the server still has. */
    locks->lost |= unlocked && error_of_lock(chain, 0);
    lock_list_remove(locks->held, move->unlocks, unlocked);
    if (error || locks->lost)
        return conclude(chain, locks->lost ? -REMOTE_ELOST : error);
    g_array_append_vals(locks->held, move->locks->data, locked);
    g_array_remove_range(move->unlocks, 0, unlocked);
    g_array_remove_range(move->locks, 0, locked);
    return next_move(chain);
}

static int next_move(struct chain *chain)
{
    struct locks *locks = chain->file->locks;

    for (; locks->move < LOCK_MOVES; locks->move++) {
        const struct lock_move *move = &locks->plan.moves[locks->move];
        unsigned unlocked;
        unsigned locked;

        count_next_part(move, &unlocked, &locked);
        if (unlocked)
            add_lock(chain, lock_range_at(move->unlocks, 0), unlocked, true);
        if (locked)
            add_lock(chain, lock_range_at(move->locks, 0), locked, false);
        if (unlocked || locked)
            return chain_send(chain, take_move);
    }
    return conclude(chain, 0);
}

static int ask_for_gate(struct chain *chain);

static int take_gate(struct chain *chain)
{
    struct locks *locks = chain->file->locks;
    int error = error_of_lock(chain, 0);
    usec_t waited = clock_now() - locks->gate_wanted_since;

    locks->has_gate = !error;
    if (error && error != -EAGAIN)
        return conclude(chain, error);
    /* A program's lock that reaches this far covers the byte beside the gate too, and may last. */
    locks->skips_gate =
        error && (error_of_lock(chain, 1) || waited > setup->timeout / GATE_SHARE_OF_TIMEOUT);
    return !error || locks->skips_gate ? next_move(chain)
                                       : chain_retry(chain, ask_for_gate, waited);
}

static int ask_for_gate(struct chain *chain)
{
    uint64_t offset = LOCK_SPARE + g_random_int_range(0, LOCK_SPARE_BYTES);
    const struct lock_range spare = {offset, offset + 1, LOCK_TYPE_EXCLUSIVE};

    add_lock(chain, &GATE, 1, false);
    add_lock(chain, &spare, 1, false);
    add_lock(chain, &spare, 1, true);
    return chain_send(chain, take_gate);
}

static int take_addition(struct chain *chain)
{
    struct locks *locks = chain->file->locks;
    const GArray *added = locks->plan.moves[0].locks;
    int error = error_of_lock(chain, 0);

    /* It may have been the gate that was taken. One who waits will ask again anyway. */
    if (error == -EAGAIN && !(chain->call->request.flags & REMOTE_POLLS))
        return ask_for_gate(chain);
    if (error)
        return conclude(chain, error);
    g_array_append_vals(locks->held, added->data, added->len);
    locks->needs_facts &= chain->status != 0;
    locks->move = 1;
    return next_move(chain);
}

/* The usual case takes one message: the gate and the new locks together, and the gate again. */
static int add_through_gate(struct chain *chain)
{
    g_autoptr(GArray) added = g_array_copy(chain->file->locks->plan.moves[0].locks);
    const struct lock_range shared_gate = {GATE.start, GATE.end, LOCK_TYPE_SHARED};

    g_array_prepend_val(added, shared_gate);
    add_lock(chain, lock_range_at(added, 0), added->len, false);
    add_lock(chain, &GATE, 1, true);
    chain_identify(chain);
    return chain_send(chain, take_addition);
}

/* Moves towards locks->target. The gate may be held when `then` runs. */
static int reconcile(struct chain *chain, continuation *then)
{
    struct locks *locks = chain->file->locks;
    bool is_gated = locks->has_gate || locks->skips_gate;

    locks->then = then;
    locks->move = 0;
    locks->gate_wanted_since = clock_now();
    lock_plan_make(&locks->plan, locks->held, locks->target);
    if (locks->plan.pieces > PIECES_MAX && !lock_ranges_cover_all(locks->wanted, locks->target))
        return conclude(chain, -ENOLCK);
    if (!is_gated && (locks->needs_gate || locks->plan.lets_go ||
                      locks->plan.moves[0].locks->len >= RANGES_PER_REQUEST))
        return ask_for_gate(chain);
    return !is_gated && locks->plan.adds ? add_through_gate(chain) : next_move(chain);
}

static int report(struct chain *chain)
{
    struct locks *locks = chain->file->locks;
    struct wire_reply *reply = &chain->call->reply;

    locks->skips_gate = locks->needs_gate = locks->needs_facts = false;
    if (locks->lost) {
        file_report(chain->file, WIRE_LOCKS_LOST);
        return -REMOTE_ELOST;
    }
    reply->attr = chain->file->facts.attr;
    reply->flags |= (locks->wanted->len ? REPLY_HOLDS_LOCKS : 0) |
                    (chain->file->lease & LEASE_WRITE ? REPLY_LEASED : 0) |
                    (chain->opening.access == ACCESS_READ_DATA ? REPLY_READ_ONLY : 0);
    return locks->error;
}

static int take_facts(struct chain *chain)
{
    chain->file->locks->lost |= chain->status != 0;
    return report(chain);
}

static int leave_gate(struct chain *chain)
{
    struct locks *locks = chain->file->locks;
    bool needs_facts = locks->needs_facts && !locks->error && !locks->lost;

    if (!locks->has_gate && !needs_facts)
        return report(chain);
    if (locks->has_gate)
        add_lock(chain, &GATE, 1, true);
    if (needs_facts)
        chain_identify(chain);
    locks->has_gate = false;
    return chain_send(chain, take_facts);
}

static int take_restoration(struct chain *chain)
{
    struct locks *locks = chain->file->locks;

    locks->lost |= locks->error && locks->error != -EOPNOTSUPP;
    locks->error = chain->state ? *(int *)chain->state : 0;
    return leave_gate(chain);
}

int locks_restore(struct chain *chain)
{
    struct locks *locks = chain->file->locks;

    if (locks->lost)
        return leave_gate(chain);
    assign(locks->target, locks->wanted);
    return reconcile(chain, take_restoration);
}

static int take_outcome(struct chain *chain)
{
    struct locks *locks = chain->file->locks;

    if (!locks->error || locks->error == -EOPNOTSUPP)
        reply_note_trait(&chain->call->reply, TRAIT_LOCKS, !locks->error);
    if (!locks->error && !(chain->call->request.flags & REMOTE_TEST)) {
        assign(locks->wanted, locks->target);
        return leave_gate(chain);
    }
    chain->state = g_memdup2(&locks->error, sizeof(locks->error));
    locks->needs_gate = false;
    return locks_restore(chain);
}

static int change_locks(struct chain *chain)
{
    const struct wire_request *request = &chain->call->request;
    struct locks *locks = chain->file->locks;
    bool tests = request->flags & REMOTE_TEST;

    g_array_set_size(locks->target, 0);
    g_array_append_vals(locks->target, chain->call->data,
                        request->length / sizeof(struct lock_range));
    locks->error = 0;
    if (!(chain->file->lease & LEASE_WRITE)) {
        locks->needs_gate = tests;
        locks->needs_facts = !tests && !lock_ranges_cover_all(locks->wanted, locks->target);
        return reconcile(chain, take_outcome);
    }
    if (!tests)
        assign(locks->wanted, locks->target);
    return report(chain);
}

static int end_as_stale(struct chain *chain G_GNUC_UNUSED)
{
    return -ESTALE;
}

static int open_lock_handle(struct chain *chain, uint32_t access);

static int take_lock_handle(struct chain *chain)
{
    struct file *file = chain->file;
    uint32_t access = chain->opening.access;
    int error = chain_error(chain);

    if (!file->open && (error == -EACCES || error == -EBUSY || error == -EROFS) &&
        access != ACCESS_READ_DATA)
        return open_lock_handle(chain, ACCESS_READ_DATA);
    if (!file->open && error == -EACCES && !(chain->call->request.flags & WIRE_READ_ONLY)) {
        chain->call->request.flags |= WIRE_READ_ONLY;
        return open_lock_handle(chain, ACCESS_TO_WRITE);
    }
    /* One who shares the file with nobody holds as good as a lock. */
    if (!file->open)
        return chain->status == STATUS_SHARING_VIOLATION ? -EAGAIN : end_with_status(chain);
    if (error || call_check_expected(chain->call, &file->facts.attr, 0)) {
        chain_close(chain);
        return chain_send(chain, end_as_stale);
    }
    file->locks = g_new(struct locks, 1);
    *file->locks = (struct locks){
        .wanted = lock_ranges_new(), .held = lock_ranges_new(), .target = lock_ranges_new()};
    return change_locks(chain);
}

static int open_lock_handle(struct chain *chain, uint32_t access)
{
    chain_open(chain, (struct opening){.path = chain->call->path,
                                       .access = access,
                                       .options = MUST_BE_FILE,
                                       .lease = LEASE_READ | LEASE_HANDLE | LEASE_WRITE});
    return chain_send(chain, take_lock_handle);
}

static int use_lock_handle(struct chain *chain)
{
    if (chain->file->lease & LEASE_WRITE)
        chain->call->reply.flags |= REPLY_UNDISTURBED;
    return change_locks(chain);
}

/* Our own writes have to go through this handle, so it can write if the server allows that. */
int start_lock(struct chain *chain)
{
    bool only_reads = chain->call->request.flags & WIRE_READ_ONLY;

    if (call_closes_file(chain->call))
        return -ENOLCK;
    if (!chain->file->open)
        return open_lock_handle(chain, ACCESS_READ_DATA | (only_reads ? 0 : ACCESS_TO_WRITE));
    if (!(chain->file->lease & LEASE_WRITE) || clock_now() - shared->heard_at < LEASE_SILENCE_MAX)
        return use_lock_handle(chain);
    chain_identify(chain);
    return chain_send(chain, use_lock_handle);
}

/* Covers its data and its hole. */
static struct byte_range write_span(const struct wire_request *write)
{
    struct byte_range data = {write->offset, write->offset + write->length};
    struct byte_range hole = write->intent.zeroed;

    if (!(write->intent.steps & INTENT_ZERO))
        return data;
    return write->length ? (struct byte_range){MIN(data.start, hole.start), MAX(data.end, hole.end)}
                         : hole;
}

/* The server refuses a write under a shared lock, even one of the same handle. */
bool locks_hinder_write(const struct file *file, const struct wire_request *write)
{
    struct byte_range span = write_span(write);

    for (unsigned i = 0; file->locks && span.start < span.end && i < file->locks->held->len; i++) {
        const struct lock_range *held = lock_range_at(file->locks->held, i);

        if (held->type == LOCK_TYPE_SHARED && held->end > span.start && held->start < span.end)
            return true;
    }
    return false;
}

static int keep_gate(struct chain *chain G_GNUC_UNUSED)
{
    return 0;
}

int locks_lift(struct chain *chain)
{
    struct byte_range span = write_span(&chain->call->request);
    struct locks *locks = chain->file->locks;

    assign(locks->target, locks->wanted);
    for (uint64_t start = span.start, end; start < span.end; start = end) {
        end = span.end;
        if (lock_ranges_type_at(locks->wanted, start, &end) == LOCK_TYPE_SHARED)
            lock_ranges_set(locks->target, (struct lock_range){start, end, LOCK_TYPE_NONE});
    }
    locks->needs_gate = true;
    return reconcile(chain, keep_gate);
}

static int take_acknowledgement(struct chain *chain)
{
    struct locks *locks = chain->file->locks;

    bool was_exclusive = chain->file->lease & LEASE_WRITE;

    chain->file->lease = 0;
    if (!locks)
        return 0;
    /* The server has tired of waiting, and may have let another client in before our locks. */
    locks->lost |= chain->status && was_exclusive && locks->wanted->len;
    return report(chain);
}

static int acknowledge_break(struct chain *chain)
{
    struct locks *locks = chain->file->locks;

    if (locks) {
        locks->lost |= locks->error && locks->error != -EOPNOTSUPP;
        locks->error = 0;
    }
    if (!chain->file->owes_acknowledgement)
        return take_acknowledgement(chain);
    chain->file->owes_acknowledgement = false;
    chain_add(chain, (struct step){.command = SMB2_OPLOCK_BREAK});
    return chain_send(chain, take_acknowledgement);
}

/* The other client's open waits for our answer, so the locks need no gate. */
int start_yield(struct chain *chain)
{
    struct locks *locks = chain->file->locks;

    if (!locks)
        return acknowledge_break(chain);
    assign(locks->target, locks->wanted);
    locks->skips_gate = true;
    return reconcile(chain, acknowledge_break);
}
