/* Carries a draft to the server, its writes in parallel. */
#include "write.h"

#define WINDOWS_IN_FLIGHT 2
#define LONG_ROUND_TRIP (10 * MILLISECOND)

struct flight {
    struct fs *fs;
    unsigned requests;
    uint64_t bytes;
    usec_t landed_at; /* the latest answer */
    int error;
};

static struct remote_request *write_request(enum remote_op op, const char *path, unsigned flags)
{
    struct remote_request *request = remote_request_new(op, path);

    request->flags = flags | REMOTE_WRITABLE;
    request->key = WRITE_KEY;
    return request;
}

int transfer_open(struct fs *fs, struct fs_call *call, const char *path, unsigned flags,
                  struct attr *attr)
{
    g_autoptr(Request) request =
        write_request(REMOTE_OPEN, path, flags | (attr ? REMOTE_WANT_ATTR : 0));
    int error = ask(fs, call, &request);

    if (!error && attr)
        *attr = request->attr;
    return error;
}

static int truncate_to(struct fs *fs, struct fs_call *call, const struct transfer *transfer,
                       uint64_t size)
{
    g_autoptr(Request) request = write_request(REMOTE_TRUNCATE, transfer->path, transfer->flags);

    request->offset = size;
    return ask(fs, call, &request);
}

static void written(struct remote_request *request)
{
    struct flight *flight = request->owner;

    LOCKED(flight->fs);
    note_answer(flight->fs, request);
    if (!flight->error)
        flight->error = request->error;
    flight->landed_at = clock_now();
    flight->requests--;
    flight->bytes -= request->length;
    flight->fs->bytes_in_transfer -= request->length;
    wake(flight->fs, flight);
    remote_request_free(request);
}

static int send_range(struct fs_call *call, struct flight *flight, const struct transfer *transfer,
                      const struct draft *draft, uint64_t start, uint64_t end)
{
    struct fs *fs = flight->fs;
    g_autoptr(Request) request = write_request(REMOTE_WRITE, transfer->path, transfer->flags);

    request->data = buffer_new(end - start);
    if (!request->data)
        return -ENOMEM;

    int error = draft_read(draft, transfer->node, start, end, request->data->bytes);
    if (error || fs->ending)
        return error ? error : -ESHUTDOWN;
    /* A lone write is all that a close waits for; a long run of them must leave room for others. */
    bool alone = !flight->requests && !draft_extent_after(draft, end);
    request->priority = MAX(call->priority, alone ? PRIORITY_DEMAND : PRIORITY_STREAM);
    request->offset = start;
    request->length = end - start;
    request->done = written;
    request->owner = flight;
    flight->requests++;
    flight->bytes += request->length;
    fs->bytes_in_transfer += request->length;
    remote_submit(fs->remote, g_steal_pointer(&request));
    return 0;
}

/* The pool answers every request, so this wait cannot be cut short, and need not be. */
static void await_flight(struct fs_call *call, struct flight *flight)
{
    struct fs *fs = flight->fs;

    if (sleep_on(fs, call, flight)) {
        fs_unlock(fs);
        g_usleep(MILLISECOND);
        fs_lock(fs);
    }
}

int transfer_draft(struct fs *fs, struct fs_call *call, const struct transfer *transfer,
                   const struct draft *draft)
{
    struct flight flight = {.fs = fs};
    uint64_t position = 0;
    const struct extent *extent;

    if (draft->floor != NO_FLOOR)
        flight.error = truncate_to(fs, call, transfer, draft->floor);
    while (!flight.error && (extent = draft_extent_after(draft, position))) {
        struct remote_link link = remote_link(fs->remote);

        if (flight.requests >= 2 * fs->config->connections ||
            (flight.requests && fs->bytes_in_transfer >= WINDOWS_IN_FLIGHT * link.window)) {
            await_flight(call, &flight);
            continue;
        }

        uint64_t start = MAX(position, extent->offset);
        position = draft_run_end(draft, start, start + MAX(link.piece, SMALL_FILE_MAX));
        int error = send_range(call, &flight, transfer, draft, start, position);
        if (error && !flight.error)
            flight.error = error;
    }
    while (flight.requests)
        await_flight(call, &flight);
    if (!flight.error && draft->floor != NO_FLOOR && draft->end > MAX(position, draft->floor))
        return truncate_to(fs, call, transfer, draft->end);
    return flight.error;
}

static int set_attribute(struct fs *fs, struct fs_call *call, enum remote_op op, const char *path,
                         unsigned flags, const struct attr *attr)
{
    g_autoptr(Request) request = remote_request_new(op, path);

    request->flags = flags;
    request->attr = *attr;
    return ask(fs, call, &request);
}

/*
 * Setting a time takes three round trips, of which the first only opens the file, so the close can
 * go beside that one. `*in_order` says whether the close reached the server before the time did.
 */
static int close_beside_mtime(struct fs *fs, struct fs_call *call, const char *path, unsigned flags,
                              int64_t mtime, usec_t round_trip, bool *in_order)
{
    struct remote_request *close = remote_request_new(REMOTE_CLOSE, path);
    struct flight flight = {.fs = fs, .requests = 1};
    usec_t began = clock_now();

    close->flags = flags | REMOTE_EXCLUSIVE;
    close->done = written;
    close->owner = &flight;
    remote_submit(fs->remote, close);

    int error =
        set_attribute(fs, call, REMOTE_SET_MTIME, path, flags, &(struct attr){.mtime = mtime});
    /* The pool's estimate can be too high, and so can this one; the lower is the safer. */
    round_trip = MIN(round_trip, (clock_now() - began) / 3);
    while (flight.requests)
        await_flight(call, &flight);
    *in_order = !error && flight.landed_at - began < round_trip + round_trip / 2;
    return flight.error ? flight.error : is_unanswered(error) ? error : 0;
}

/* Closing a written handle moves the mtime, so the handles close first. */
int transfer_mtime(struct fs *fs, struct fs_call *call, const char *path, unsigned flags,
                   int64_t mtime)
{
    struct remote_status link;
    bool done = false;
    int error = 0;

    remote_status(fs->remote, &link);
    if (call->priority == PRIORITY_DEMAND && link.round_trip >= LONG_ROUND_TRIP && !fs->ending)
        error = close_beside_mtime(fs, call, path, flags, mtime, link.round_trip, &done);
    if (error || done)
        return error;
    return set_attribute(fs, call, REMOTE_SET_MTIME, path, flags | REMOTE_EXCLUSIVE,
                         &(struct attr){.mtime = mtime});
}

int transfer_directory_mtime(struct fs *fs, struct fs_call *call, const char *path, unsigned flags,
                             int64_t mtime)
{
    return set_attribute(fs, call, REMOTE_SET_MTIME, path, flags,
                         &(struct attr){.mtime = mtime, .flags = ATTR_DIRECTORY});
}

int transfer_readonly(struct fs *fs, struct fs_call *call, const char *path, unsigned flags,
                      bool readonly)
{
    return set_attribute(fs, call, REMOTE_SET_READONLY, path, flags,
                         &(struct attr){.flags = readonly ? ATTR_READONLY : 0});
}

int64_t settable_mtime(int64_t mtime)
{
    const int64_t unit = TICKS_PER_SECOND / SECOND;

    return mtime - (mtime % unit + unit) % unit;
}
