/*
 * Makes the tree agree with a predecessor's ledger. The journal, which has been replayed, knows
 * best where a node with changes is. For all others the ledger does, since the index can lag.
 */
#include <string.h>

#include "private.h"

struct inheritance {
    struct fs *fs;
    GHashTable *waiting; /* the records of the nodes that are still to be placed, by number */
    GArray *heirlooms;
};

uint64_t tree_prepare_inheritance(struct fs *fs, const struct ledger *ledger)
{
    const struct tree_record *former = ledger_find(ledger, LEDGER_TREE);
    g_autoptr(GPtrArray) records = ledger_list(ledger, LEDGER_NODE);
    uint64_t highest = 0;

    for (unsigned i = 0; i < records->len; i++) {
        const struct node_record *record = records->pdata[i];

        highest = MAX(highest, MAX(record->ino, MAX(record->position, record->content)));
    }
    cache_skip_numbers(fs->cache, highest);
    fs->tree->record->run = former->run;
    fs->tree->record->hidden_names = former->hidden_names;
    return former->last_change;
}

static void set_number(struct fs *fs, struct node *node, uint64_t ino)
{
    struct node *parent = node->parent;

    g_hash_table_remove(fs->tree->nodes, &node->ino);
    if (parent && node->position == node->ino) {
        parent->directory->removal_ticket = cache_remove_entry(fs->cache, node->position);
        node_leave_parent(node);
        node->position = ino;
        node_enter_parent(node, parent, node->name);
    }
    node->ino = ino;
    g_hash_table_insert(fs->tree->nodes, &node->ino, node);
    FOR_EACH_NAME(name, node)
        node_save(fs, name);
    if (!node->directory)
        return;
    node->directory->saved = false;
    FOR_EACH_CHILD(child, node->directory->children)
        node_save(fs, child);
}

/* Whichever other node has that number gets a new one. */
static void free_number(struct fs *fs, uint64_t ino)
{
    struct node *holder = node_get(fs, ino);

    if (holder)
        set_number(fs, holder, cache_new_number(fs->cache));
}

static struct attr version_of(const struct node_record *record)
{
    return (struct attr){.mtime = record->mtime,
                         .size = record->size,
                         .id = record->id,
                         .flags = record->attr_flags};
}

static struct node *add_gone(struct fs *fs, const struct node_record *record)
{
    const struct attr version = version_of(record);

    free_number(fs, record->ino);

    struct node *node = node_add(fs, NULL, record->text, record->ino, record->position, &version);
    node->gone = true;
    node->content = record->content;
    g_queue_push_tail(&fs->tree->loose, node);
    return node;
}

static struct node *find_exactly(const struct node *parent, const char *name)
{
    struct node *node = node_first_alike(parent, name);

    while (node && !(node->ino && g_str_equal(node->name, name)))
        node = node->next_alike;
    return node;
}

/* Whether a change names it, or anything below it, if only a name that has been removed. */
static bool is_placed_by_journal(const struct node *node)
{
    GHashTableIter names;
    void *first;

    if (node->changes || !node->directory)
        return node->ino ? node_has_changes_within(node) : node->pending > 0;
    g_hash_table_iter_init(&names, node->directory->names);
    while (g_hash_table_iter_next(&names, NULL, &first)) {
        for (const struct node *child = first; child; child = child->next_alike) {
            if (is_placed_by_journal(child))
                return true;
        }
    }
    return false;
}

/* The index has the node under another name, or not at all. */
static struct node *bring_to_place(struct fs *fs, struct node *parent,
                                   const struct node_record *record)
{
    const struct attr version = version_of(record);
    struct node *node = node_get(fs, record->ino);

    if (!node_is_live(node) || node->file || node_is_within(parent, node) ||
        (node->directory && is_placed_by_journal(node))) {
        free_number(fs, record->ino);
        node = node_add(fs, parent, record->text, record->ino, record->ino, &version);
    } else if (node->marks & MARK_LINKED) {
        struct node *name = node_add_new(fs, parent, record->text, 0, &version);

        node_join(fs, node, name);
        node_trade_places(fs, node, name);
    } else {
        node_move(fs, node, parent, record->text);
    }
    if (record->flags & RECORD_HIDDEN)
        node_hide(fs, node);
    node_save(fs, node);
    return node;
}

