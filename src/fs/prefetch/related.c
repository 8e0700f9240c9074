/*
 * Revalidates related directories at once. The kernel reveals a path one component
 * at a time, and a starting program its directories one after another, each for several round
 * trips. So every directory remembers when it was last needed, and when one is needed again, those
 * below it that were needed at about the same time are listed at once.
 */
#include "private.h"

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
        FOR_EACH_CHILD(child, node->directory->subdirectories) {
            if (room && ABS(child->directory->used_at - gathering->used_at) <= SAME_TIME) {
                g_queue_push_tail(&queue, node_ref(child));
                room--;
            }
        }
        node_unref(node);
    }
}

void related_note_use(struct fs *fs, struct node *node)
{
    struct directory *directory = node->directory;

    if (listing_time_is_trusted(fs, visits_of(directory)->noted_at))
        return;
    visits_of(directory)->noted_at = clock_now();

    int64_t used_before = directory_note_use(fs, node);
    if (!used_before || !fs->config->prefetch || fs->state != REMOTE_ONLINE ||
        listing_is_on_its_way(node) || !is_due(fs, node))
        return;

    struct gathering *gathering = g_new(struct gathering, 1);
    *gathering = (struct gathering){fs, node_ref(node), used_before};
    tasks_add(fs->tasks, gather, gathering);
}
