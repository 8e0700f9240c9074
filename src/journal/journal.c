/* Writing changes to the journal and reading their data. private.h has the invariants. */
#include <errno.h>
#include <fcntl.h>

#include "private.h"

#define USUAL_SEGMENT_BYTES (UINT64_C(32) << 20)

/* Small enough to be freed often, and large enough that a full journal needs few descriptors. */
static uint64_t segment_limit(const struct journal *journal)
{
    return CLAMP(USUAL_SEGMENT_BYTES, journal->limit / 256, journal->limit / 8);
}

static int trim_active(struct journal *journal)
{
    const struct segment *active = journal->active;
    int error = journal->ragged ? disk_truncate(DISK_JOURNAL, active->fd, active->size) : 0;
    journal->ragged = error < 0;
    return error;
}

static int make_room(struct journal *journal, const struct record_header *header)
{
    /* An edit must leave room for a deletion, which may be the only way to free a full journal. */
    uint64_t size = record_size(header) + (header->type == RECORD_EDIT ? journal->limit / 64 : 0);
    int error = trim_active(journal);
    if (error < 0)
        return error;
    pthread_mutex_lock(&journal->lock);
    bool fits = journal->used + size + DISK_BLOCK <= journal->limit;
    pthread_mutex_unlock(&journal->lock);
    if (!fits)
        return -ENOSPC;
    if (journal->active && journal->active->size < segment_limit(journal))
        return 0;

    g_autofree char *path = segment_path(journal->directory, journal->end);
    int fd = disk_open(DISK_JOURNAL, path, O_RDWR | O_CREAT | O_TRUNC);
    if (fd < 0)
        return fd;
    pthread_mutex_lock(&journal->lock);
    journal->active = segment_add(journal, journal->end, fd);
    pthread_mutex_unlock(&journal->lock);
    return 0;
}

/* Needs `writing`, which keeps the entry from being finished, and so from being freed. */
static struct entry *find_unfinished(struct journal *journal, uint64_t id)
{
    pthread_mutex_lock(&journal->lock);
    struct entry *entry = entry_find(journal, id);
    if (entry && entry->header.finished)
        entry = NULL;
    pthread_mutex_unlock(&journal->lock);
    return entry;
}

static int write_record(struct journal *journal, const struct record_header *header,
                        const void *payload, uint64_t *position)
{
    static const uint8_t padding[HEADER_BYTES];
    struct entry *entry = find_unfinished(journal, header->id);
    if (header->type == RECORD_EDIT && !entry)
        return -ENOENT;
    uint64_t size = record_size(header);
    int error = make_room(journal, header);
    if (error < 0)
        return error;

    uint8_t bytes[HEADER_BYTES];
    header_encode(header, journal->identity + journal->end, bytes);
    const struct iovec parts[] = {
        {bytes, HEADER_BYTES},
        {(void *)payload, header->length},
        {(void *)padding, size - HEADER_BYTES - header->length},
    };
    struct segment *active = journal->active;
    error = disk_writev(DISK_JOURNAL, active->fd, parts, G_N_ELEMENTS(parts), active->size);
    if (error < 0) {
        journal->ragged = true;
        trim_active(journal);
        return error;
    }

    pthread_mutex_lock(&journal->lock);
    *position = journal->end;
    segment_extend(journal, active, entry ? entry : entry_add(journal, *position, header), size);
    pthread_mutex_unlock(&journal->lock);
    return 0;
}

static int try_append(struct journal *journal, const struct record_header *header,
                      const void *payload, uint64_t *position)
{
    pthread_mutex_lock(&journal->writing);
    int error = write_record(journal, header, payload, position);
    pthread_mutex_unlock(&journal->writing);
    return error == -EDQUOT ? -ENOSPC : error;
}

static int append(struct journal *journal, struct record_header *header, const void *payload,
                  uint64_t *position)
{
    if (journal->unusable)
        return journal->unusable;
    if (!header_is_valid(header))
        return -EINVAL;
    header->payload_sum = payload_sum(payload, header->length);
    int error = try_append(journal, header, payload, position);
    /* Whatever was released before this call must count as free. */
    if (error == -ENOSPC && journal_reclaim(journal) == 0)
        error = try_append(journal, header, payload, position);
    return error;
}

