/*
 * The filesystem: every decision about what to trust, fetch, keep and upload.
 *
 * Inodes are numbers that stay the same across renames and mounts. Any thread may call. A call that
 * takes a `struct fs_call` may block on the server or the disk, and holds up no other while it
 * does.
 */
#pragma once

#include <glib.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "cifscache/buffer.h"
#include "cifscache/clock.h"
#include "cifscache/config.h"
#include "cifscache/lock_ranges.h"

struct fs;
struct fs_handle;

/* The kernel's caches. All but expire_attr may block on a request that is being served. */
struct fs_kernel {
    void (*expire_attr)(void *context, uint64_t ino);
    /* A length of 0 reaches to the end. */
    void (*drop_data)(void *context, uint64_t ino, uint64_t offset, uint64_t length);
    void (*expire_entry)(void *context, uint64_t parent, const char *name);
    void (*drop_entry)(void *context, uint64_t parent, const char *name);
    bool (*store)(void *context, uint64_t ino, uint64_t offset, const struct buffer *data);
    /* Both NULL without passthrough. The first returns an id, or 0; the second never blocks. */
    int (*open_backing)(void *context, int fd);
    void (*close_backing)(void *context, int id);
    /* Called by any thread before it sleeps or does slow work. Never blocks. */
    void (*before_blocking)(void);
    void *context;
    bool hides_opens;       /* the kernel opens and closes files without a word */
    bool maps_direct_files; /* a file that bypasses its page cache can still be mapped */
};

/* Logs in, and opens the cache and the journal. On failure `*cause` is a sentence for the user. */
int fs_new(const struct config *config, struct fs **result, char **cause);

/* Opens only the cache and the journal, for fs_list_pending(), fs_salvage() and fs_free(). */
int fs_new_serverless(const struct config *config, struct fs **result, char **cause);

void fs_attach(struct fs *fs, const struct fs_kernel *kernel);

/* Tells it the st_dev of its files. */
void fs_set_device(struct fs *fs, dev_t device);

/* Ends every waiting call, and returns once `kernel` is out of use. Keep serving meanwhile. */
void fs_detach(struct fs *fs);

/* Uploads what is pending for as long as the server answers. */
void fs_drain(struct fs *fs);
void fs_free(struct fs *fs);

/* One request of one program. The first three are the caller's to set. */
struct fs_call {
    struct fs_handle *handle; /* through which the program acts, if any */
    uint64_t request;         /* the kernel's number for it */
    bool is_repeat;           /* an earlier daemon has read it */
    bool may_have_acted;      /* it may have changed a name or an attribute, here or there */
    uint64_t *appends_at;     /* if set, gets an append's offset before the journal has the data */
    pid_t pid;                /* of the thread; 0 for the daemon's own work */
    uint64_t tenure;          /* of the locks on which its requests rely, or 0 */
    usec_t began;
    usec_t deadline; /* unless 0, its waits end then, with -ETIME */
    int priority;    /* of its requests to the server */
    bool interrupted;
    bool is_impatient; /* any signal ends it */
    bool is_committed; /* the server is carrying it out, so a pause waits for it */
    const void *wait_key;
    pthread_cond_t wake;
    GList link;
};

void fs_call_init(struct fs_call *call, pid_t pid);

/* The caller has a signal. Its call ends with -EINTR if the signal is deadly or the server slow. */
void fs_interrupt(struct fs *fs, struct fs_call *call);

struct fs_entry {
    struct stat stat; /* st_ino is 0 for a name that does not exist */
    int64_t born;     /* ticks, or 0 */
    usec_t attr_lifetime;
    usec_t name_lifetime;
};

/* Every entry with an inode that lookup, readdir or a creating call gives out needs a forget. */
int fs_lookup(struct fs *fs, struct fs_call *call, uint64_t parent, const char *name,
              struct fs_entry *entry);
void fs_forget(struct fs *fs, uint64_t ino, uint64_t count);
/* The kernel asks for the attributes of an open file `before_read`ing its own pages. */
int fs_getattr(struct fs *fs, struct fs_call *call, uint64_t ino, bool before_read,
               struct fs_entry *entry);
int fs_readlink(struct fs *fs, uint64_t ino, char **target);
int fs_statfs(struct fs *fs, struct fs_call *call, struct statvfs *usage);

struct fs_listing {
    /* False if the entry does not fit. `counted` is false if it is a bare name and number. */
    bool (*add)(struct fs_listing *listing, const char *name, const struct fs_entry *entry,
                bool counted, uint64_t next_position);
    bool with_attributes;
};

/* Positions stay valid however the directory changes. 0 is the start. */
int fs_readdir(struct fs *fs, struct fs_call *call, uint64_t ino, uint64_t position,
               struct fs_listing *listing);

