/* Keeps the ledger's record of each node that the kernel has heard of, until the node is freed. */
#include <string.h>

#include "private.h"

void node_update_record(struct node *node)
{
    struct node_record *record = node->record;

    if (!record)
        return;
    record->lookups = node->lookups;
    record->content = node->gone ? node->content : 0;
    record->mtime = node->attr.mtime;
    record->size = node->attr.size;
    record->id = node->attr.id;
    record->attr_flags = node->attr.flags;
    node_flag_record(node, RECORD_GONE, node->gone);
    node_flag_record(node, RECORD_HIDDEN, node->hidden);
}

void node_flag_record(struct node *node, enum record_flag flag, bool is_set)
{
    if (node->record)
        node->record->flags = is_set ? node->record->flags | flag : node->record->flags & ~flag;
}

static void write_record(struct fs *fs, struct node *node)
{
    const char *link = node->link ? node->link : "";
    struct node_record *old = node->record;
    struct node_record *record = ledger_reserve(
        fs->ledger, offsetof(struct node_record, text) + strlen(node->name) + strlen(link) + 2);

    if (node->parent)
        node_ensure_record(fs, node->parent);
    record->ino = node->file ? 0 : node->ino;
    record->position = node->position;
    record->parent = node->parent ? node->parent->ino : 0;
    record->flags = old ? old->flags : 0;
    stpcpy(stpcpy(record->text, node->name) + 1, link);
    node->record = record;
    node_update_record(node);
    ledger_publish(fs->ledger, record, LEDGER_NODE, old);
}

void node_ensure_record(struct fs *fs, struct node *node)
{
    if (!node->record && node != fs->tree->root)
        write_record(fs, node);
}

void node_rewrite_record(struct fs *fs, struct node *node)
{
    if (node->record)
        write_record(fs, node);
}

void tree_note_change(struct fs *fs, uint64_t change_id)
{
    fs->tree->record->last_change = MAX(fs->tree->record->last_change, change_id);
}