int journal_begin(struct journal *journal, const struct change_record *record,
                  const struct change_progress *progress, uint64_t *id)
{
    MAY_BLOCK();
    g_autoptr(GString) paths = paths_encode(record);
    if (!paths_decode(paths->str, paths->len, &(struct change_record){.kind = record->kind}))
        return -EINVAL;
    struct record_header header = {
        .type = RECORD_CHANGE,
        .kind = record->kind,
        .flags = record->flags,
        .time = record->time,
        .atime = record->atime,
        .length = paths->len,
        .progress = *progress,
    };
    return append(journal, &header, paths->str, id);
}

int journal_edit(struct journal *journal, uint64_t id, struct change_edit *edit, const void *data)
{
    MAY_BLOCK();
    struct record_header header = {
        .type = RECORD_EDIT,
        .kind = edit->kind,
        .time = edit->time,
        .length = edit->kind == EDIT_WRITE ? edit->length : 0,
        .id = id,
        .value = edit->value,
        .span = edit->span,
        .atime = edit->atime,
    };
    uint64_t position = 0;
    int error = append(journal, &header, data, &position);
    if (error == 0)
        edit->position = position + HEADER_BYTES;
    return error;
}

/* Without `progress`, marks the change as finished. */
static int rewrite_change(struct journal *journal, uint64_t id,
                          const struct change_progress *progress)
{
    struct entry *entry = find_unfinished(journal, id);
    if (!entry)
        return -ENOENT;
    struct record_header header = entry->header;
    header.finished = !progress;
    if (progress)
        header.progress = *progress;
    int error = segment_write_header(journal, entry->segments->pdata[0], id, &header);
    if (error < 0)
        return error;
    pthread_mutex_lock(&journal->lock);
    entry->header = header;
    if (header.finished && entry->released)
        journal_retire(journal, entry);
    pthread_mutex_unlock(&journal->lock);
    return 0;
}

int journal_update(struct journal *journal, uint64_t id, const struct change_progress *progress)
{
    MAY_BLOCK();
    pthread_mutex_lock(&journal->writing);
    int error = rewrite_change(journal, id, progress);
    pthread_mutex_unlock(&journal->writing);
    return error;
}

int journal_finish(struct journal *journal, uint64_t id)
{
    MAY_BLOCK();
    return journal_update(journal, id, NULL);
}

void journal_release(struct journal *journal, uint64_t id)
{
    pthread_mutex_lock(&journal->lock);
    struct entry *entry = entry_find(journal, id);
    if (entry && entry->header.finished)
        journal_retire(journal, entry);
    else if (entry)
        entry->released = true;
    pthread_mutex_unlock(&journal->lock);
}

static int compare_to_segment(const void *key, const void *member)
{
    uint64_t position = *(const uint64_t *)key;
    const struct segment *segment = *(struct segment *const *)member;
    return position < segment->start ? -1 : position - segment->start >= segment->size;
}

int journal_read(struct journal *journal, uint64_t position, size_t length, void *bytes)
{
    MAY_BLOCK();
    if (length == 0)
        return 0;
    for (unsigned i = 0; i < journal->unreadable->len; i++) {
        const struct extent *bad = &g_array_index(journal->unreadable, struct extent, i);
        if (position < bad->position + bad->size && bad->position < position + length)
            return -EIO;
    }

    pthread_mutex_lock(&journal->lock);
    const GPtrArray *all = journal->segments;
    struct segment *const *member =
        all->len ? bsearch(&position, all->pdata, all->len, sizeof(void *), compare_to_segment)
                 : NULL;
    const struct segment *segment = member ? *member : NULL;
    pthread_mutex_unlock(&journal->lock);
    if (!segment)
        return -EIO;

    ssize_t got = disk_read(DISK_JOURNAL, segment->fd, bytes, length, position - segment->start);
    if (got < 0)
        return (int)got;
    return (size_t)got == length ? 0 : -EIO;
}

uint64_t journal_identity(struct journal *journal)
{
    return journal->identity;
}

void journal_status(struct journal *journal, struct journal_status *status)
{
    pthread_mutex_lock(&journal->lock);
    *status = (struct journal_status){.used = journal->used, .limit = journal->limit};
    pthread_mutex_unlock(&journal->lock);
}
