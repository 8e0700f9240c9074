/*
 * Keeps the kernel from reading by a size that the file no longer has.
 *
 * The kernel takes a size from a reply, or from a short read, only if nothing else has touched the
 * inode's attributes meanwhile. Otherwise it keeps its old size: it ends a longer file early, and
 * pads a shorter one with zeros.
 */
#include <unistd.h>

#include "private.h"

void kernel_note_shrink(struct node *node)
{
    kernel_of(node)->shrunk = node->lookups;
}

void kernel_note_growth(struct node *node)
{
    kernel_of(node)->grown = node->lookups;
}

void kernel_note_size_agrees(struct node *node)
{
    kernel_of(node)->shrunk = false;
}

bool kernel_may_miss_growth(struct node *node, usec_t began)
{
    struct kernel_node *known = kernel_of(node);

    known->grown &= known->has_stale_pages || began < known->invalidated_at + KERNEL_TRANSIT;
    return known->grown && !known->edits;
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
static int have_repeated(struct fs *fs, struct fs_call *call, struct kernel_node *known,
                         usec_t earliest)
{
    int error = 0;

    for (usec_t until; !error; error = sleep_until(fs, call, known, until)) {
        until = MAX(earliest, known->invalidated_at) + KERNEL_TRANSIT;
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

    bool is_waiting;
    bool is_due = invalidation_is_due(fs, node, &is_waiting);
    if (misleads || is_waiting || read->began < known->invalidated_at + KERNEL_TRANSIT)
        return have_repeated(fs, call, known, is_waiting ? clock_now() : 0);
    known->shrunk = is_due || is_beyond;
    if (is_beyond)
        known->invalidated_at = clock_now();
    return 0;
}
