/* The tree as a whole. */
#include "private.h"

void tree_start(struct fs *fs)
{
    struct tree *tree = g_new0(struct tree, 1);

    tree->nodes = g_hash_table_new(g_int64_hash, g_int64_equal);
    tree->moves = moves_new();
    tree->record = ledger_publish(fs->ledger, ledger_reserve(fs->ledger, sizeof(*tree->record)),
                                  LEDGER_TREE, NULL);
    tree->record->run = g_random_int();
    tree->inherited_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    tree->stand_in_times = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    fs->tree = tree;
}

void tree_free(struct fs *fs)
{
    struct tree *tree = fs->tree;
    g_autoptr(GList) nodes = g_hash_table_get_values(tree->nodes);

    for (struct node *node; (node = g_queue_pop_head(&tree->loose));) {
        if (!node->ino)
            node_free(fs, node);
    }
    for (GList *link = nodes; link; link = link->next) {
        struct node *node = link->data;

        node->parent = node->file = NULL;
        node_free(fs, node);
    }
    g_hash_table_unref(tree->nodes);
    g_tree_unref(tree->moves);
    g_queue_clear_full(&tree->stand_ins, g_free);
    g_hash_table_unref(tree->inherited_names);
    g_hash_table_unref(tree->stand_in_times);
    g_free(tree);
}

struct node *tree_root(const struct fs *fs)
{
    return fs->tree->root;
}

unsigned tree_count_nodes(const struct fs *fs)
{
    return g_hash_table_size(fs->tree->nodes);
}

void tree_visit(struct fs *fs, void (*visit)(struct fs *fs, struct node *node))
{
    GHashTableIter nodes;
    void *value;

    g_hash_table_iter_init(&nodes, fs->tree->nodes);
    while (g_hash_table_iter_next(&nodes, NULL, &value))
        visit(fs, value);
    for (GList *link = fs->tree->loose.head; link; link = link->next) {
        if (!((struct node *)link->data)->ino)
            visit(fs, link->data);
    }
}
