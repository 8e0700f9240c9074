/* The operations that change nothing. */
#include <malloc.h>

#include "cifscache/path.h"
#include "private.h"

/* About 9,000 entries. A longer listing is fetched again, with its directory held open. */
#define LISTING_ROOM (UINT32_C(1) << 20)
#define LONG_LISTING_ROOM (UINT32_C(2) << 20)
/* A read of up to this much goes in one message, so its file is open only for a moment. */
#define BRIEF_READ_BYTES (UINT32_C(128) << 10)
/* A listing of so many entries takes too long to measure the link by. */
#define SLOW_LISTING 100
/* After one of so many, free memory goes back to the system. */
#define LARGE_LISTING 2000

int end_with_status(struct chain *chain)
{
    chain->call->reply.flags |= chain->status == STATUS_DELETE_PENDING ? REPLY_DELETE_PENDING : 0;
    return chain->status == STATUS_PATH_NOT_COVERED ? ask_for_referral(chain) : chain_error(chain);
}

static int report_attr(struct chain *chain)
{
    chain->call->reply.attr = chain->status ? (struct attr){0} : chain->file->facts.attr;
    return end_with_status(chain);
}

static void report_rights(struct chain *chain)
{
    const uint32_t to_add = ACCESS_WRITE_DATA | ACCESS_APPEND_DATA;

    if (chain->file->rights && (chain->file->rights & to_add) != to_add)
        chain->call->reply.flags |= REPLY_WRITE_PROTECTED;
}

static int stat_path(struct chain *chain, struct opening opening, continuation *then)
{
    chain_open(chain, opening);
    chain_close(chain);
    return chain_send(chain, then);
}

static int judge_denial(struct chain *chain)
{
    return chain->status == STATUS_ACCESS_DENIED ? -ENOENT : -EACCES;
}

static int try_missing_name(struct chain *chain)
{
    g_autofree char *parent = g_steal_pointer(&chain->state);
    g_autofree char *name = g_uuid_string_random();

    chain->state = path_join(parent, name);
    if (chain->status ||
        (chain->file->rights & (ACCESS_READ_DATA | ACCESS_WRITE_DATA)) != ACCESS_WRITE_DATA)
        return -EACCES;
    return stat_path(chain, (struct opening){.path = chain->state}, judge_denial);
}

/*
 * In a directory that we may write but not list, Samba denies the names that are missing. If a name
 * that must be missing is denied too, ours counts as free, and creating it will tell for sure.
 */
static int explain_denial(struct chain *chain)
{
    chain->state = path_parent(chain->call->path);
    return stat_path(chain, (struct opening){.path = chain->state, .asks_rights = true},
                     try_missing_name);
}

static int take_stat(struct chain *chain)
{
    if (chain->status == STATUS_ACCESS_DENIED && *chain->call->path)
        return explain_denial(chain);
    if (chain->status == STATUS_STOPPED_ON_SYMLINK)
        return describe_symlink(chain);
    if (!chain->status)
        report_rights(chain);
    FOR_EACH_STEP(step, chain) {
        if (step->class == FILE_STANDARD_INFORMATION && step->done && !step->status)
            parse_link_count(step->output, &chain->file->facts.attr.links);
    }
    return report_attr(chain);
}

int start_stat(struct chain *chain)
{
    unsigned flags = chain->call->request.flags;

    chain_open(chain,
               (struct opening){.path = chain->call->path, .asks_rights = flags & REMOTE_RIGHTS});
    if (flags & REMOTE_COUNTS_LINKS)
        chain_add(chain, (struct step){.command = SMB2_QUERY_INFO,
                                       .optional = true,
                                       .type = INFO_OF_FILE,
                                       .class = FILE_STANDARD_INFORMATION,
                                       .room = SMALL_ROOM});
    chain_close(chain);
    return chain_send(chain, take_stat);
}

static int report_space(struct chain *chain)
{
    struct wire_reply *reply = &chain->call->reply;
    const struct step *query = chain_find(chain, SMB2_CLOSE, 0)->link.prev->data;

    if (chain->status)
        return end_with_status(chain);
    return parse_space(query->output, &reply->total_bytes, &reply->free_bytes) ? 0 : -EIO;
}

int start_statfs(struct chain *chain)
{
    chain_open(chain, (struct opening){.path = chain->call->path});
    chain_add(chain, (struct step){.command = SMB2_QUERY_INFO,
                                   .type = INFO_OF_FILESYSTEM,
                                   .class = FILE_FS_FULL_SIZE_INFORMATION,
                                   .room = SMALL_ROOM});
    chain_close(chain);
    return chain_send(chain, report_space);
}

/* With a lease, another client waits for our handle to close instead of failing on it. */
static void open_to_read(struct chain *chain)
{
    const struct call *call = chain->call;
    bool is_brief =
        call_closes_file(call) && !chain->in_steps && call->request.length <= BRIEF_READ_BYTES;

    chain_open(chain, (struct opening){.path = call->path,
                                       .access = ACCESS_READ_DATA,
                                       .options = MUST_BE_FILE,
                                       .lease = is_brief ? 0 : LEASE_READ | LEASE_HANDLE});
    /* A lock handle outlives versions. */
    if (chain->file->locks)
        chain_identify(chain);
}

int start_open(struct chain *chain)
{
    open_to_read(chain);
    if (call_closes_file(chain->call))
        chain_close(chain);
    return chain_send(chain, report_attr);
}

