/*
 * Frees the space of finished changes. A segment with no live record is removed. In the others,
 * each run of dead records is replaced by one gap record and punched out. A change that is stuck
 * for weeks therefore takes little more than its own bytes.
 */
#include <errno.h>

#include "cifscache/log.h"
#include "cifscache/tasks.h"
#include "private.h"

/* Reclaiming costs two syncs, so it is delayed to gather work, unless a writer needs the space. */
#define RECLAIM_DELAY (250 * MILLISECOND)

struct hole {
    struct segment *segment;
    unsigned index; /* in its extents, to which others only append */
    struct extent gap;
};

struct plan {
    GPtrArray *visited; /* segments */
    GArray *holes;
};

/* The whole blocks within a gap, behind its header. */
static uint64_t hole_range(const struct hole *hole, uint64_t *offset)
{
    uint64_t start = hole->gap.position - hole->segment->start;
    uint64_t end = (start + hole->gap.size) / DISK_BLOCK * DISK_BLOCK;
    *offset = (start + HEADER_BYTES + DISK_BLOCK - 1) / DISK_BLOCK * DISK_BLOCK;
    return end > *offset ? end - *offset : 0;
}

static void merge_dead_extents(struct journal *journal, GArray *extents)
{
    unsigned kept = 0;
    for (unsigned i = 0; i < extents->len; i++) {
        struct extent extent = g_array_index(extents, struct extent, i);
        struct extent *last = kept ? &g_array_index(extents, struct extent, kept - 1) : NULL;
        if (!entry_find(journal, extent.id))
            extent.id = 0;
        if (last && last->id == 0 && extent.id == 0) {
            last->size += extent.size;
            last->freed += extent.freed;
        } else {
            g_array_index(extents, struct extent, kept++) = extent;
        }
    }
    g_array_set_size(extents, kept);
}

static void plan_holes(struct journal *journal, struct segment *segment, GArray *holes)
{
    merge_dead_extents(journal, segment->extents);
    for (unsigned i = 0; i < segment->extents->len; i++) {
        struct hole hole = {segment, i, g_array_index(segment->extents, struct extent, i)};
        uint64_t offset = 0;
        if (hole.gap.id == 0 && hole_range(&hole, &offset) > hole.gap.freed)
            g_array_append_val(holes, hole);
    }
}

static void make_plan(struct journal *journal, struct plan *plan)
{
    pthread_mutex_lock(&journal->writing);
    pthread_mutex_lock(&journal->lock);
    for (unsigned i = 0; i < journal->segments->len; i++) {
        struct segment *segment = journal->segments->pdata[i];
        if (!segment->has_waste)
            continue;
        segment->has_waste = false;
        g_ptr_array_add(plan->visited, segment);
        bool is_active = segment == journal->active;
        segment->doomed = segment->holders == 0 && !(is_active && journal->ragged);
        if (!segment->doomed)
            plan_holes(journal, segment, plan->holes);
        else if (is_active)
            journal->active = NULL;
    }
    pthread_mutex_unlock(&journal->lock);
    pthread_mutex_unlock(&journal->writing);
}

static int write_gaps(struct journal *journal, const GArray *holes)
{
    int error = holes->len > 0 ? journal_sync(journal) : 0;
    for (unsigned i = 0; error == 0 && i < holes->len; i++) {
        const struct hole *hole = &g_array_index(holes, struct hole, i);
        pthread_mutex_lock(&journal->writing);
        error = segment_write_gap(journal, hole->segment, &hole->gap);
        pthread_mutex_unlock(&journal->writing);
    }
    return error;
}