struct fs_opened {
    struct fs_handle *handle;
    uint64_t number; /* for the kernel: it stays good with the next daemon */
    bool keep_pages;
    int backing_id; /* from open_backing(), if the kernel is to read the file itself; otherwise 0 */
    bool direct;    /* reads and writes are to bypass the page cache */
    bool closes_silently; /* no fs_flush() is needed */
};

int fs_open(struct fs *fs, struct fs_call *call, uint64_t ino, int flags, struct fs_opened *opened);
void fs_release(struct fs *fs, struct fs_handle *handle);
/* The handle of that number; NULL if it has been released. Takes no lock. */
struct fs_handle *fs_find_handle(struct fs *fs, uint64_t number);

struct fs_data {
    const uint8_t *bytes;
    size_t length;        /* short only at the end of the file */
    struct buffer *owner; /* the caller's to unref */
};

/* `fills_pages` is false for direct I/O, where the kernel does not repeat a read that fails. */
int fs_read(struct fs *fs, struct fs_call *call, uint64_t ino, uint64_t offset, size_t length,
            bool fills_pages, struct fs_data *data);

/* `flags` are the open's. With O_APPEND the data goes to the file's end, wherever that is. */
int fs_write(struct fs *fs, struct fs_call *call, struct fs_handle *handle, uint64_t offset,
             const void *bytes, size_t length, int flags);
/* A descriptor is closed, which ends the fcntl() locks of `lock_owner` on that file. */
int fs_flush(struct fs *fs, struct fs_call *call, struct fs_handle *handle, uint64_t lock_owner);
int fs_fsync(struct fs *fs, struct fs_call *call, uint64_t ino, struct fs_handle *handle);

/* Copies on the server. -EOPNOTSUPP asks the caller to read and write instead. */
int fs_copy(struct fs *fs, struct fs_call *call, struct fs_handle *from, uint64_t offset,
            struct fs_handle *to, uint64_t to_offset, uint64_t *length);

/* `mode` is that of fallocate(2). */
int fs_fallocate(struct fs *fs, struct fs_call *call, struct fs_handle *handle, int mode,
                 uint64_t offset, uint64_t length);
/* SEEK_HOLE, or else SEEK_DATA. */
int fs_seek(struct fs *fs, struct fs_call *call, uint64_t ino, bool to_hole, uint64_t *offset);

/* The end of a lock that reaches as far as any file can. */
#define LOCK_TO_END (UINT64_C(1) << 63)

struct fs_file_lock {
    uint64_t owner;
    bool is_flock; /* only the type of its range counts then */
    struct lock_range range;
    pid_t pid;
    bool closes_silently; /* the filesystem's own */
};

/* Turns `lock` into one that is in its way, or sets its type to LOCK_TYPE_NONE. */
int fs_test_lock(struct fs *fs, struct fs_call *call, uint64_t ino, struct fs_file_lock *lock);
/* -EAGAIN if another is in the way, unless it `waits`. Any signal ends that wait. */
int fs_set_lock(struct fs *fs, struct fs_call *call, uint64_t ino, const struct fs_file_lock *lock,
                bool waits);

struct fs_attr_change {
    bool has_size;
    bool has_mtime;
    bool has_atime;
    bool has_mode;
    uint64_t size;
    struct timespec mtime;
    struct timespec atime;
    mode_t mode;
};

int fs_setattr(struct fs *fs, struct fs_call *call, uint64_t ino,
               const struct fs_attr_change *change, struct fs_entry *entry);

int fs_getxattr(struct fs *fs, struct fs_call *call, uint64_t ino, const char *name,
                GBytes **value);
/* Each name with its NUL. */
int fs_listxattr(struct fs *fs, struct fs_call *call, uint64_t ino, GBytes **names);
/* A `value` of NULL removes it. `flags` are those of setxattr(2). */
int fs_setxattr(struct fs *fs, struct fs_call *call, uint64_t ino, const char *name, GBytes *value,
                int flags);

/* -ESTALE if the name turns out to exist and O_EXCL is not set: look it up again. */
int fs_create(struct fs *fs, struct fs_call *call, uint64_t parent, const char *name, mode_t mode,
              int flags, struct fs_entry *entry, struct fs_opened *opened);
int fs_mkdir(struct fs *fs, struct fs_call *call, uint64_t parent, const char *name,
             struct fs_entry *entry);
int fs_symlink(struct fs *fs, struct fs_call *call, uint64_t parent, const char *name,
               const char *target, struct fs_entry *entry);
int fs_link(struct fs *fs, struct fs_call *call, uint64_t ino, uint64_t parent, const char *name,
            struct fs_entry *entry);
int fs_remove(struct fs *fs, struct fs_call *call, uint64_t parent, const char *name,
              bool directory);
int fs_rename(struct fs *fs, struct fs_call *call, uint64_t parent, const char *name,
              uint64_t to_parent, const char *to_name, bool may_replace);
