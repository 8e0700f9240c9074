/* The FUSE session: requests in, replies and invalidations out. It decides nothing. */
#pragma once

#include <fuse_lowlevel.h>

#include "cifscache/fs_succession.h"

struct session {
    const struct config *config;
    struct fs *fs;
    struct fuse_session *fuse;
    struct replayer *replayer; /* with `inotify` */
    /*
     * Requests come through a clone of the mount's device, so that closing it fails those that a
     * dead daemon has taken. Without a clone it is the device itself.
     */
    int requests_fd;
    struct session_record *record;
    _Atomic bool is_pausing;
    /* Set before the first request but INIT. */
    bool hides_opens;
    bool hides_directory_opens;
    bool maps_direct_files;

    _Atomic bool backing_refused; /* and the log has said so */
};

/* loop.c */

/*
 * Serves until the session ends, and then writes to the eventfd. `parked` has the records of the
 * requests that a predecessor has left, or is NULL. Returns NULL if it gets no thread.
 */
struct loop *loop_start(struct session *session, const GPtrArray *parked, int ended_fd);
/* Takes no further request, and blocks until those that are being served have ended. */
void loop_stop(struct loop *loop);

/* The calling thread may block, so if it serves requests another is to listen meanwhile. */
void loop_step_aside(void);

/* device.c */

/* Has libfuse read and write the mounted device through us. */
int device_attach(struct session *session, int device_fd);
/* Repeats a predecessor's negotiation with the kernel, which does not hear of it. */
void device_inherit(struct session *session, const struct ledger *ledger);

/* A request that has ended with a pause, in the ledger. */
struct request_record {
    uint32_t length;
    uint16_t may_have_acted;
    uint16_t interrupted; /* the kernel says that only once */
    uint8_t bytes[];
};

/* The calling thread is about to read requests into a new buffer. */
void device_begin_reading(bool spares_memory);
/* Has the calling thread serve it. */
void device_serve(struct session *session, const struct fuse_buf *request);
void device_serve_parked(struct session *session, struct request_record *record);
/* Tells the call which request this thread is serving. */
void device_describe_request(struct fs_call *call);
/* Whether the getattr that this thread is serving stands for a statx. */
bool device_serves_statx(void);
void device_note_end(const struct fs_call *call);

/* The size of the largest write that the kernel has been told, which is `wanted` at first. */
uint32_t device_fix_max_write(struct session *session, uint32_t wanted);
/* The calling thread replays changes. No successor may take its requests for real ones. */
void device_note_replayer(struct session *session);

/* request.c */

/* One request while it is served. It can be interrupted until request_end(). */
struct request {
    fuse_req_t fuse;
    struct session *session;
    struct fs *fs;
    struct fs_call call;
};

void request_begin(struct request *request, fuse_req_t fuse);
/* The same for a request that memory usually answers: others wait for it until it blocks. */
void request_begin_quick(struct request *request, fuse_req_t fuse);

static inline struct fs_handle *handle_of(fuse_req_t fuse, const struct fuse_file_info *file)
{
    return file ? fs_find_handle(((struct session *)fuse_req_userdata(fuse))->fs, file->fh) : NULL;
}

/* Replies with `error` if it is one. Returns whether the caller is still to reply. */
bool request_end(struct request *request, int error);

/* request_end() for a request whose whole reply is its outcome, or an entry. */
void request_end_plain(struct request *request, int error);
void request_end_entry(struct request *request, int error, const struct fs_entry *entry);

void reply_entry(fuse_req_t fuse, struct fs *fs, int error, const struct fs_entry *entry);
struct fuse_entry_param entry_to_fuse(const struct fs_entry *entry);
double lifetime_to_fuse(usec_t lifetime);

/* requests_attributes.c, requests_names.c, requests_data.c, requests_locks.c */
void add_attribute_operations(struct fuse_lowlevel_ops *operations);

void add_name_operations(struct fuse_lowlevel_ops *operations);
void add_data_operations(struct fuse_lowlevel_ops *operations);
void add_lock_operations(struct fuse_lowlevel_ops *operations);

/* kernel.c */

void kernel_negotiate(void *context, struct fuse_conn_info *connection);

void kernel_expire_entry(void *session, uint64_t parent, const char *name);

/* Lets the kernel read ahead in large requests, where we may. */
void kernel_widen_readahead(dev_t device);

/* replay.c */

/* Puts its own handlers before some of `operations`. */
struct replayer *replayer_new(struct session *session, struct fuse_lowlevel_ops *operations);
int replayer_start(struct replayer *replayer, dev_t device);
/* Call it after fs_detach(), while requests are still served. Both take NULL. */
void replayer_stop(struct replayer *replayer);
void replayer_free(struct replayer *replayer);

/* passthrough.c */

/* Fills in the calls for backing files, or logs why there can be none. */
void passthrough_negotiate(struct fuse_conn_info *connection, struct fs_kernel *kernel);
void passthrough_describe(const struct fs_opened *opened, struct fuse_file_info *file);

/* mount_point.c */

/* Clears what a dead daemon has left, and checks that it is a directory. */
int mount_point_prepare(const char *path, char **cause);

/* The st_dev of what is mounted there, found without a request. 0 on failure. */
dev_t mount_point_device(const char *path);

/* Lazily, and only if what is mounted there has that st_dev. */
void mount_point_detach(const char *path, dev_t device);
