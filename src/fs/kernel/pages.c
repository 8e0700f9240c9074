/* What the kernel's page cache holds of a file. */
#include "private.h"

usec_t kernel_pages_since(const struct node *node)
{
    return kernel_of(node)->in_kernel_at;
}

void kernel_note_pages(struct node *node)
{
    kernel_of(node)->in_kernel_at = clock_now();
}

void kernel_forget_pages(struct node *node)
{
    kernel_of(node)->in_kernel_at = 0;
}

void kernel_note_fill(struct node *node, const struct fs_call *call)
{
    struct kernel_node *known = kernel_of(node);
    bool is_alone = known->filler == call->pid || call->began > known->filled_at + KERNEL_TRANSIT;

    known->filler = is_alone ? call->pid : -1;
    known->filled_at = call->began;
}

bool kernel_may_have_refilled(const struct node *node, const struct fs_call *call)
{
    const struct kernel_node *known = kernel_of(node);

    return known->is_raising_size || (known->filled_at + KERNEL_TRANSIT > call->began &&
                                      (known->filler != call->pid || call->pid < 0));
}

void kernel_note_read_through(struct node *node)
{
    kernel_of(node)->read_through = true;
}

bool kernel_take_read_through(struct node *node)
{
    bool before = kernel_of(node)->read_through;

    kernel_of(node)->read_through = before && kernel_of(node)->in_kernel_at;
    return before;
}

void kernel_drop_pages(struct fs *fs, struct node *node)
{
    kernel_of(node)->in_kernel_at = 0;
    kernel_of(node)->read_through = false;
    kernel_invalidate(fs, node, INVALIDATE_DATA);
}

bool kernel_has_stale_pages(const struct node *node)
{
    return kernel_of(node)->has_stale_pages;
}

bool kernel_push_data(struct fs *fs, struct node *node, uint64_t offset, const struct buffer *data)
{
    uint64_t ino = node->ino;

    INVARIANT(!kernel_of(node)->edits && !kernel_of(node)->storing);
    kernel_of(node)->storing = true;
    if (kernel_of(node)->opener_stores)
        fs_unlock_briefly(fs);
    else
        fs_unlock(fs);
    bool stored = fs->kernel.store(fs->kernel.context, ino, offset, data);
    fs_lock(fs);
    kernel_of(node)->storing = false;
    wake(fs, node);
    return stored;
}

void kernel_begin_edit(struct node *node)
{
    kernel_of(node)->edits++;
    kernel_of(node)->edit_serial++;
}

void kernel_end_edit(struct node *node)
{
    INVARIANT(kernel_of(node)->edits);
    kernel_of(node)->edits--;
}

bool kernel_is_edited(const struct node *node)
{
    return kernel_of(node)->edits;
}

int kernel_await_pushed_data(struct fs *fs, struct fs_call *call, struct node *node)
{
    int error = 0;

    /* A last byte that is still to be pushed may be one that the edit changes. */
    kernel_of(node)->grown = false;
    while (kernel_of(node)->storing && !error)
        error = sleep_on(fs, call, node);
    return error;
}
