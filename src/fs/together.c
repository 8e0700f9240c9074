/*
 * Revalidates directories together that are used together. The kernel reveals a path one component
 * at a time, and a starting program its directories one after another, each for several round
 * trips. So every directory remembers when it was last needed, and when one is needed again, those
 * below it that were needed at about the same time are listed at once.
 */
#include "verify.h"

#define SAME_TIME (30 * TICKS_PER_SECOND)
#define COMPANIONS_MAX 128

struct gathering {
    struct fs *fs;
    struct node *top;
    int64_t used_at;
};

static bool is_due(const struct fs *fs, const struct node *node)
{
    return node->directory->size_hint <= SMALL_DIRECTORY_MAX &&
           listing_trusted_until(fs, node) <= clock_now();
}

/* Breadth first, so that the limit cuts off the deepest. */
static void gather(void *argument)
{
    g_autofree struct gathering *gathering = argument;
    struct fs *fs = gathering->fs;
    GQueue queue = G_QUEUE_INIT;
    unsigned room = COMPANIONS_MAX;

    LOCKED(fs);
    for (struct node *node = gathering->top; node; node = g_queue_pop_head(&queue)) {
        if (node->directory->size_hint <= SMALL_DIRECTORY_MAX)
            directory_load(fs, node);
        if (node->directory->size_hint && is_due(fs, node))
            listing_start(fs, node, PRIORITY_STREAM);
        FOR_EACH_CHILD(child, node->directory->subdirectories)
        {
            if (room && ABS(child->directory->used_at - gathering->used_at) <= SAME_TIME) {
                g_queue_push_tail(&queue, node_ref(child));
                room--;
            }
        }
        node_unref(node);
    }
}

void together_note_use(struct fs *fs, struct node *node)
{
    struct directory *directory = node->directory;
    usec_t now = clock_now();
    int64_t used_before = directory->used_at;

    if (directory->noted_at > fs->distrust_before && now < directory->noted_at + actimeo(fs, true))
        return;
    directory->noted_at = now;
    directory->used_at = clock_date();
    node_save(fs, node);
    if (!used_before || !fs->config->prefetch || fs->state != REMOTE_ONLINE || directory->inquiry ||
        !is_due(fs, node))
        return;

    struct gathering *gathering = g_new(struct gathering, 1);
    *gathering = (struct gathering){fs, node_ref(node), used_before};
    tasks_add(fs->tasks, gather, gathering);
}