static struct node *place(struct fs *fs, struct node *parent, const struct node_record *record)
{
    directory_load_name(fs, parent, record->text);
    if (parent->gone)
        return add_gone(fs, record);

    struct node *there = find_exactly(parent, record->text);
    struct node *holder = node_get(fs, record->ino);
    if (holder && ((there && node_file(there) == holder) || (holder->pending && !holder->file)))
        return holder;
    if (there && !there->directory == !(record->attr_flags & ATTR_DIRECTORY) &&
        is_placed_by_journal(there)) {
        free_number(fs, record->ino);
        set_number(fs, node_file(there), record->ino);
        return node_file(there);
    }
    if (there && is_placed_by_journal(there))
        return add_gone(fs, record);
    if (there)
        node_remove(fs, there);
    return bring_to_place(fs, parent, record);
}

static struct node *inherit(struct inheritance *inheritance, uint64_t ino);

static struct node *parent_of(struct inheritance *inheritance, const struct node_record *record)
{
    struct node *parent = record->flags & RECORD_GONE ? NULL : inherit(inheritance, record->parent);

    return node_is_live(parent) && parent->directory ? parent : NULL;
}

/* Places the node, unless that has been done. */
static struct node *inherit(struct inheritance *inheritance, uint64_t ino)
{
    struct fs *fs = inheritance->fs;
    const struct node_record *record = g_hash_table_lookup(inheritance->waiting, &ino);

    if (!record)
        return node_get(fs, ino);
    g_hash_table_remove(inheritance->waiting, &ino);

    struct node *parent = parent_of(inheritance, record);
    if (!parent && !record->lookups)
        return NULL;

    struct node *node = parent ? place(fs, parent, record) : add_gone(fs, record);
    const char *link = strchr(record->text, '\0') + 1;
    if (*link && !node->link)
        node_set_link(node, g_strdup(link));
    g_array_append_vals(inheritance->heirlooms,
                        &(struct heirloom){node_ref(node), version_of(record), record->flags}, 1);
    return node;
}

static void inherit_all(struct inheritance *inheritance, GPtrArray *records, bool only_missing)
{
    for (unsigned i = 0; i < records->len; i++) {
        struct node_record *record = records->pdata[i];

        if (record->ino && !(only_missing && node_get(inheritance->fs, record->ino)))
            g_hash_table_insert(inheritance->waiting, &record->ino, record);
    }
    for (unsigned i = 0; i < records->len; i++)
        inherit(inheritance, ((struct node_record *)records->pdata[i])->ino);
}

static void heirloom_clear(void *heirloom)
{
    node_unref(((struct heirloom *)heirloom)->node);
}

GArray *tree_inherit(struct fs *fs, const struct ledger *ledger)
{
    g_autoptr(GPtrArray) records = ledger_list(ledger, LEDGER_NODE);
    g_autoptr(GHashTable) waiting = g_hash_table_new(g_int64_hash, g_int64_equal);
    struct inheritance inheritance = {fs, waiting,
                                      g_array_new(FALSE, FALSE, sizeof(struct heirloom))};

    g_array_set_clear_func(inheritance.heirlooms, heirloom_clear);
    inherit_all(&inheritance, records, false);
    /* A change may have met a node that the index still had under its name, and kept it. */
    inherit_all(&inheritance, records, true);

    /* Only now, since a node with lookups can neither be renumbered nor become a further name. */
    for (unsigned i = 0; i < records->len; i++) {
        const struct node_record *record = records->pdata[i];
        struct node *node = node_get(fs, record->ino);
        struct node *parent = record->ino ? NULL : parent_of(&inheritance, record);

        if (node && record->lookups && !node->lookups) {
            node_count_lookup(fs, node);
            node->lookups = record->lookups;
            node_update_record(node);
        } else if (node && !node->gone) {
            node_ensure_record(fs, node);
        } else if (parent) {
            g_array_append_vals(
                inheritance.heirlooms,
                &(struct heirloom){.node = node_ref(node_absence(fs, parent, record->text))}, 1);
        }
    }
    return inheritance.heirlooms;
}
