/*
 * A WRITE. remote.h says what the steps of its intent mean.
 *
 * A server cannot make a step depend on what an earlier one has found. So a change to a file that
 * exists takes two messages, the first of which identifies the file. A new file takes one.
 */
#include "private.h"

#define TICKS_PER_MICROSECOND 10

static const struct lock_range END_OF_FILE = {LOCK_APPEND, LOCK_APPEND + 1, LOCK_TYPE_EXCLUSIVE};

struct writing {
    int error;    /* the outcome, while the file is being closed */
    bool checked; /* it is the expected file */
    bool was_open;
    usec_t began;
    bool flushes_directory; /* in place of a file that may not be opened for a flush */
};

/* Whole microseconds, so that the result is the same as through the library. */
static uint64_t encode_time(int64_t ticks)
{
    uint64_t time = smb2_time_from_ticks(ticks);

    return htole64(MAX(time - time % TICKS_PER_MICROSECOND, TICKS_PER_MICROSECOND));
}

void add_times(struct chain *chain, unsigned steps)
{
    const struct remote_intent *intent = &chain->call->request.intent;
    const struct file_basic_information basic = {
        .accessed = steps & INTENT_SET_ATIME ? encode_time(intent->atime) : 0,
        .written = steps & INTENT_SET_MTIME ? encode_time(intent->mtime) : 0,
    };

    chain_set(chain, FILE_BASIC_INFORMATION, BYTES_OF(basic))->optional =
        steps & INTENT_MTIME_IF_ALLOWED;
}

void add_sparse_mark(struct chain *chain)
{
    chain_add(chain,
              (struct step){.command = SMB2_IOCTL, .optional = true, .class = FSCTL_SET_SPARSE});
}

static void add_zeroing(struct chain *chain, struct byte_range range)
{
    const uint64_t bounds[] = {htole64(range.start), htole64(range.end)};

    chain_add(chain, (struct step){.command = SMB2_IOCTL,
                                   .class = FSCTL_SET_ZERO_DATA,
                                   .input = g_bytes_new(bounds, sizeof(bounds))});
}

void add_attributes(struct chain *chain, uint32_t dos)
{
    dos &= ~DOS_NORMAL;

    const struct file_basic_information basic = {.attributes = htole32(dos ? dos : DOS_NORMAL)};
    chain_set(chain, FILE_BASIC_INFORMATION, BYTES_OF(basic));
}

static void add_size(struct chain *chain, uint64_t size)
{
    uint64_t end = htole64(size);

    chain_set(chain, FILE_END_OF_FILE_INFORMATION, BYTES_OF(end));
}

static bool changes_data(const struct wire_request *request)
{
    return request->length || request->intent.steps & INTENT_DATA_STEPS;
}

/* What a close would do. A server may move the mtime at any later time unless it is set. */
static void add_finish(struct chain *chain, bool is_written)
{
    struct remote_intent *intent = &chain->call->request.intent;

    if (is_written && !(intent->steps & INTENT_SET_MTIME)) {
        intent->mtime = clock_date();
        intent->steps |= INTENT_MTIME_IF_ALLOWED;
        add_times(chain, INTENT_SET_MTIME | INTENT_MTIME_IF_ALLOWED);
    }
    chain_identify(chain);
    if (chain->file->end_is_locked)
        add_lock(chain, &END_OF_FILE, 1, true);
}