static int take_data(struct chain *chain)
{
    struct call *call = chain->call;
    struct attr attr = chain->file->facts.attr;
    uint32_t bytes = chain_bytes_read(chain);
    bool continues = call->reply.value;

    call->reply.flags |= chain->status == STATUS_FILE_LOCK_CONFLICT ? REPLY_HIT_LOCK : 0;
    if (chain->status)
        return end_with_status(chain);
    /* The size at the close shows an edit that the data may hold. */
    if (chain->closed_with_facts)
        attr.size = chain->closed.attr.size;
    /* A file that has changed between two opens counts as ending there. */
    if (continues && !attr_same_version(&attr, &call->reply.attr))
        return 0;
    call->reply.attr = attr;
    call->reply.value += bytes;

    /* A server may give less than was asked for, also before the end of the file. */
    uint64_t reached = call->request.offset + call->reply.value;
    bool has_more = bytes && call->reply.value < call->request.length && reached < attr.size;
    return has_more ? start_read(chain) : 0;
}

static int read_rest(struct chain *chain, bool is_needed)
{
    const struct call *call = chain->call;
    uint32_t done = call->reply.value;

    open_to_read(chain);
    if (is_needed)
        chain_add(chain, (struct step){.command = SMB2_READ,
                                       .offset = call->request.offset + done,
                                       .length = call->request.length - done,
                                       .data = call->data + done});
    if (call_closes_file(call))
        chain_close(chain);
    return chain_send(chain, take_data);
}

/* ksmbd signs a failed READ wrongly, which ends the connection. So none is sent that must fail. */
static int take_opened(struct chain *chain)
{
    const struct wire_request *request = &chain->call->request;

    if (chain->status)
        return end_with_status(chain);
    return read_rest(chain,
                     request->offset + chain->call->reply.value < chain->file->facts.attr.size);
}

int start_read(struct chain *chain)
{
    const struct wire_request *request = &chain->call->request;

    if (request->offset > INT64_MAX - request->length)
        return -EFBIG;
    if (chain->file->open || !chain->in_steps || !request->length)
        return read_rest(chain, request->length);
    open_to_read(chain);
    return chain_send(chain, take_opened);
}

int start_close(struct chain *chain)
{
    chain_close(chain);
    return chain_send(chain, end_with_status);
}

struct listing {
    struct chain *chain;
    size_t entries;
    int error;
};

static void add_entry(void *context, struct wire_record record, const char *name)
{
    struct listing *listing = context;
    struct call *call = listing->chain->call;
    uint64_t own_id = listing->chain->file->facts.attr.id;

    /* This entry and the handle are the same directory, so they show whether ids agree. */
    if (g_str_equal(name, ".") && record.attr.id && own_id)
        reply_note_trait(&call->reply, TRAIT_STABLE_IDS, record.attr.id == own_id);
    listing->entries++;
    call_add_record(call, WIRE_ENTRIES, record, name);
}

static void take_entries(struct listing *listing, const struct step *step)
{
    /* A reply counts too, so that one whose names are all invalid cannot go on for ever. */
    listing->entries++;
    if (!step->status && !parse_directory_information(step->output, add_entry, listing))
        listing->error = -EIO;
    else if (listing->entries > WIRE_LISTING_MAX)
        listing->error = -EOVERFLOW;
    ipc_flush_records();
}

static int end_listing(struct chain *chain)
{
    const struct listing *listing = chain->state;

    chain->call->reply.attr = chain->file->facts.attr;
    report_rights(chain);
    if (listing->entries > SLOW_LISTING)
        chain->call->reply.trips = 0;
    if (listing->entries > LARGE_LISTING)
        malloc_trim(0);
    return listing->error;
}

static void add_query(struct chain *chain, uint32_t room)
{
    chain_open(chain, (struct opening){.path = chain->call->path,
                                       .access = ACCESS_READ_DATA,
                                       .options = MUST_BE_DIRECTORY,
                                       .asks_rights = chain->call->request.flags & REMOTE_RIGHTS});
    chain_add(chain, (struct step){.command = SMB2_QUERY_DIRECTORY, .room = room});
}

static int take_part(struct chain *chain)
{
    struct listing *listing = chain->state;
    const struct step *query = chain_find(chain, SMB2_QUERY_DIRECTORY, 0);

    if (chain->status && !chain->file->open)
        return end_with_status(chain);
    listing->error = chain_error(chain);
    if (!listing->error)
        take_entries(listing, query);
    if (listing->error || query->status) {
        chain_close(chain);
        return chain_send(chain, end_listing);
    }
    add_query(chain, LONG_LISTING_ROOM);
    return chain_send(chain, take_part);
}

static int list_in_parts(struct chain *chain)
{
    add_query(chain, LONG_LISTING_ROOM);
    return chain_send(chain, take_part);
}

/* Only a second query that finds nothing proves the first complete. */
static int take_whole(struct chain *chain)
{
    if (chain->status)
        return end_with_status(chain);
    if (!chain_find(chain, SMB2_QUERY_DIRECTORY, 1)->status || chain->reopens)
        return list_in_parts(chain);
    take_entries(chain->state, chain_find(chain, SMB2_QUERY_DIRECTORY, 0));
    return end_listing(chain);
}

int start_list(struct chain *chain)
{
    struct listing *listing = g_new0(struct listing, 1);

    listing->chain = chain;
    chain->state = listing;
    if (chain->in_steps || chain->call->request.flags & REMOTE_LONG)
        return list_in_parts(chain);
    add_query(chain, LISTING_ROOM);
    chain_add(chain, (struct step){.command = SMB2_QUERY_DIRECTORY, .room = SMALL_ROOM});
    chain_close(chain);
    return chain_send(chain, take_whole);
}
