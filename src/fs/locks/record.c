/* Writes locks to the ledger. */
#include <string.h>

#include "private.h"

static struct lock_record *record_new(const struct locked_file *file,
                                      const struct lock_record *head, const GArray *ranges)
{
    struct lock_record *record =
        ledger_reserve(file->fs->ledger, sizeof(*record) + ranges->len * sizeof(struct lock_range));

    *record = *head;
    record->ino = file->ino;
    record->count = ranges->len;
    memcpy(record->ranges, ranges->data, ranges->len * sizeof(struct lock_range));
    return record;
}

void owner_record(const struct locked_file *file, struct owner *owner)
{
    const struct lock_record head = {
        .id = owner->id,
        .handle = (uintptr_t)owner->handle,
        .request = owner->request,
        .pid = owner->pid,
        .group = owner->group,
        .holders = {owner->holders[0], owner->holders[1]},
        .standing = owner->standing,
        .is_flock = owner->is_flock,
        .may_be_closed = owner->may_be_closed,
    };

    owner->record = ledger_publish(file->fs->ledger, record_new(file, &head, owner->ranges),
                                   LEDGER_LOCK, owner->record);
}

void locked_file_record(const struct locked_file *file)
{
    const struct lock_record head = {.is_of_server = true};

    ledger_publish(file->fs->ledger, record_new(file, &head, file->on_server), LEDGER_LOCK, NULL);
}
