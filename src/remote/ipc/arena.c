#include "arena.h"

#include <sys/mman.h>

#include "cifscache/check.h"

#define PAGE_BYTES 4096
/* The worker refuses a part that starts any later, whatever its length. */
#define OFFSET_MAX (WIRE_DATA_BYTES - REMOTE_IO_MAX)

/* Gives the part that follows the first gap that is long enough, or NULL for the end. */
static GList *find_gap(const struct arena *arena, uint64_t length, uint32_t *offset)
{
    const struct arena_part *last = arena->parts.tail ? arena->parts.tail->data : NULL;
    uint32_t end = last ? last->offset + last->length : 0;
    /* The search is spared where all the gaps together would not do. */
    GList *link = end - arena->used >= length ? arena->parts.head : NULL;

    for (*offset = link ? 0 : end; link; link = link->next) {
        const struct arena_part *part = link->data;

        if (part->offset - *offset >= length)
            break;
        *offset = part->offset + part->length;
    }
    return link;
}

bool arena_has_room(const struct arena *arena, uint64_t length)
{
    uint32_t offset = 0;

    if (length && arena->touched > OFFSET_MAX)
        find_gap(arena, length, &offset);
    return offset <= OFFSET_MAX;
}

void arena_take(struct arena *arena, struct arena_part *part, uint64_t length)
{
    *part = (struct arena_part){.link.data = part};
    if (!length)
        return;

    GList *next = find_gap(arena, length, &part->offset);
    INVARIANT(part->offset <= OFFSET_MAX && length <= REMOTE_IO_MAX);
    part->length = (length + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    g_queue_insert_before_link(&arena->parts, next, &part->link);
    arena->used += part->length;
    arena->touched = MAX(arena->touched, part->offset + part->length);
}

void arena_give_back(struct arena *arena, struct arena_part *part)
{
    if (part->length)
        g_queue_unlink(&arena->parts, &part->link);
    arena->used -= part->length;
    part->length = 0;
}

void arena_trim(struct arena *arena, struct wire_shared *shared)
{
    if (arena->touched && !arena->used) {
        madvise(shared->data, arena->touched, MADV_REMOVE);
        arena->touched = 0;
    }
}
