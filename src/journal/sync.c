/* Making the journal durable. One thread flushes at a time, on behalf of all that wait. */
#include <errno.h>

#include "cifscache/buffer.h"
#include "private.h"

static int rewrite_record(struct journal *journal, struct segment *segment, uint64_t position,
                          struct record_header *header, void *payload)
{
    int error = segment_read_header(segment, journal->identity, position, header);
    if (error < 0)
        return error;
    pthread_mutex_lock(&journal->lock);
    const struct entry *entry = entry_find(journal, position);
    if (entry)
        *header = entry->header;
    else if (header->type == RECORD_CHANGE)
        header->finished = true;
    pthread_mutex_unlock(&journal->lock);

    bool is_new = position >= journal->synced;
    if (is_new && header->type != RECORD_GAP) {
        uint64_t offset = position + HEADER_BYTES - segment->start;
        error = segment_read_payload(segment, position, header, payload);
        if (error == 0)
            error = disk_write(DISK_JOURNAL, segment->fd, payload, header->length, offset);
    }
    if (error == 0 && (is_new || header->type != RECORD_EDIT))
        error = segment_write_header(journal, segment, position, header);
    return error;
}

/*
 * After a failed sync the kernel marks the pages clean, so the next sync succeeds without writing
 * them. This checks everything that may have been missed, and writes it again.
 */
static int rewrite_unsynced(struct journal *journal, struct segment *segment)
{
    g_autoptr(Buffer) payload = buffer_new(EDIT_BYTES_MAX);
    if (!payload)
        return -ENOMEM;
    int error = 0;
    struct record_header header = {0};
    pthread_mutex_lock(&journal->writing);
    for (uint64_t done = 0; error == 0 && done < segment->size; done += record_size(&header))
        error = rewrite_record(journal, segment, segment->start + done, &header, payload->bytes);
    pthread_mutex_unlock(&journal->writing);
    return error == -EBADMSG ? -EIO : error;
}

static int sync_segment(struct journal *journal, struct segment *segment)
{
    int error = segment->sync_failed ? rewrite_unsynced(journal, segment) : 0;
    if (error == 0)
        error = disk_sync(DISK_JOURNAL, segment->fd);
    segment->sync_failed = error < 0;
    return error;
}

/*
 * Needs the flush lock. The head is written but not synced: an old head claims less, which is safe.
 */
static int flush(struct journal *journal)
{
    g_autoptr(GPtrArray) dirty = g_ptr_array_new();
    pthread_mutex_lock(&journal->lock);
    INVARIANT(journal->flushing);
    INVARIANT(journal->synced <= journal->end && journal->synced_writes <= journal->writes);
    struct journal_head head = {.identity = journal->identity, .synced = journal->end};
    uint64_t writes = journal->writes;
    bool directory_dirty = journal->directory_dirty;
    journal->directory_dirty = false;
    for (unsigned i = 0; i < journal->segments->len; i++) {
        struct segment *segment = journal->segments->pdata[i];
        if (segment->dirty)
            g_ptr_array_add(dirty, segment);
        segment->dirty = false;
        head.kept += segment->doomed ? 0 : segment->size;
    }
    pthread_mutex_unlock(&journal->lock);

    int error = 0;
    for (unsigned i = 0; error == 0 && i < dirty->len; i++)
        error = sync_segment(journal, dirty->pdata[i]);
    if (error == 0 && directory_dirty)
        error = disk_sync_directory(DISK_JOURNAL, journal->directory);
    if (error == 0) {
        uint8_t bytes[HEAD_BYTES];
        head_encode(&head, bytes);
        error = disk_write(DISK_JOURNAL, journal->head_fd, bytes, sizeof(bytes), HEAD_OFFSET);
    }

    pthread_mutex_lock(&journal->lock);
    if (error == 0) {
        journal->synced = head.synced;
        journal->synced_writes = writes;
    } else {
        journal->directory_dirty |= directory_dirty;
        for (unsigned i = 0; i < dirty->len; i++)
            segment_touch(journal, dirty->pdata[i]);
    }
    pthread_mutex_unlock(&journal->lock);
    return error;
}

void journal_lock_flush(struct journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    while (journal->flushing)
        pthread_cond_wait(&journal->changed, &journal->lock);
    journal->flushing = true;
    pthread_mutex_unlock(&journal->lock);
}

void journal_unlock_flush(struct journal *journal)
{
    pthread_mutex_lock(&journal->lock);
    journal->flushing = false;
    pthread_cond_broadcast(&journal->changed);
    pthread_mutex_unlock(&journal->lock);
}

int journal_sync(struct journal *journal)
{
    MAY_BLOCK();
    pthread_mutex_lock(&journal->lock);
    uint64_t wanted = journal->writes;
    while (journal->flushing && journal->synced_writes < wanted)
        pthread_cond_wait(&journal->changed, &journal->lock);
    bool covered = journal->synced_writes >= wanted;
    journal->flushing |= !covered;
    pthread_mutex_unlock(&journal->lock);
    if (covered)
        return 0;
    int error = flush(journal);
    journal_unlock_flush(journal);
    return error;
}

int journal_checkpoint(struct journal *journal)
{
    journal_lock_flush(journal);
    int error = flush(journal);
    journal_unlock_flush(journal);
    return error < 0 ? error : disk_sync(DISK_JOURNAL, journal->head_fd);
}