static void add_changes(struct chain *chain)
{
    const struct writing *writing = chain->state;
    const struct wire_request *request = &chain->call->request;
    const struct remote_intent *intent = &request->intent;
    const struct file *file = chain->file;
    uint32_t dos = file->open ? file->facts.dos : 0;

    if (intent->steps & INTENT_SPARSE && !(dos & DOS_SPARSE))
        add_sparse_mark(chain);
    if (intent->steps & INTENT_CUT && (intent->cut || !(intent->steps & INTENT_CREATE)))
        add_size(chain, intent->cut);
    if (request->length)
        chain_add(chain, (struct step){.command = SMB2_WRITE,
                                       .offset = request->offset,
                                       .length = request->length,
                                       .data = chain->call->data});
    if (intent->steps & INTENT_ZERO)
        add_zeroing(chain, intent->zeroed);
    if (intent->steps & INTENT_RESIZE)
        add_size(chain, intent->size);
    bool is_written = changes_data(request) || (file->open && file->written);
    /* The other bits must stay, and a write has set the archive bit since they were read. */
    if (intent->steps & INTENT_SET_READONLY && intent->readonly != !!(dos & DOS_READONLY))
        add_attributes(chain, (dos & ~DOS_READONLY) | (intent->readonly ? DOS_READONLY : 0) |
                                  (is_written ? DOS_ARCHIVE : 0));
    if (intent->steps & INTENT_TIME_STEPS && chain->opening.access)
        add_times(chain, intent->steps);
    if (request->flags & WIRE_FINISH)
        add_finish(chain, changes_data(request) || file->has_old_facts);
    if (request->flags & REMOTE_FLUSH && !writing->flushes_directory)
        chain_add(chain, (struct step){.command = SMB2_FLUSH, .optional = true});
    /* A read-only file could not be opened again for a step that the server has declined. */
    if (call_closes_file(chain->call))
        chain_close(chain)->waits = intent->steps & INTENT_SET_READONLY && intent->readonly &&
                                    (changes_data(request) || request->flags & REMOTE_FLUSH);
}

/* The steps that some servers do not allow can still fail for a real reason. */
static int error_of_optional_steps(const struct chain *chain)
{
    FOR_EACH_STEP(step, chain) {
        bool unsupported =
            step->status == STATUS_NOT_SUPPORTED || step->status == STATUS_INVALID_DEVICE_REQUEST;
        int error = step->optional && !unsupported && step->command != SMB2_LOCK &&
                            step->command != SMB2_IOCTL
                        ? session_status_error(step->status)
                        : 0;

        if (step->command == SMB2_SET_INFO)
            error = intent_mtime_error(&chain->call->request.intent, error);
        if (error)
            return error;
    }
    return 0;
}

/*
 * If Samba has stored no time of birth it reports the earliest of the other times, which a read can
 * move as far as the mtime. Where it can store one, it has done so after a write.
 */
static int64_t born_by(const struct file *file, const struct file_facts *latest)
{
    if (latest->attr.born != file->facts.attr.born ||
        (latest->born_may_be_derived && !file->written))
        return 0;
    return latest->attr.born && latest->born_may_be_derived
               ? MAX(latest->attr.born, latest->attr.mtime)
               : latest->attr.born;
}

static int end_write(struct chain *chain)
{
    const struct writing *writing = chain->state;

    if (writing->error || !writing->flushes_directory)
        return writing->error;
    return flush_directory(chain);
}

static int take_description(struct chain *chain)
{
    struct wire_reply *reply = &chain->call->reply;
    struct attr written = reply->attr;

    if (chain->status)
        return chain_error(chain);
    reply->attr = chain->file->facts.attr;
    return attr_same_file(&reply->attr, &written) ? end_write(chain) : -ESTALE;
}

static int report_final_version(struct chain *chain)
{
    struct wire_reply *reply = &chain->call->reply;

    if (!intent_changes_file(&chain->call->request.intent, chain->call->request.length) &&
        !chain->file->written)
        return end_write(chain);
    reply->born_by = 0;
    if (!chain->closed_with_facts) {
        chain_open(chain, (struct opening){.path = chain->call->path});
        chain_close(chain);
        return chain_send(chain, take_description);
    }
    chain->closed.attr.id = reply->attr.id;
    reply->attr = chain->closed.attr;
    reply->born_by = born_by(chain->file, &chain->closed);
    return end_write(chain);
}

