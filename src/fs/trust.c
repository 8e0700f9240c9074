/* How long answers hold, here and in the kernel, and how they are withdrawn. */
#include "notice.h"
#include "verify.h"
#include "write.h"

#define ACTIMEO_WATCHED (30 * SECOND)
#define ACTIMEO_UNWATCHED SECOND

/* A listing holds for this long whatever the watch says, so that a busy share causes no storm. */
#define LISTING_GRACE (500 * MILLISECOND)

/* The kernel rounds lifetimes up to its tick, and takes a moment to hear a notice. */
#define KERNEL_SLACK (20 * MILLISECOND)
#define OFFLINE_LIFETIME SECOND

usec_t actimeo(const struct fs *fs, bool directory)
{
    usec_t chosen = directory ? fs->config->dir_actimeo : fs->config->file_actimeo;

    if (chosen != ACTIMEO_DEFAULT)
        return chosen;
    return fs->watch_live ? ACTIMEO_WATCHED : ACTIMEO_UNWATCHED;
}

bool node_is_ours(const struct node *node)
{
    const struct writing *writing = node->writing;

    return node->pending || (writing && (writing->unsettled || writing->edits > writing->finished));
}

static usec_t listing_answer_until(const struct fs *fs, const struct directory *directory)
{
    if (directory->unborn)
        return clock_now() + MAX(actimeo(fs, true), SECOND);
    if (!directory->complete || directory->listed_at <= fs->distrust_before)
        return 0;
    if (directory->doubted_at >= directory->listed_at)
        return directory->listed_at + MIN(LISTING_GRACE, actimeo(fs, true));
    return directory->listed_at + actimeo(fs, true);
}

usec_t listing_trusted_until(const struct fs *fs, const struct node *node)
{
    return listing_answer_until(fs, node->directory);
}

usec_t node_trusted_until(const struct fs *fs, const struct node *node)
{
    usec_t lifetime = actimeo(fs, node->directory || !node->ino);
    usec_t until = 0;

    if (node_is_ours(node) || node->hidden)
        return clock_now() + MAX(lifetime, SECOND);
    if (node->verified_at > MAX(fs->distrust_before, node->doubted_at))
        until = node->verified_at + lifetime;
    if (node->ino || node->gone)
        return until;

    /* An absence also follows from a listing that lacks the name. */
    const struct directory *directory = node->parent->directory;
    if (fs->config->cache == CACHE_STRICT && !directory->unborn)
        return 0;
    if (directory->unborn || directory->listed_at > node->doubted_at)
        until = MAX(until, listing_answer_until(fs, directory));
    return until;
}

static usec_t kernel_lifetime(const struct fs *fs, usec_t until)
{
    usec_t lifetime = until - clock_now() - KERNEL_SLACK;

    if (fs->state == REMOTE_OFFLINE && may_serve_offline(fs, -EHOSTDOWN))
        lifetime = MAX(lifetime, OFFLINE_LIFETIME);
    return MAX(lifetime, 0);
}

usec_t promise(struct fs *fs, struct node *node, usec_t until)
{
    usec_t lifetime = kernel_lifetime(fs, until);

    if (lifetime)
        node->promised_until = MAX(node->promised_until, clock_now() + lifetime + KERNEL_SLACK);
    return lifetime;
}

static void withdraw_promise(struct fs *fs, struct node *node)
{
    if (node->promised_until <= clock_now())
        return;
    notice_name(fs, node, false);
    notice_inode(fs, node, NOTICE_ATTR);
    node->promised_until = 0;
}

void node_doubt(struct fs *fs, struct node *node)
{
    node->doubted_at = clock_now();
    withdraw_promise(fs, node);
}

static void expire_kernel_listing(struct fs *fs, struct node *node)
{
    struct directory *directory = node->directory;

    if (!directory->kernel_until || directory->kernel_until > clock_now())
        return;
    directory->kernel_until = 0;
    notice_inode(fs, node, NOTICE_DATA);
}

/* No lifetime covers the kernel's copy of a listing, so a timer ends it. */
void listing_promise(struct fs *fs, struct node *node)
{
    struct directory *directory = node->directory;
    usec_t until = clock_now() + kernel_lifetime(fs, listing_trusted_until(fs, node));

    if (directory->kernel_until && directory->kernel_until <= until + KERNEL_SLACK / 2)
        return;
    directory->kernel_until = until;
    set_timer(fs, until, expire_kernel_listing, node);
}

void listing_doubt(struct fs *fs, struct node *node)
{
    node->directory->doubted_at = clock_now();
    if (node->directory->kernel_until)
        listing_promise(fs, node);
}

void name_doubt(struct fs *fs, struct node *parent, const char *name)
{
    if (listing_trusted_until(fs, parent) > clock_now() || parent->directory->inquiry)
        node_absence(fs, parent, name);
    for (struct node *node = node_first_alike(parent, name); node; node = node->next_alike)
        node_doubt(fs, node);
    listing_doubt(fs, parent);
}

void doubt_everything(struct fs *fs)
{
    GHashTableIter nodes;
    void *value;

    fs->distrust_before = clock_now();
    g_hash_table_iter_init(&nodes, fs->nodes);
    while (g_hash_table_iter_next(&nodes, NULL, &value)) {
        struct node *node = value;

        if (!node_is_ours(node))
            withdraw_promise(fs, node);
        if (node->directory && node->directory->kernel_until)
            listing_promise(fs, node);
    }
    for (GList *link = fs->loose.head; link; link = link->next)
        withdraw_promise(fs, link->data);
}
