/*
 * Finds where the server has a node while renames are pending, by undoing those that brought it to
 * its path. Renames of other files cost a logarithm, since there can be a million.
 */
#include <string.h>

#include "change.h"

/* A pending rename puts what is at `from` at `to`. Ordered by `to`, and then by `id`. */
struct move {
    char *to; /* folded */
    uint64_t id;
    const char *from;     /* these two are the change's */
    const char *spelling; /* of `to` */
};

static int compare_moves(const void *a, const void *b, void *context)
{
    const struct move *first = a;
    const struct move *second = b;
    int order = strcmp(first->to, second->to);

    return order ? order : compare_numbers(&first->id, &second->id, context);
}

static void move_free(void *move)
{
    g_free(((struct move *)move)->to);
    g_free(move);
}

void origins_start(struct changes *changes)
{
    changes->moves = g_tree_new_full(compare_moves, NULL, move_free, NULL);
}

static void add_move(const struct change *change, const char *from, const char *to)
{
    struct move *move = g_new(struct move, 1);

    *move = (struct move){name_fold(to), change->id, from, to};
    g_tree_insert(change->fs->changes->moves, move, NULL);
}

void origins_add(const struct change *change)
{
    add_move(change, change->record.path, change->record.to);
    if (change->record.keep)
        add_move(change, change->record.to, change->record.keep);
}

static void remove_move(const struct change *change, const char *to)
{
    g_autofree char *folded = name_fold(to);

    g_tree_remove(change->fs->changes->moves, &(struct move){.to = folded, .id = change->id});
}

void origins_remove(const struct change *change)
{
    remove_move(change, change->record.to);
    if (change->record.keep)
        remove_move(change, change->record.keep);
}

/* The last move before the change `before` that goes to `path`, or to a directory above it. */
static const struct move *last_move(GTree *moves, const char *path, uint64_t before)
{
    g_autofree char *folded = name_fold(path);
    const struct move *last = NULL;

    for (char *end = strchr(folded, '\0'); end; end = strrchr(folded, '/')) {
        *end = '\0';

        GTreeNode *next = g_tree_lower_bound(moves, &(struct move){.to = folded, .id = before});
        GTreeNode *previous = next ? g_tree_node_previous(next) : g_tree_node_last(moves);
        const struct move *move = previous ? g_tree_node_key(previous) : NULL;
        if (move && g_str_equal(move->to, folded) && (!last || move->id > last->id))
            last = move;
    }
    return last;
}

char *server_path(struct fs *fs, const struct node *node)
{
    GTree *moves = fs->changes->moves;
    g_autofree char *path = node_path(node);

    for (const struct move *move = g_tree_nnodes(moves) ? last_move(moves, path, UINT64_MAX) : NULL;
         move; move = last_move(moves, path, move->id)) {
        char *earlier = g_strconcat(move->from, path_below(path, move->spelling), NULL);

        g_free(path);
        path = earlier;
    }
    return conflict_path(path, node->writing ? node->writing->diverted_at : 0);
}

bool change_origin_moved_since(const struct node *node, usec_t time)
{
    const struct change *change = node->misplaced ? change_latest(node) : NULL;

    return change && (change->fs->moving_directories || change->fs->directory_moved_at >= time);
}
