/*
 * Finds where the server has a node while renames are pending, by undoing those that brought it to
 * its path. Renames of other files cost a logarithm, since there can be a million.
 */
#include <string.h>

#include "private.h"

/* A pending rename puts what is at `from` at `to`. Ordered by `to`, and then by `id`. */
struct move {
    const char *to; /* both paths are the change's */
    uint64_t id;
    const char *from;
};

/* A directory that the server has under a stand-in name. `path` is its own at the change `id`. */
struct stand_in {
    uint64_t id;
    const char *path;
    int64_t diverted_at;
};

static int compare_moves(const void *a, const void *b, void *context)
{
    const struct move *first = a;
    const struct move *second = b;
    int order = strcmp(first->to, second->to);

    return order ? order : compare_numbers(&first->id, &second->id, context);
}

GTree *moves_new(void)
{
    return g_tree_new_full(compare_moves, NULL, g_free, NULL);
}

void origins_add_move(struct fs *fs, uint64_t id, const char *from, const char *to)
{
    struct move *move = g_new(struct move, 1);

    *move = (struct move){to, id, from};
    g_tree_insert(fs->tree->moves, move, NULL);
}

void origins_remove_move(struct fs *fs, uint64_t id, const char *to)
{
    g_tree_remove(fs->tree->moves, &(struct move){.to = to, .id = id});
}

/* The last move before the change `before` that goes to `path`, or to a directory above it. */
static const struct move *last_move(GTree *moves, const char *path, uint64_t before)
{
    g_autofree char *above = g_strdup(path);
    const struct move *last = NULL;

    for (char *end = strchr(above, '\0'); end; end = strrchr(above, '/')) {
        *end = '\0';

        GTreeNode *next = g_tree_lower_bound(moves, &(struct move){.to = above, .id = before});
        GTreeNode *previous = next ? g_tree_node_previous(next) : g_tree_node_last(moves);
        const struct move *move = previous ? g_tree_node_key(previous) : NULL;
        if (move && g_str_equal(move->to, above) && (!last || move->id > last->id))
            last = move;
    }
    return last;
}

/* Undoes the pending renames that came before the change `before`. */
static char *earlier_path(GTree *moves, const char *later, uint64_t before)
{
    char *path = g_strdup(later);

    for (const struct move *move = g_tree_nnodes(moves) ? last_move(moves, path, before) : NULL;
         move; move = last_move(moves, path, move->id)) {
        char *earlier = g_strconcat(move->from, path_below(path, move->to), NULL);

        g_free(path);
        path = earlier;
    }
    return path;
}

void origins_add_stand_in(struct fs *fs, uint64_t id, const char *path, int64_t diverted_at)
{
    struct stand_in *stand_in = g_new(struct stand_in, 1);

    origins_remove_stand_in(fs, id);
    *stand_in = (struct stand_in){id, path, diverted_at};
    g_queue_push_tail(&fs->tree->stand_ins, stand_in);
}

void origins_remove_stand_in(struct fs *fs, uint64_t id)
{
    GQueue *stand_ins = &fs->tree->stand_ins;

    for (GList *link = stand_ins->head; link; link = link->next) {
        if (((struct stand_in *)link->data)->id == id) {
            g_free(link->data);
            g_queue_delete_link(stand_ins, link);
            return;
        }
    }
}

static int64_t stand_in_at(struct fs *fs, const char *path)
{
    for (GList *link = fs->tree->stand_ins.head; link; link = link->next) {
        const struct stand_in *stand_in = link->data;
        g_autofree char *present = earlier_path(fs->tree->moves, stand_in->path, stand_in->id);

        if (g_str_equal(present, path))
            return stand_in->diverted_at;
    }
    return 0;
}

char *origins_apply_stand_ins(struct fs *fs, const char *path)
{
    if (!path || !fs->tree->stand_ins.length || !strchr(path, '/'))
        return g_strdup(path);

    g_autofree char *parent = path_parent(path);
    g_autofree char *mapped = origins_apply_stand_ins(fs, parent);
    g_autofree char *directory = diverted_path(mapped, stand_in_at(fs, parent));
    return path_join(directory, path_name(path));
}

void node_set_diverted(struct node *node, int64_t diverted_at)
{
    node->diverted_at = diverted_at;
}

char *server_path(struct fs *fs, const struct node *node)
{
    g_autofree char *present = node_path(node);
    g_autofree char *earlier = earlier_path(fs->tree->moves, present, UINT64_MAX);
    g_autofree char *path = origins_apply_stand_ins(fs, earlier);

    return diverted_path(path, node->diverted_at);
}
