/*
 * Handles for writing that bypass libsmbclient. One compound opens and identifies a file, and one
 * sets its mtime, closes it and reports its final attributes. If the server stops half way through
 * either, the rest is sent again alone.
 */
#include <endian.h>

#include "compound.h"
#include "handle.h"
#include "ntstatus.h"

#define TICKS_PER_MICROSECOND 10

static void run(struct call *call, struct chain *chain)
{
    call->reply.trips++;
    chain_run(chain);
}

static bool parse_facts(const struct chain_link *query, struct file_facts *facts)
{
    struct bytes data;

    return parse_query_reply(query, &data) && parse_file_information(data, facts);
}

static int accept_facts(struct call *call, struct handle *handle, struct file_facts facts)
{
    if (facts.odd_mtime) {
        struct attr by_library;
        int error = name_describe(call, &by_library);

        if (error)
            return error;
        facts.attr.mtime = by_library.mtime;
    }
    handle->facts = facts;
    handle->identified = handle->facts_are_current = true;
    return 0;
}

static int identify(struct call *call, struct handle *handle)
{
    struct smb2_query_info body;
    struct file_facts facts;
    CHAIN(chain);
    const struct chain_link *query = compound_add_query(&chain, &body, handle->smb2);

    run(call, &chain);
    if (query->status)
        return session_status_error(query->status);
    return parse_facts(query, &facts) ? accept_facts(call, handle, facts) : -EIO;
}

static int open_file(struct call *call, struct handle *handle, enum handle_purpose purpose)
{
    uint32_t data_access =
        purpose == OPEN_FOR_ATTRIBUTES ? 0 : ACCESS_WRITE_DATA | ACCESS_APPEND_DATA;
    struct smb2_query_info body;
    struct file_facts facts;
    COMPOUND(compound);

    if (!compound_begin(&compound, call, data_access | ACCESS_WRITE_ATTRIBUTES, MUST_BE_FILE, 0))
        return HANDLE_USE_LIBRARY;
    compound.create.share = htole32(SHARE_READ_WRITE);
    if (purpose == OPEN_TO_CREATE) {
        compound.create.disposition = htole32(DISPOSITION_CREATE);
        compound.create.attributes = htole32(DOS_NORMAL);
    }

    const struct chain_link *create = &compound.chain.links[0];
    const struct chain_link *query = compound_add_query(&compound.chain, &body, OPENED_FILE);
    call->reply.trips++;
    if (purpose == OPEN_TO_CHECK)
        compound_close_and_run(&compound);
    else
        chain_run(&compound.chain);

    /*
     * If access is denied, the library's separate requests show whether the file cannot be opened
     * at all, or only its mtime may not be set.
     */
    if (compound_is_refusal(create->status) ||
        (create->status == STATUS_ACCESS_DENIED && purpose == OPEN_FOR_ATTRIBUTES))
        return HANDLE_USE_LIBRARY;
    if (create->status)
        return session_status_error(create->status);
    if (purpose == OPEN_TO_CHECK)
        return parse_facts(query, &facts) ? accept_facts(call, handle, facts) : HANDLE_USE_LIBRARY;

    /* Only the end of the connection can close a handle whose id is unknown. */
    if (!parse_create_reply(create, &handle->smb2))
        ipc_report_loss();
    handle->ops = &smb2_handle_ops;
    handle->written = purpose == OPEN_TO_CREATE;
    return parse_facts(query, &facts) ? accept_facts(call, handle, facts) : identify(call, handle);
}

/* Writes some of the request's data from `done` on, and adds what the server took to `done`. */
static int write_part(struct call *call, const struct handle *handle, uint32_t *done)
{
    uint32_t room = chain_write_room();
    uint32_t length = MIN(call->request.length - *done, room);
    const struct smb2_write body = {
        .structure_size = htole16(sizeof(body) + 1),
        .data_offset = htole16(SMB2_HEADER_BYTES + sizeof(body)),
        .length = htole32(length),
        .offset = htole64(call->request.offset + *done),
        .file = handle->smb2,
    };
    uint32_t taken;
    CHAIN(chain);

    /* The server has granted no SMB credits, and none can come while no request is outstanding. */
    if (!room)
        ipc_report_loss();

    const struct chain_link *link = chain_add(&chain, SMB2_WRITE, BYTES_OF(body),
                                              (struct bytes){shared->data + *done, length}, 0);
    run(call, &chain);
    if (link->status)
        return session_status_error(link->status);
    if (!parse_write_reply(link, length, &taken))
        return -EIO;
    *done += taken;
    return 0;
}

static int write_data(struct call *call, struct handle *handle)
{
    int error = 0;

    for (uint32_t done = 0; !error && done < call->request.length;)
        error = write_part(call, handle, &done);
    return error;
}

static struct smb2_set_info set_info_body(const struct handle *handle, uint8_t class, size_t length)
{
    return (struct smb2_set_info){
        .structure_size = htole16(sizeof(struct smb2_set_info) + 1),
        .type = INFO_OF_FILE,
        .class = class,
        .length = htole32(length),
        .offset = htole16(SMB2_HEADER_BYTES + sizeof(struct smb2_set_info)),
        .file = handle->smb2,
    };
}

static uint32_t set_info(struct call *call, const struct handle *handle, uint8_t class,
                         struct bytes value)
{
    const struct smb2_set_info body = set_info_body(handle, class, value.length);
    CHAIN(chain);
    const struct chain_link *link = chain_add(&chain, SMB2_SET_INFO, BYTES_OF(body), value, 0);

