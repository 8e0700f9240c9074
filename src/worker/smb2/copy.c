/* A copy from one file to another on the server. Where it cannot do that, the bytes come here. */
#include <string.h>

#include "private.h"

/* Within the limits that Windows and Samba have by default. */
#define CHUNK_BYTES (UINT32_C(1) << 20)
#define CHUNKS 8
/* These are sent at once, so that the server can finish them though the link breaks. */
#define REQUESTS_PER_BURST 32

enum {
    SOURCE,
    TARGET
};

struct copy {
    uint64_t done;
    uint32_t sent; /* in the step that is under way */
    int error;
    struct {
        struct copy_chunks head;
        struct copy_chunk chunks[CHUNKS];
    } request;
    uint8_t buffer[CHUNK_BYTES]; /* untouched unless the bytes come here */
};

static int take_target_close(struct chain *chain)
{
    const struct copy *copy = chain->state;

    return copy->error ? copy->error : chain_error(chain);
}

static int close_target(struct chain *chain)
{
    chain->file = &chain->own[TARGET];
    chain_close(chain);
    return chain_send(chain, take_target_close);
}

static int end_copy(struct chain *chain, int error)
{
    ((struct copy *)chain->state)->error = error;
    chain->call->reply.trips = 0;
    chain->file = &chain->own[SOURCE];
    chain_close(chain);
    return chain_send(chain, close_target);
}

static uint32_t next_length(const struct chain *chain, uint32_t most)
{
    return MIN(chain->call->request.length - ((const struct copy *)chain->state)->done, most);
}

static int fetch_part(struct chain *chain);

static int take_stored_part(struct chain *chain)
{
    struct copy *copy = chain->state;

    if (chain->status)
        return end_copy(chain, chain_error(chain));
    copy->done += copy->sent;
    call_report(chain->call, WIRE_PROGRESS);
    return fetch_part(chain);
}

static int store_part(struct chain *chain)
{
    struct copy *copy = chain->state;

    copy->sent = chain_bytes_read(chain);
    if (chain->status || !copy->sent)
        return end_copy(chain, chain->status ? chain_error(chain) : -EIO);
    chain->file = &chain->own[TARGET];
    chain_add(chain, (struct step){.command = SMB2_WRITE,
                                   .offset = chain->call->request.to_offset + copy->done,
                                   .length = copy->sent,
                                   .data = copy->buffer});
    return chain_send(chain, take_stored_part);
}

static int fetch_part(struct chain *chain)
{
    struct copy *copy = chain->state;

    if (!next_length(chain, CHUNK_BYTES))
        return end_copy(chain, 0);
    chain->file = &chain->own[SOURCE];
    chain_add(chain, (struct step){.command = SMB2_READ,
                                   .offset = chain->call->request.offset + copy->done,
                                   .length = next_length(chain, CHUNK_BYTES),
                                   .data = copy->buffer});
    return chain_send(chain, store_part);
}

static int send_chunks(struct chain *chain);

static int take_chunks(struct chain *chain)
{
    struct copy *copy = chain->state;
    uint64_t total = 0;

    if (chain->status && chain->failed == SMB2_SET_INFO)
        return end_copy(chain, chain_error(chain));
    FOR_EACH_STEP(step, chain) {
        uint32_t bytes;

        if (step->command == SMB2_IOCTL && step->done && !step->status &&
            parse_copied_bytes(step->output, &bytes))
            total += bytes;
    }

    bool copied = !chain->status && total == copy->sent;
    if (copied || status_errno(chain->status) == EOPNOTSUPP)
        reply_note_trait(&chain->call->reply, TRAIT_SERVER_COPY, copied);
    if (!copied)
        return fetch_part(chain);
    copy->done += total;
    call_report(chain->call, WIRE_PROGRESS);
    return send_chunks(chain);
}

