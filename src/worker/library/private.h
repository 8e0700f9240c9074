#pragma once

#include "library.h"

/* A call, with its paths as URLs. */
struct task {
    struct call *call;
    const struct wire_request *request;
    struct wire_reply *reply;
    char *url;
    char *to_url;
    struct handle *handle;
};

struct handle {
    SMBCFILE *file; /* NULL while it is closed */
    bool written;   /* it has created the file, or changed its data or size */
    bool identified;
    struct attr attr; /* if identified */
};

/* All that return an int give 0 or a negative errno, and add their round trips to the reply. */

/* files.c */
int handle_open(struct task *task, struct handle *handle, const char *url, int flags);
int handle_identify(struct task *task, struct handle *handle);
int handle_seek(const struct handle *handle, uint64_t offset);
/* Fails only if that can have lost data. Takes a closed handle too. */
int handle_close(struct task *task, struct handle *handle);
int file_open(struct task *task);
int file_read(struct task *task);
int file_close(struct task *task);
int file_copy(struct task *task);

/* intent.c */
int file_write(struct task *task);

/* namespace.c */
struct attr attr_from_stat(const struct stat *status);
/* A stat of the task's path that leaves the reply's attributes alone. */
int name_describe(struct task *task, struct attr *attr);
int name_stat(struct task *task);
int name_list(struct task *task);
int name_statfs(struct task *task);
int name_set_mtime(struct task *task);
int name_set_readonly(struct task *task);
int name_mkdir(struct task *task);
int name_rmdir(struct task *task);
int name_unlink(struct task *task);
int name_rename(struct task *task);

/* notify.c: returns only if the server refuses or ends the watch. */
int notify_watch(struct task *task);
