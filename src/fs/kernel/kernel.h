/*
 * What the kernel has been told, and how it is told otherwise.
 *
 * Invariants:
 * - The kernel keeps no name and no attribute beyond the lifetime that is recorded here.
 * - Invalidations for one inode are sent in order, and never by a thread that serves a request,
 *   since each can block on a request that is being served.
 * - Such a thread pushes data only into a file that no other open has been answered for.
 * - No backing file is given out while a file is edited, and no data is pushed, except the last
 *   byte of one that has grown and has no unsent edits.
 * - An invalidation is held back only while a reply that it would overtake may be on its way, or
 *   is soon to be asked for again.
 * - All opens of an inode use one backing file, or none does. A backing file never changes.
 */
#pragma once

#include "tree/tree.h"

/* kernel.c */

void kernel_start(struct fs *fs);
void kernel_attach(struct fs *fs, const struct fs_kernel *kernel);
bool kernel_is_attached(const struct fs *fs);
dev_t kernel_device(const struct fs *fs);
/* Sleeps until nothing is being sent. */
void kernel_detach(struct fs *fs);
/* Called without the lock. */
void kernel_free(struct fs *fs);

/* lifetime.c */

/* Returns how long the kernel may keep an answer that is trusted until `until`. */
usec_t kernel_grant_lifetime(struct fs *fs, struct node *node, usec_t until);
bool kernel_believes(const struct node *node);

/* Has the kernel ask about the node again, if it still believes an answer. */
void kernel_withdraw(struct fs *fs, struct node *node);

/* The kernel has dropped its entry, or turned that of `node` into one for `absence`. */
void kernel_note_entry_dropped(struct node *node);
void kernel_note_removal(struct fs *fs, const struct node *node, struct node *absence);

/* The kernel no longer knows the inode. */
void kernel_note_forget(struct node *node);

/* It was looked up in another letter case, so removing that name will not drop the true one. */
void kernel_note_alias(struct node *node);
void kernel_expire_true_name(struct fs *fs, struct node *node);

/* The kernel has a part of the listing, and is made to drop it at `until`. */
void kernel_grant_listing(struct fs *fs, struct node *node, usec_t until);
bool kernel_has_listing(const struct node *node);
void kernel_invalidate_listing(struct fs *fs, struct node *node);

/* invalidation.c */

enum invalidation {
    INVALIDATE_ATTR = 1 << 0, /* its attributes are in doubt */
    INVALIDATE_DATA = 1 << 1, /* its pages, or its listing, too */
};

void kernel_invalidate(struct fs *fs, struct node *node, unsigned what);
void kernel_invalidate_range(struct fs *fs, struct node *node, struct byte_range range);

/* The name is to be looked up again; if `removed`, the kernel may let go of its inode at once. */
void kernel_invalidate_name(struct fs *fs, struct node *node, bool removed);

/* Expires the attributes before it returns. Sleeps, but never on another request. */
void kernel_expire_attr_now(struct fs *fs, struct node *node);

/* Raises the event data_wanted, in order with the invalidations of that inode. */
void kernel_offer_data(struct fs *fs, struct node *node);
/* The same before it returns, if the caller serves the file's only open. Sleeps. */
void kernel_offer_data_at_open(struct fs *fs, struct node *node);
/* Every other open waits here, once it is counted, or its reads could block that thread. */
int kernel_await_first_opener(struct fs *fs, struct fs_call *call, struct node *node);

/* Starts another thread if an invalidation is blocked and others wait behind it. */
void kernel_add_sender_if_blocked(struct fs *fs);
bool kernel_has_invalidations(const struct fs *fs);

/* Sleeps until the kernel has heard everything, but not for long: one may be blocked. */
void kernel_await_invalidations(struct fs *fs);

/* The same for removed names alone, whose invalidations wait for no read. */
void kernel_await_removals(struct fs *fs, struct fs_call *call);

/* Sleeps until the kernel has heard what is due about the file, its directory, and those beside it.
 */
int kernel_await_fence(struct fs *fs, struct fs_call *call, const struct node *node);

/* size.c */

/* A request may wait for this long in the kernel before it reaches us, and so may a reply. */
#define KERNEL_TRANSIT (50 * MILLISECOND)

/* The server has this version, which the node is about to take on. */
void kernel_note_version(struct fs *fs, struct node *node, const struct attr *attr);
/* The file may be shorter than the kernel believes. */
void kernel_note_shrink(struct node *node);
/* A truncation or an append has shown that the kernel's size is no larger than ours. */
void kernel_note_size_agrees(struct node *node);

