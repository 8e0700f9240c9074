/* An open file, and the two ways to work on one: SMB2 requests of our own, and libsmbclient. */
#pragma once

#include "smb2_parse.h"
#include "worker.h"

/* From open(): nothing has happened, and the library is to open the file instead. */
#define HANDLE_USE_LIBRARY 1

enum handle_purpose {
    OPEN_TO_WRITE,
    OPEN_TO_CREATE,
    OPEN_FOR_ATTRIBUTES, /* works on a read-only file too */
    OPEN_TO_CHECK,       /* as if to write, but it may already be closed when open() returns */
};

struct handle {
    const struct handle_ops *ops; /* NULL while it is closed */
    SMBCFILE *file;               /* for the library */
    struct smb2_file_id smb2;
    bool written;    /* it has created the file, or changed its data or size */
    bool identified; /* `facts` has been filled in */
    /* `facts` was read during this request, which has not changed the file since. */
    bool facts_are_current;
    struct file_facts facts; /* the library fills in only `attr` */
};

/* Each returns 0 or a negative errno, blocks, and adds its round trips to call->reply. */
struct handle_ops {
    /* Opens the call's path and identifies the file. It may be open even after a failure. */
    int (*open)(struct call *call, struct handle *handle, enum handle_purpose purpose);
    int (*identify)(struct call *call, struct handle *handle);
    /* Writes the request's data. */
    int (*write)(struct call *call, struct handle *handle);
    int (*set_size)(struct call *call, struct handle *handle, uint64_t size);
    /*
     * Always ends the handle. It takes from `steps` the attribute steps that it has dealt with, and
     * leaves `facts_are_current` true only if they describe the closed file.
     */
    int (*close)(struct call *call, struct handle *handle, unsigned *steps);
};

extern const struct handle_ops smb2_handle_ops;
extern const struct handle_ops library_handle_ops;

/* handle_library.c: for reads and copies. The open does not identify the file. */
int library_open(struct call *call, struct handle *handle, const char *url, int flags);
int library_seek(const struct handle *handle, uint64_t offset);

/* intent.c: carries out a WRITE. It opens `handle` unless that is open. */
int intent_run(struct call *call, struct handle *handle);

/* Marks the handle closed. Returns `error` only if a failure can have lost data. */
static inline int handle_note_close(struct call *call, struct handle *handle, int error)
{
    handle->ops = NULL;
    if (!error || !handle->written)
        return 0;
    call->reply.flags |= REPLY_CLOSE_FAILED;
    return error;
}

static inline int handle_close(struct call *call, struct handle *handle)
{
    return handle->ops ? handle->ops->close(call, handle, &(unsigned){0}) : 0;
}

/* What the failure to set the mtime means for the intent. */
static inline int intent_mtime_error(const struct remote_intent *intent, int error)
{
    bool forbidden = error == -EACCES || error == -EPERM;

    return forbidden && intent->steps & INTENT_MTIME_IF_ALLOWED ? 0 : error;
}