static int check(struct chain *chain)
{
    const struct file_facts *facts = &chain->file->facts;

    ((struct writing *)chain->state)->checked = true;
    chain->call->reply.born_by = facts->born_may_be_derived ? 0 : facts->attr.born;
    return call_check_expected(chain->call, &facts->attr, facts->attr.born);
}

/*
 * A handle on the wrong file must not stay, unless other requests may be using it. A lock handle
 * keeps the end of the file only for an append that is going to be tried again.
 */
static int fail_and_close(struct chain *chain, int error)
{
    struct writing *writing = chain->state;

    writing->error = error;
    if (chain->file->locks && chain->file->end_is_locked && error != -REMOTE_ECHANGED) {
        add_lock(chain, &END_OF_FILE, 1, true);
        chain->file->end_is_locked = false;
    }
    if (call_closes_file(chain->call) || (error == -ESTALE && !writing->was_open))
        chain_close(chain);
    return chain_send(chain, end_write);
}

static int open_file(struct chain *chain, uint32_t access);

static int take_failed_open(struct chain *chain)
{
    struct writing *writing = chain->state;
    struct call *call = chain->call;
    unsigned steps = call->request.intent.steps;

    /* Attributes can be set on a file that is read-only, and an mtime may not matter. */
    if (chain->status == STATUS_ACCESS_DENIED && !changes_data(&call->request)) {
        if (call->request.flags & REMOTE_FLUSH && !writing->flushes_directory) {
            writing->flushes_directory = true;
            return open_file(chain, steps & INTENT_ATTRIBUTE_STEPS ? ACCESS_WRITE_ATTRIBUTES : 0);
        }
        if (steps & INTENT_MTIME_IF_ALLOWED && !(steps & INTENT_SET_READONLY) &&
            chain->opening.access)
            return open_file(chain, 0);
    }
    call->reply.flags |= chain->reopens ? 0 : REPLY_UNTOUCHED;
    if (chain->status == STATUS_DELETE_PENDING && steps & INTENT_CREATE)
        return -EBUSY;
    if (chain->status != STATUS_FILE_IS_A_DIRECTORY)
        return end_with_status(chain);
    call->reply.attr = (struct attr){.flags = ATTR_DIRECTORY};
    return steps & INTENT_CREATE ? -EEXIST : -ESTALE;
}

static int take_changes(struct chain *chain)
{
    const struct writing *writing = chain->state;

    if (chain->status && chain->failed == SMB2_CREATE)
        return take_failed_open(chain);
    if (chain->status == STATUS_FILE_INVALID && chain->is_bound_to_handle && !chain->reopens)
        return open_file(chain, ACCESS_TO_WRITE);

    int error = chain->status ? chain_error(chain) : error_of_optional_steps(chain);
    if (!error && !writing->checked && (error = check(chain))) {
        if (!intent_changes_file(&chain->call->request.intent, chain->call->request.length))
            chain->call->reply.flags |= REPLY_UNTOUCHED;
        return fail_and_close(chain, error);
    }
    if (error)
        return chain->file->locks ? fail_and_close(chain, error) : error;
    if (chain->call->request.flags & WIRE_FINISH) {
        chain->file->has_old_facts = chain->file->end_is_locked = false;
        chain->call->reply.attr = chain->file->facts.attr;
        chain->call->reply.born_by = 0;
    }
    return chain->file->open ? 0 : report_final_version(chain);
}

static int take_identity(struct chain *chain)
{
    if (chain->status && chain->failed == SMB2_CREATE)
        return take_failed_open(chain);

    int error = chain->status ? chain_error(chain) : check(chain);
    if (error) {
        chain->call->reply.flags |= REPLY_UNTOUCHED;
        return fail_and_close(chain, error);
    }
    add_changes(chain);
    return chain_send(chain, take_changes);
}

static int lock_end(struct chain *chain);