/* Around a GETATTR. If pages are to be read after it, the second may sleep. */
void kernel_begin_getattr(struct node *node);
int kernel_end_getattr(struct fs *fs, struct fs_call *call, struct node *node, bool before_read);

/* Whether the kernel still has pages that end in zeros where the file now has more bytes. */
bool kernel_has_old_end(const struct node *node);
/* Sleeps until those are gone, so that a reply may give it the larger size. */
int kernel_await_old_end(struct fs *fs, struct fs_call *call, struct node *node);
/* Whether it may ignore that size in the reply to a request that came at `began`. */
bool kernel_may_miss_growth(struct node *node, usec_t began);
/* Gives the kernel a larger size in a way that nothing overtakes. Sleeps. */
int kernel_raise_size(struct fs *fs, struct fs_call *call, struct node *node, uint8_t last_byte);

/* Around a request that shortens an edited file. The first sleeps, and counts even if it fails. */
int kernel_begin_truncation(struct fs *fs, struct fs_call *call, struct node *node);
void kernel_end_truncation(struct fs *fs, struct node *node);

/* A read that fills pages, and reaches beyond the file's `size`. */
struct short_read {
    uint64_t start;
    uint64_t end;
    uint64_t size;
    usec_t began;
};

/* 0 if it may be answered. Sleeps. */
int kernel_check_short_read(struct fs *fs, struct fs_call *call, struct node *node,
                            const struct short_read *read);

/* pages.c */

/* When the kernel got the file's first bytes, or 0 if it is not known to have them. */
usec_t kernel_pages_since(const struct node *node);
void kernel_note_pages(struct node *node);
void kernel_forget_pages(struct node *node);

/*
 * The kernel unlocks a written page before it sends the write. If the page is dropped meanwhile,
 * another thread's read fills it with the old bytes. The second asks that about a write.
 */
void kernel_note_fill(struct node *node, const struct fs_call *call);
bool kernel_may_have_refilled(const struct node *node, const struct fs_call *call);

/* A program has read the file to its end. The second tells whether one had before this open. */
void kernel_note_read_through(struct node *node);
bool kernel_take_read_through(struct node *node);

/* Has the kernel drop the file's pages. The second tells whether it is still to do so. */
void kernel_drop_pages(struct fs *fs, struct node *node);
bool kernel_has_stale_pages(const struct node *node);

/* Puts data into the kernel's page cache. Sleeps. */
bool kernel_push_data(struct fs *fs, struct node *node, uint64_t offset, const struct buffer *data);

/* Between these two, the kernel's pages may be newer than the server's version. They nest. */
void kernel_begin_edit(struct node *node);
void kernel_end_edit(struct node *node);
bool kernel_is_edited(const struct node *node);

/* Old data on its way into the kernel must land before an edit does. Sleeps. */
int kernel_await_pushed_data(struct fs *fs, struct fs_call *call, struct node *node);

/*
 * open.c
 *
 * With passthrough, the kernel reads a file straight from the cache's disk. When such a file has to
 * change, its readers keep the old bytes under the old inode number, the file takes a new number,
 * and -ESTALE makes the kernel try again with that.
 *
 * `ino` is the number by which the kernel asked, which a node may lose during any sleep.
 */

struct open_file {
    struct node *node;
    bool cached; /* it only reads, and through the page cache */
};

void kernel_open(struct open_file *file, struct node *node);
void kernel_close(struct fs *fs, struct open_file *file);

/* Whether it is open even after the releases that may be on their way. Sleeps briefly. */
bool node_stays_open(struct fs *fs, struct fs_call *call, struct node *node);

/* It has been opened to be run. That holds until its last close. */
void kernel_note_execution(struct node *node);
bool kernel_is_executing(const struct node *node);
bool kernel_has_backing(const struct node *node);

/* Decides how a file that is only read will be served. Sleeps on the disk. */
int passthrough_open(struct fs *fs, struct open_file *file, uint64_t ino);

/* The kernel has had the file open since before this daemon; with a `backing_id`, on that content.
 */
void passthrough_inherit(struct fs *fs, struct open_file *file, int backing_id, uint64_t content);

/* 0 if the file is read through the page cache. */
int passthrough_id(const struct open_file *file);

/* Makes way for a change to the data. Sleeps, but not after it has found the way clear. */
int passthrough_yield(struct fs *fs, struct fs_call *call, struct node *node, uint64_t ino);
