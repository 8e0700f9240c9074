/*
 * Keeps the kernel from reading by a size that the file no longer has.
 *
 * The kernel takes a size from a reply, or from a short read, only if nothing else has touched the
 * inode's attributes meanwhile. Otherwise it keeps its old size: it ends a longer file early, and
 * pads a shorter one with zeros. So invalidations are held back while such an answer is on its way.
 * That does no harm, since the kernel drops a file's pages itself when it hears of a new version.
 */
#include <unistd.h>

#include "private.h"

void kernel_note_shrink(struct node *node)
{
    kernel_of(node)->shrunk = node->lookups;
}

static void hold_until(struct kernel_node *known, usec_t time)
{
    known->held_until = MAX(known->held_until, time);
}

void kernel_note_version(struct fs *fs, struct node *node, const struct attr *attr)
{
    struct kernel_node *known = kernel_of(node);

    if (node->directory || !node->lookups)
        return;
    if (attr->size < node->attr.size)
        known->shrunk = true;
    if (attr->size != node->attr.size) {
        known->resized = true;
        /* The GETATTR that must precede the next read may be on its way. */
        if (!kernel_believes(node) && !invalidations_are_due(fs, node))
            hold_until(known, clock_now() + KERNEL_TRANSIT);
    } else if (attr->mtime == node->attr.mtime) {
        known->held_until = 0;
    }
}

void kernel_note_size_agrees(struct node *node)
{
    kernel_of(node)->shrunk = false;
}

void kernel_begin_getattr(struct node *node)
{
    kernel_of(node)->getattrs += !node->directory;
}

int kernel_end_getattr(struct fs *fs, struct fs_call *call, struct node *node, bool before_read)
{
    struct kernel_node *known = kernel_of(node);

    if (node->directory)
        return 0;
    known->getattrs--;
    if (known->resized)
        hold_until(known, clock_now() + KERNEL_TRANSIT);
    known->resized = false;
    return invalidations_resume(fs, call, node, before_read);
}

int kernel_begin_truncation(struct fs *fs, struct fs_call *call, struct node *node)
{
    /* A push can wait for a read, which from now on can wait for the truncation. */
    int error = kernel_await_pushed_data(fs, call, node);

    kernel_of(node)->truncations++;
    return error;
}

void kernel_end_truncation(struct fs *fs, struct node *node)
{
    kernel_of(node)->truncations--;
    kernel_of(node)->truncated_at = clock_now();
    wake(fs, kernel_of(node));
}

/* The kernel heeds no short read until it has taken the size from the truncation's own reply. */
static int await_truncation(struct fs *fs, struct fs_call *call, struct node *node,
                            const struct short_read *read)
{
    struct kernel_node *known = kernel_of(node);
    bool has_old_size = read->end >= read->size + (uint64_t)getpagesize();
    int error = 0;

    while (known->truncations && !error)
        error = sleep_on(fs, call, known);

    usec_t until = has_old_size || read->began < known->truncated_at
                       ? known->truncated_at + KERNEL_TRANSIT
                       : 0;
    while (clock_now() < until && !error)
        error = sleep_until(fs, call, known, until);
    return error;
}

/* The kernel repeats a read that fails, once. That has to begin clearly after any invalidation. */
static int have_repeated(struct fs *fs, struct fs_call *call, struct kernel_node *known)
{
    int error = 0;

    for (usec_t until; !error; error = sleep_until(fs, call, known, until)) {
        until = known->invalidated_at + KERNEL_TRANSIT;
        hold_until(known, MAX(until, clock_now()) + KERNEL_TRANSIT);
        if (clock_now() >= until)
            return -ESTALE;
    }
    return error;
}

int kernel_check_short_read(struct fs *fs, struct fs_call *call, struct node *node,
                            const struct short_read *read)
{
    struct kernel_node *known = kernel_of(node);
    bool is_beyond = read->start > read->size;
    /* An answer to read-ahead would set a wrong end, and overtake the read with the right one. */
    bool misleads = is_beyond && read->end - read->start > (uint64_t)getpagesize();
    int error = await_truncation(fs, call, node, read);

    if (error || !(known->shrunk || misleads))
        return error;
    if (misleads || read->began < known->invalidated_at + KERNEL_TRANSIT)
        return have_repeated(fs, call, known);
    hold_until(known, clock_now() + KERNEL_TRANSIT);
    known->shrunk = is_beyond;
    if (is_beyond)
        known->invalidated_at = clock_now();
    return 0;
}
