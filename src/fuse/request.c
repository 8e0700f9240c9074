#include <errno.h>

#include "cifscache/check.h"
#include "session.h"

static void on_interrupt(G_GNUC_UNUSED fuse_req_t fuse, void *argument)
{
    struct request *request = argument;

    fs_interrupt(request->fs, &request->call);
}

void request_begin_quick(struct request *request, fuse_req_t fuse)
{
    /* A program in another pid namespace has none, and 0 would mean the daemon itself. */
    pid_t pid = fuse_req_ctx(fuse)->pid;

    request->fuse = fuse;
    request->session = fuse_req_userdata(fuse);
    request->fs = request->session->fs;
    /* With no open file to hold an inode, reclaim in this thread can wait for a read of it. */
    if (request->session->hides_opens)
        loop_step_aside();
    fs_call_init(&request->call, pid ? pid : -1);
    device_describe_request(&request->call);
    fuse_req_interrupt_func(fuse, on_interrupt, request);
}

void request_begin(struct request *request, fuse_req_t fuse)
{
    loop_step_aside();
    request_begin_quick(request, fuse);
}

bool request_end(struct request *request, int error)
{
    /* Only as ENOTCONN is a request that meets a restart kept for the next daemon. */
    INVARIANT(error != -ESHUTDOWN);
    fuse_req_interrupt_func(request->fuse, NULL, NULL);
    device_note_end(&request->call);
    if (error)
        fuse_reply_err(request->fuse, -error);
    return !error;
}

void request_end_plain(struct request *request, int error)
{
    if (request_end(request, error))
        fuse_reply_err(request->fuse, 0);
}

void request_end_entry(struct request *request, int error, const struct fs_entry *entry)
{
    request_end(request, 0);
    reply_entry(request->fuse, request->fs, error, entry);
}

void reply_entry(fuse_req_t fuse, struct fs *fs, int error, const struct fs_entry *entry)
{
    if (error) {
        fuse_reply_err(fuse, -error);
        return;
    }

    struct fuse_entry_param reply = entry_to_fuse(entry);
    if (fuse_reply_entry(fuse, &reply) && reply.ino)
        fs_forget(fs, reply.ino, 1);
}

double lifetime_to_fuse(usec_t lifetime)
{
    return (double)lifetime / SECOND;
}

struct fuse_entry_param entry_to_fuse(const struct fs_entry *entry)
{
    return (struct fuse_entry_param){
        .ino = entry->stat.st_ino,
        .attr = entry->stat,
        .attr_timeout = lifetime_to_fuse(entry->attr_lifetime),
        .entry_timeout = lifetime_to_fuse(entry->name_lifetime),
    };
}
