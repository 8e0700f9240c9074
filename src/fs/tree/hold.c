/* Counts who has a claim on a node: the kernel, open files, and changes that are under way. */
#include "private.h"

void node_count_lookup(struct fs *fs, struct node *node)
{
    if (node->lookups++ == 0) {
        fs->tree->held_nodes++;
        if (node->link)
            node_rewrite_record(fs, node);
    }
    node_ensure_record(fs, node);
    node_update_record(node);
}

bool node_forget(struct fs *fs, struct node *node, uint64_t count)
{
    if (!node->lookups || node == fs->tree->root)
        return false;
    node->lookups -= MIN(count, node->lookups);
    fs->tree->held_nodes -= !node->lookups;
    node_update_record(node);
    return !node->lookups;
}

void node_open(struct node *node)
{
    node_ref(node)->opens++;
}

void node_close(struct fs *fs, struct node *node)
{
    INVARIANT(node->opens);
    if (--node->opens == 0)
        wake(fs, node);
    node_unref(node);
}

void node_hold(struct node *node)
{
    ASSERT_LOCKED();
    if (node)
        node->pending++;
}

void node_release(struct node *node)
{
    INVARIANT(!node || node->pending > node->changes);
    if (node)
        node->pending--;
}

void nodes_hold(struct node *const *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        node_hold(nodes[i]);
}

void nodes_release(struct node *const *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        node_release(nodes[i]);
}

void node_hold_for_change(struct fs *fs, struct node *node, bool places)
{
    node_hold(node);
    node->changes++;
    node->misplaced += places;
    fs->tree->changes++;
}

void node_release_from_change(struct fs *fs, struct node *node, bool places)
{
    INVARIANT(node->changes && node->misplaced >= places);
    node->changes--;
    node->misplaced -= places;
    INVARIANT(node->misplaced <= node->changes);
    fs->tree->changes--;
    node_release(node);
}

bool tree_has_changes(const struct fs *fs)
{
    return fs->tree->changes;
}

bool node_has_changes_within(const struct node *node)
{
    if (node->changes || !node->directory)
        return node_is_ours(node) && node_file(node)->changes;
    FOR_EACH_CHILD(child, node->directory->children) {
        if (node_has_changes_within(child))
            return true;
    }
    return false;
}