    run(call, &chain);
    return link->status;
}

static int set_size(struct call *call, struct handle *handle, uint64_t size)
{
    uint64_t end = htole64(size);

    return session_status_error(
        set_info(call, handle, FILE_END_OF_FILE_INFORMATION, BYTES_OF(end)));
}

static int set_readonly(struct call *call, struct handle *handle, bool readonly)
{
    /* The other bits must stay, and a write may have set the archive bit since they were read. */
    int error = handle->facts_are_current ? 0 : identify(call, handle);
    if (error)
        return error;

    uint32_t dos =
        (handle->facts.dos & ~(DOS_READONLY | DOS_NORMAL)) | (readonly ? DOS_READONLY : 0);
    const struct file_basic_information basic = {.attributes = htole32(dos ? dos : DOS_NORMAL)};
    return session_status_error(set_info(call, handle, FILE_BASIC_INFORMATION, BYTES_OF(basic)));
}

static void accept_close_reply(struct call *call, struct handle *handle,
                               const struct chain_link *link)
{
    struct file_facts facts;

    handle->facts_are_current = parse_close_reply(link, &facts) && !facts.odd_mtime;
    if (!handle->facts_are_current)
        return;
    /*
     * If Samba has stored no time of birth it reports the earliest of the other times, which a read
     * can move as far as the mtime. Where it can store one, it has done so after a write.
     */
    if (facts.born != handle->facts.born || (facts.born_may_be_derived && !handle->written))
        call->reply.born_by = 0;
    else if (facts.born && facts.born_may_be_derived)
        call->reply.born_by = MAX(facts.born, facts.attr.mtime);
    else
        call->reply.born_by = facts.born;
    facts.attr.id = handle->facts.attr.id;
    handle->facts = facts;
}

/* Appends a CLOSE to `chain`, runs it, and returns the status of the CLOSE. */
static uint32_t run_with_close(struct call *call, struct handle *handle, struct chain *chain)
{
    /* The real id and not OPENED_FILE, which some servers understand only after a CREATE. */
    const struct smb2_close body = {
        .structure_size = htole16(sizeof(body)),
        .flags = htole16(CLOSE_WITH_ATTRIBUTES),
        .file = handle->smb2,
    };
    struct chain_link *link = chain_add(chain, SMB2_CLOSE, BYTES_OF(body), (struct bytes){0}, 0);

    run(call, chain);
    link->body = (struct bytes){0};
    accept_close_reply(call, handle, link);
    return link->status;
}

static uint32_t close_alone(struct call *call, struct handle *handle)
{
    CHAIN(chain);

    return run_with_close(call, handle, &chain);
}

/* Returns the status of the CLOSE, and gives that of the SET_INFO in `time_status`. */
static uint32_t set_time_and_close(struct call *call, struct handle *handle, uint64_t time,
                                   uint32_t *time_status)
{
    const struct file_basic_information basic = {.accessed = htole64(time),
                                                 .written = htole64(time)};
    const struct smb2_set_info body = set_info_body(handle, FILE_BASIC_INFORMATION, sizeof(basic));
    CHAIN(chain);

    if (call->request.flags & REMOTE_IN_STEPS || !chain_room()) {
        *time_status = set_info(call, handle, FILE_BASIC_INFORMATION, BYTES_OF(basic));
        return close_alone(call, handle);
    }
    const struct chain_link *set =
        chain_add(&chain, SMB2_SET_INFO, BYTES_OF(body), BYTES_OF(basic), 0);
    uint32_t first = run_with_close(call, handle, &chain);
    *time_status = set->status;
    if (!first)
        return 0;

    /* The server either skipped the CLOSE or failed at it. Only a skipped one leaves the handle. */
    uint32_t second = close_alone(call, handle);
    bool was_gone = second == STATUS_FILE_CLOSED || second == STATUS_INVALID_HANDLE;
    return !was_gone && (set->status || compound_is_refusal(first)) ? second : first;
}

static int close_file(struct call *call, struct handle *handle, unsigned *steps)
{
    const struct remote_intent *intent = &call->request.intent;
    int error = *steps & INTENT_SET_READONLY ? set_readonly(call, handle, intent->readonly) : 0;
    uint64_t time = !error && *steps & INTENT_SET_MTIME ? smb2_time_from_ticks(intent->mtime) : 0;
    uint32_t time_status = 0;

    /* Whole microseconds, so that the result is the same as through the library. */
    time -= time % TICKS_PER_MICROSECOND;

    uint32_t status =
        time ? set_time_and_close(call, handle, time, &time_status) : close_alone(call, handle);
    int close_error = handle_note_close(call, handle, session_status_error(status));

    *steps &= ~INTENT_SET_READONLY;
    /*
     * A time that smb2_time_from_ticks() rejects, or that was refused in a compound, is left to the
     * library.
     */
    if (time && !compound_is_refusal(time_status)) {
        *steps &= ~INTENT_SET_MTIME;
        error = intent_mtime_error(intent, session_status_error(time_status));
    }
    return close_error ? close_error : error;
}

const struct handle_ops smb2_handle_ops = {
    .open = open_file,
    .identify = identify,
    .write = write_data,
    .set_size = set_size,
    .close = close_file,
};