static int take_locked_end(struct chain *chain)
{
    const struct writing *writing = chain->state;
    int error = chain->status ? 0 : lock_step_error(chain_find(chain, SMB2_LOCK, 0));
    usec_t waited = clock_now() - writing->began;

    chain->file->end_is_locked = chain->file->open && !chain->status && !error;
    if (error != -EAGAIN)
        return take_identity(chain);
    if (waited < setup->timeout)
        return chain_retry(chain, lock_end, waited);
    chain->call->reply.flags |= REPLY_UNTOUCHED;
    return fail_and_close(chain, -EBUSY);
}

static int lock_end(struct chain *chain)
{
    add_lock(chain, &END_OF_FILE, 1, false);
    chain_identify(chain);
    return chain_send(chain, take_locked_end);
}

/* Whether the file can be checked afterwards, or needs no check. */
static bool goes_in_one(const struct wire_request *request)
{
    const struct remote_intent *intent = &request->intent;

    if (intent->steps & INTENT_CREATE || !intent_changes_file(intent, request->length))
        return true;
    return intent->steps & INTENT_BY_NAME && !(intent->steps & INTENT_SET_READONLY);
}

static int open_file(struct chain *chain, uint32_t access)
{
    const struct call *call = chain->call;

    chain_open(chain, (struct opening){
                          .path = call->path,
                          .access = access,
                          .options = MUST_BE_FILE,
                          .creates = call->request.intent.steps & INTENT_CREATE,
                          .lease = call->request.flags & REMOTE_APPEND_FOLLOWS
                                       ? LEASE_READ | LEASE_HANDLE | LEASE_WRITE
                                       : 0,
                      });
    if (call->request.intent.steps & INTENT_APPEND)
        return lock_end(chain);
    if (!goes_in_one(&call->request))
        return chain_send(chain, take_identity);
    add_changes(chain);
    return chain_send(chain, take_changes);
}

/* Whether a lease shows that nobody else can have changed the file, or is about to. */
static bool is_exclusive(const struct file *file)
{
    return file->locks ? file->lease & LEASE_WRITE : clock_now() < file->exclusive_until;
}

/* Whether the request needs to know the version that the file has now. */
static bool needs_query(const struct chain *chain)
{
    const struct wire_request *request = &chain->call->request;
    const struct file *file = chain->file;
    bool only_identifies = !request->intent.steps && !request->length &&
                           !(request->flags & (REMOTE_ONCE | REMOTE_FLUSH));

    if (!file->has_old_facts && is_exclusive(file))
        return false;
    return only_identifies || request->intent.steps & INTENT_IF_UNCHANGED;
}

int start_write(struct chain *chain)
{
    const struct wire_request *request = &chain->call->request;
    const struct remote_intent *intent = &request->intent;
    struct writing *writing = g_new0(struct writing, 1);

    chain->state = writing;
    writing->was_open = chain->file->open;
    writing->began = clock_now();
    chain->is_bound_to_handle = intent->steps & INTENT_APPEND;
    if (request->offset > INT64_MAX - request->length || intent->cut > INT64_MAX ||
        intent->size > INT64_MAX) {
        chain->call->reply.flags |= REPLY_UNTOUCHED;
        return fail_and_close(chain, -EFBIG);
    }
    if (!writing->was_open) {
        bool needs_less = intent_sets_only_attributes(intent, request->length) &&
                          !(request->flags & REMOTE_FLUSH);

        return open_file(chain, needs_less ? ACCESS_WRITE_ATTRIBUTES : ACCESS_TO_WRITE);
    }
    chain_open(chain, (struct opening){.path = chain->call->path,
                                       .access = ACCESS_TO_WRITE,
                                       .options = MUST_BE_FILE});
    /* A lease protects one request, since its break is answered only after that. */
    if (intent->steps & INTENT_APPEND && !chain->file->end_is_locked &&
        !(is_exclusive(chain->file) && request->flags & (REMOTE_ONCE | WIRE_FINISH)))
        return lock_end(chain);
    if (needs_query(chain))
        chain_identify(chain);
    return chain_send(chain, take_identity);
}