static int punch(struct journal *journal, const struct hole *hole)
{
    uint64_t offset = 0;
    uint64_t length = hole_range(hole, &offset);
    int error = disk_punch(DISK_JOURNAL, hole->segment->fd, offset, length);
    if (error < 0)
        return error == -EOPNOTSUPP ? 0 : error;
    pthread_mutex_lock(&journal->lock);
    g_array_index(hole->segment->extents, struct extent, hole->index).freed = length;
    hole->segment->freed += length - hole->gap.freed;
    journal->used -= length - hole->gap.freed;
    pthread_mutex_unlock(&journal->lock);
    return 0;
}

static int remove_segment(struct journal *journal, struct segment *segment)
{
    g_autofree char *path = segment_path(journal->directory, segment->start);
    int error = disk_unlink(DISK_JOURNAL, path);
    if (error < 0 && error != -ENOENT)
        return error;
    journal_lock_flush(journal);
    pthread_mutex_lock(&journal->lock);
    INVARIANT(segment->holders == 0 && journal->used >= segment_footprint(segment));
    journal->used -= segment_footprint(segment);
    journal->directory_dirty = true;
    g_ptr_array_remove(journal->segments, segment);
    pthread_mutex_unlock(&journal->lock);
    journal_unlock_flush(journal);
    segment_free(segment);
    return 0;
}

/* Leaves in plan->visited the segments that need another round. */
static int carry_out(struct journal *journal, struct plan *plan)
{
    int error = write_gaps(journal, plan->holes);
    if (error == 0)
        error = journal_checkpoint(journal);
    for (unsigned i = 0; error == 0 && i < plan->holes->len; i++)
        error = punch(journal, &g_array_index(plan->holes, struct hole, i));
    while (error == 0 && plan->visited->len > 0) {
        struct segment *segment = plan->visited->pdata[plan->visited->len - 1];
        error = segment->doomed ? remove_segment(journal, segment) : 0;
        if (error == 0)
            g_ptr_array_remove_index(plan->visited, plan->visited->len - 1);
    }
    return error;
}

static bool frees_anything(const struct plan *plan)
{
    for (unsigned i = 0; i < plan->visited->len; i++) {
        const struct segment *segment = plan->visited->pdata[i];
        if (segment->doomed)
            return true;
    }
    return plan->holes->len > 0;
}

int journal_reclaim(struct journal *journal)
{
    g_autoptr(GPtrArray) visited = g_ptr_array_new();
    g_autoptr(GArray) holes = g_array_new(false, false, sizeof(struct hole));
    struct plan plan = {visited, holes};
    pthread_mutex_lock(&journal->reclaiming);
    make_plan(journal, &plan);
    int error = frees_anything(&plan) ? carry_out(journal, &plan) : 0;
    pthread_mutex_lock(&journal->lock);
    for (unsigned i = 0; error < 0 && i < visited->len; i++)
        ((struct segment *)visited->pdata[i])->has_waste = true;
    pthread_mutex_unlock(&journal->lock);
    pthread_mutex_unlock(&journal->reclaiming);
    if (error < 0)
        log_seldom("cannot free space in the journal %s: %s", journal->directory,
                   g_strerror(-error));
    return error;
}

static void reclaim_later(void *argument)
{
    struct journal *journal = argument;
    usec_t deadline = clock_now() + RECLAIM_DELAY;
    pthread_mutex_lock(&journal->lock);
    while (!journal->closing && clock_now() < deadline)
        clock_wait(&journal->changed, &journal->lock, deadline);
    journal->reclaim_queued = false;
    pthread_mutex_unlock(&journal->lock);
    journal_reclaim(journal);
}

void journal_retire(struct journal *journal, struct entry *entry)
{
    INVARIANT(entry->header.finished);
    for (unsigned i = 0; i < entry->segments->len; i++) {
        struct segment *segment = entry->segments->pdata[i];
        INVARIANT(segment->holders > 0);
        segment->holders--;
        segment->has_waste = true;
    }
    g_hash_table_remove(journal->entries, &entry->id);
    if (!journal->reclaim_queued)
        tasks_add(journal->reclaimer, reclaim_later, journal);
    journal->reclaim_queued = true;
}
