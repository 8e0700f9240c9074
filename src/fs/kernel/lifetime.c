/* How long the kernel may keep names, attributes and listings. */
#include "private.h"

/* The kernel rounds lifetimes up to its tick, and takes a moment to hear an invalidation. */
#define KERNEL_SLACK (20 * MILLISECOND)
#define OFFLINE_LIFETIME SECOND

static usec_t kernel_lifetime(const struct fs *fs, usec_t until)
{
    usec_t lifetime = until - clock_now() - KERNEL_SLACK;

    if (fs->state == REMOTE_OFFLINE && may_serve_offline(fs, -EHOSTDOWN))
        lifetime = MAX(lifetime, OFFLINE_LIFETIME);
    return MAX(lifetime, 0);
}

usec_t kernel_grant_lifetime(struct fs *fs, struct node *node, usec_t until)
{
    usec_t lifetime = kernel_lifetime(fs, until);

    if (!lifetime)
        return 0;
    kernel_of(node)->granted_until =
        MAX(kernel_of(node)->granted_until, clock_now() + lifetime + KERNEL_SLACK);
    node_ensure_record(fs, node);
    return lifetime;
}

bool kernel_believes(const struct node *node)
{
    return kernel_of(node)->granted_until > clock_now();
}

void kernel_withdraw(struct fs *fs, struct node *node)
{
    /* Hard links trade places, so any of them may be the name that was granted. */
    if (!kernel_believes(node) && !node_file(node)->next_name)
        return;
    kernel_invalidate_name(fs, node, false);
    kernel_invalidate(fs, node, INVALIDATE_ATTR);
    kernel_of(node)->granted_until = 0;
}

void kernel_note_entry_dropped(struct node *node)
{
    kernel_of(node)->granted_until = 0;
}

/* The negative entry keeps the lifetime that the other had. */
void kernel_note_removal(struct fs *fs, const struct node *node, struct node *absence)
{
    if (node->record)
        node_ensure_record(fs, absence);
    kernel_of(absence)->granted_until =
        MAX(kernel_of(absence)->granted_until, kernel_of(node)->granted_until);
}

void kernel_note_forget(struct node *node)
{
    kernel_of(node)->granted_until = 0;
    kernel_of(node)->in_kernel_at = 0;
}

void kernel_note_alias(struct node *node)
{
    kernel_of(node)->aliased = true;
}

void kernel_expire_true_name(struct fs *fs, struct node *node)
{
    if (kernel_of(node)->aliased)
        kernel_invalidate_name(fs, node, false);
    kernel_of(node)->aliased = false;
}

static void expire_kernel_listing(struct fs *fs, struct node *node)
{
    struct directory *directory = node->directory;

    if (!kernel_listing_of(directory)->kernel_until ||
        kernel_listing_of(directory)->kernel_until > clock_now())
        return;
    kernel_listing_of(directory)->kernel_until = 0;
    kernel_invalidate(fs, node, INVALIDATE_DATA);
}

/* No lifetime covers the kernel's copy of a listing, so a timer ends it. */
void kernel_grant_listing(struct fs *fs, struct node *node, usec_t until)
{
    struct directory *directory = node->directory;
    usec_t end = clock_now() + kernel_lifetime(fs, until);

    if (kernel_listing_of(directory)->kernel_until &&
        kernel_listing_of(directory)->kernel_until <= end + KERNEL_SLACK / 2)
        return;
    kernel_listing_of(directory)->kernel_until = end;
    node_set_timer(fs, end, expire_kernel_listing, node);
}

bool kernel_has_listing(const struct node *node)
{
    return node->directory && kernel_listing_of(node->directory)->kernel_until;
}

void kernel_invalidate_listing(struct fs *fs, struct node *node)
{
    if (kernel_has_listing(node))
        kernel_invalidate(fs, node, INVALIDATE_DATA);
}
