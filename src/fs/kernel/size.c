/*
 * Keeps the kernel from reading by a size that the file no longer has.
 *
 * The kernel takes a size from a reply, or from a short read, only if nothing else has touched the
 * inode's attributes meanwhile. Otherwise it keeps its old size: it ends a longer file early, and
 * pads a shorter one with zeros.
 *
 * So invalidations are held back while it is told a smaller size, for which it drops the pages
 * itself. But it takes a larger size before it drops them, and other readers would see the zeros
 * behind the old end. There the invalidation goes first, and a push brings the size.
 */
#include <unistd.h>

#include "private.h"

/* The program itself takes a reply or repeats a read, and may first wait for a core or data. */
#define PROGRAM_ACTS_WITHIN (500 * MILLISECOND)

void kernel_note_shrink(struct node *node)
{
    kernel_of(node)->shrunk = node->lookups;
}

static void hold_until(struct kernel_node *known, usec_t time)
{
    known->held_until = MAX(known->held_until, time);
}

/* Sleeps until the kernel has taken what was sent at `time`. */
static int await_transit(struct fs *fs, struct fs_call *call, struct kernel_node *known,
                         usec_t time)
{
    int error = 0;

    while (!error && clock_now() < time + KERNEL_TRANSIT)
        error = sleep_until(fs, call, known, time + KERNEL_TRANSIT);
    return error;
}

void kernel_note_version(struct fs *fs, struct node *node, const struct attr *attr)
{
    struct kernel_node *known = kernel_of(node);

    if (node->directory || !node->lookups)
        return;
    if (attr->size < node->attr.size) {
        known->shrunk = true;
        known->grown = false;
        known->former_size = MAX(known->former_size, node->attr.size);
        /* A reply with the former size overtakes a read just as an invalidation does. */
        known->invalidated_at = clock_now();
        /* The GETATTR that must precede the next read may be on its way. */
        if (!kernel_believes(node) && !invalidations_are_due(fs, node))
            hold_until(known, clock_now() + KERNEL_TRANSIT);
    } else if (attr->size > node->attr.size) {
        known->grown = true;
        known->held_until = 0;
    } else if (attr->mtime == node->attr.mtime) {
        known->held_until = 0;
    }
}

bool kernel_has_old_end(const struct node *node)
{
    return kernel_of(node)->grown && kernel_has_stale_pages(node);
}

int kernel_await_old_end(struct fs *fs, struct fs_call *call, struct node *node)
{
    bool may_be_open = node->opens || fs->kernel.hides_opens;

    return may_be_open && kernel_has_old_end(node) ? invalidations_await(fs, call, node) : 0;
}

bool kernel_may_miss_growth(struct node *node, usec_t began)
{
    struct kernel_node *known = kernel_of(node);

    known->grown &= known->has_stale_pages || began < known->invalidated_at + KERNEL_TRANSIT;
    return known->grown;
}

int kernel_raise_size(struct fs *fs, struct fs_call *call, struct node *node, uint8_t last_byte)
{
    struct kernel_node *known = kernel_of(node);
    int error = invalidations_push_last_byte(fs, call, node, last_byte);

    /* The kernel would not repeat a read of that page, so it must not be failed. */
    return error || !known->shrunk ? error : await_transit(fs, call, known, known->invalidated_at);
}

void kernel_note_size_agrees(struct node *node)
{
    kernel_of(node)->shrunk = false;
    kernel_of(node)->former_size = 0;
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
    if (node->attr.size < known->former_size)
        hold_until(known, clock_now() + PROGRAM_ACTS_WITHIN);
    known->former_size = 0;
    /* They have lowered the kernel's size, so this one may be larger. */
    if (known->has_zero_pages)
        known->held_until = 0;
    invalidations_resume(fs, node);
    if (clock_now() < known->held_until || !kernel_has_stale_pages(node))
        return 0;
    return before_read ? invalidations_await(fs, call, node) : kernel_await_old_end(fs, call, node);
}

int kernel_begin_truncation(struct fs *fs, struct fs_call *call, struct node *node)
{
    /* A push can wait for a read, which from now on can wait for the truncation. */
    int error = kernel_await_pushed_data(fs, call, node);

    while (!error && kernel_of(node)->is_raising_size)
        error = sleep_on(fs, call, kernel_of(node));
    kernel_of(node)->truncations++;
    return error;
}

void kernel_end_truncation(struct fs *fs, struct node *node)
{
    kernel_of(node)->truncations--;
    kernel_of(node)->truncated_at = clock_now();
    wake(fs, kernel_of(node));
}

/* Only a kernel that believes a larger size asks for a page that has none of the file's bytes. */
static bool reaches_empty_page(const struct short_read *read)
{
    return read->end >= read->size + (uint64_t)getpagesize();
}

/* The kernel heeds no short read until it has taken the size from the truncation's own reply. */
static int await_truncation(struct fs *fs, struct fs_call *call, struct node *node,
                            const struct short_read *read)
{
    struct kernel_node *known = kernel_of(node);
    int error = 0;

    while (known->truncations && !error)
        error = sleep_on(fs, call, known);
    if (error || (!reaches_empty_page(read) && read->began >= known->truncated_at))
        return error;
    return await_transit(fs, call, known, known->truncated_at);
}

/* The kernel repeats a read that fails, once. That has to begin clearly after any invalidation. */
static int have_repeated(struct fs *fs, struct fs_call *call, struct kernel_node *known,
                         usec_t within)
{
    int error = 0;

    for (usec_t until; !error; error = sleep_until(fs, call, known, until)) {
        until = known->invalidated_at + KERNEL_TRANSIT;
        hold_until(known, MAX(until, clock_now()) + within);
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

    if (error || !(known->shrunk || is_beyond))
        return error;
    if (misleads || (known->shrunk && read->began < known->invalidated_at + KERNEL_TRANSIT))
        return have_repeated(fs, call, known, is_beyond ? KERNEL_TRANSIT : PROGRAM_ACTS_WITHIN);
    /* A read with the right end may just have been answered. */
    error = await_transit(fs, call, known, known->invalidated_at);
    known->invalidated_at = clock_now();
    known->short_read_until = known->invalidated_at + KERNEL_TRANSIT;
    known->has_zero_pages |= reaches_empty_page(read);
    known->shrunk &= is_beyond;
    known->former_size = 0;
    if (!is_beyond && known->held_until > known->short_read_until) {
        known->held_until = known->short_read_until;
        invalidations_resume(fs, node);
    }
    return error;
}