static void add_chunks(struct chain *chain, uint32_t start, uint32_t end)
{
    const struct wire_request *request = &chain->call->request;
    struct copy *copy = chain->state;
    unsigned count = 0;

    for (; start < end; start += CHUNK_BYTES)
        copy->request.chunks[count++] = (struct copy_chunk){
            .offset = htole64(request->offset + copy->done + start),
            .to_offset = htole64(request->to_offset + copy->done + start),
            .length = htole32(MIN(end - start, CHUNK_BYTES)),
        };
    copy->request.head.count = htole32(count);

    size_t size = sizeof(copy->request.head) + count * sizeof(struct copy_chunk);
    chain_add(chain, (struct step){.command = SMB2_IOCTL,
                                   .bursts = true,
                                   .class = FSCTL_SRV_COPYCHUNK_WRITE,
                                   .room = sizeof(struct copy_chunks_reply),
                                   .input = g_bytes_new(&copy->request, size)});
}

static int send_chunks(struct chain *chain)
{
    const struct remote_intent *intent = &chain->call->request.intent;
    struct copy *copy = chain->state;
    uint64_t size = htole64(intent->size);

    copy->sent = next_length(chain, REQUESTS_PER_BURST * CHUNKS * CHUNK_BYTES);
    if (!copy->sent)
        return end_copy(chain, 0);
    if (intent->steps & INTENT_RESIZE && !copy->done)
        chain_set(chain, FILE_END_OF_FILE_INFORMATION, BYTES_OF(size))->bursts = true;
    for (uint32_t start = 0; start < copy->sent; start += CHUNKS * CHUNK_BYTES)
        add_chunks(chain, start, MIN(start + CHUNKS * CHUNK_BYTES, copy->sent));
    return chain_send(chain, take_chunks);
}

static int check_open(struct chain *chain, uint64_t id)
{
    struct attr *found = &chain->call->reply.attr;

    if (chain->status && chain->status != STATUS_FILE_IS_A_DIRECTORY)
        return chain->status == STATUS_PATH_NOT_COVERED ? -EXDEV : chain_error(chain);
    *found = chain->status ? (struct attr){.flags = ATTR_DIRECTORY} : chain->file->facts.attr;
    return attr_same_file(found, &(struct attr){.id = id}) ? 0 : -ESTALE;
}

static int take_target(struct chain *chain)
{
    int error = check_open(chain, chain->call->request.intent.expected.id);
    const struct attr *found = &chain->file->facts.attr;

    if (!error)
        error = call_check_expected(chain->call, found, found->born);
    return error ? end_copy(chain, error) : send_chunks(chain);
}

/* Without a key the server refuses the chunks, and the bytes come here. */
static int take_source(struct chain *chain)
{
    struct copy *copy = chain->state;
    const struct step *key = chain_find(chain, SMB2_IOCTL, 0);

    if (chain->status == STATUS_PATH_NOT_COVERED)
        return ask_for_referral(chain);

    int error = check_open(chain, chain->call->request.source_id);
    if (error)
        return end_copy(chain, error);
    if (status_errno(key->status) == EOPNOTSUPP)
        reply_note_trait(&chain->call->reply, TRAIT_SERVER_COPY, false);
    if (key->output.length >= RESUME_KEY_BYTES)
        memcpy(copy->request.head.resume_key, key->output.start, RESUME_KEY_BYTES);
    chain->file = &chain->own[TARGET];
    chain_open(chain, (struct opening){.path = chain->call->to,
                                       .access = ACCESS_WRITE_DATA | ACCESS_APPEND_DATA,
                                       .options = MUST_BE_FILE});
    return chain_send(chain, take_target);
}

int start_copy(struct chain *chain)
{
    const struct wire_request *request = &chain->call->request;
    struct copy *copy = g_malloc(sizeof(*copy));

    memset(copy, 0, offsetof(struct copy, buffer));
    chain->state = copy;
    if (request->length > INT64_MAX ||
        MAX(request->offset, request->to_offset) > INT64_MAX - request->length)
        return -EFBIG;
    chain_open(chain, (struct opening){.path = chain->call->path,
                                       .access = ACCESS_READ_DATA,
                                       .options = MUST_BE_FILE});
    chain_add(chain, (struct step){.command = SMB2_IOCTL,
                                   .optional = true,
                                   .class = FSCTL_SRV_REQUEST_RESUME_KEY,
                                   .room = SMALL_ROOM});
    return chain_send(chain, take_source);
}
