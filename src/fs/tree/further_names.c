/*
 * Hard links. Before a name is changed, the file trades places with it, so that every change is
 * about the one node that has the file's state.
 */
#include "private.h"

static void leave_file(struct node *node, struct node *file)
{
    struct node *before = file;

    while (before->next_name != node)
        before = before->next_name;
    before->next_name = node->next_name;
    node->file = node->next_name = NULL;
}

void node_leave_file(struct node *node)
{
    leave_file(node, node->file);
}

static void enter_file(struct node *node, struct node *file)
{
    node->file = file;
    node->next_name = file->next_name;
    file->next_name = node;
}

static void hand_names_over(struct node *from, struct node *to)
{
    while (from->next_name) {
        struct node *name = from->next_name;

        leave_file(name, from);
        enter_file(name, to);
    }
}

void node_join(struct fs *fs, struct node *file, struct node *node)
{
    INVARIANT(file != node && !file->file && !node->file && !node->lookups && !node->pending);
    /* After a replay the data may have come with the other name. */
    if (!file->content && attr_same_version(&file->attr, &node->attr) && node->attr.id) {
        const uint32_t of_content = MARK_RACY | MARK_PINNED | MARK_MAPPED;

        file->content = node->content;
        file->marks = (file->marks & ~of_content) | (node->marks & of_content);
        node_set_holes(file, g_steal_pointer(&node->holes));
        node->content = 0;
        node->marks &= ~of_content;
    }
    node_drop_content(fs, node);
    hand_names_over(node, file);
    enter_file(node, file);
    file->marks |= MARK_LINKED;
    node_rewrite_record(fs, node);
}

void node_swap_numbers(struct fs *fs, struct node *one, struct node *other)
{
    uint64_t ino = one->ino;

    INVARIANT(!one->lookups && !other->lookups);
    g_hash_table_remove(fs->tree->nodes, &one->ino);
    g_hash_table_remove(fs->tree->nodes, &other->ino);
    one->ino = other->ino;
    other->ino = ino;
    g_hash_table_insert(fs->tree->nodes, &one->ino, one);
    g_hash_table_insert(fs->tree->nodes, &other->ino, other);
}

void node_prefer_name(struct node *name)
{
    struct node *file = name->file;

    node_leave_file(name);
    enter_file(name, file);
}

void node_trade_places(struct fs *fs, struct node *file, struct node *name)
{
    const struct node was = *file;
    const struct node other = *name;
    g_autofree char *spelling = g_strdup(file->name);

    ASSERT_LOCKED();
    INVARIANT(name->file == file);
    node_leave_parent(file);
    node_leave_parent(name);
    file->position = other.position;
    file->placed_by = other.placed_by;
    file->is_hearsay = other.is_hearsay;
    file->marks = (was.marks & ~MARKS_OF_NAME) | (other.marks & MARKS_OF_NAME);
    node_enter_parent(file, other.parent, name->name);
    name->position = was.position;
    name->placed_by = was.placed_by;
    name->is_hearsay = was.is_hearsay;
    name->marks = was.marks & MARKS_OF_NAME;
    node_enter_parent(name, was.parent, spelling);
    node_rewrite_record(fs, file);
    node_ensure_record(fs, name);
    node_rewrite_record(fs, name);
    file->ticket = name->ticket = MAX(was.ticket, other.ticket);
    file->moved_at = MAX(file->moved_at, clock_now());
    /* A change names the first further name, which so ties it to the change before. */
    for (struct node *each = file->next_name; each; each = each->next_name) {
        if (each->position == file->anchor) {
            node_prefer_name(each);
            break;
        }
    }
    wake(fs, file);
}

void node_vouch_for_name(struct node *name)
{
    name->is_hearsay = false;
}

void node_set_anchor(struct node *file)
{
    file->anchor = file->position;
}

void node_split_names(struct fs *fs, struct node *file)
{
    struct node *heir = file->next_name;

    if (!heir)
        return;
    leave_file(heir, file);
    hand_names_over(file, heir);
    heir->attr = file->attr;
    heir->attr.links = 0;
    heir->marks |= MARK_LINKED;
    heir->link = g_strdup(file->link);
    node_rewrite_record(fs, heir);
    FOR_EACH_NAME(name, heir)
        node_save(fs, name);
}

uint32_t node_count_links(const struct node *file)
{
    uint32_t names = 0;

    FOR_EACH_NAME(name, file)
        names++;
    return MAX(names, file->attr.links) - (file->gone || file->hidden);
}

void node_set_links(struct node *file, uint32_t links)
{
    file->attr.links = links;
}

void node_set_placed_by(struct node *name, uint64_t change_id)
{
    name->placed_by = change_id;
}

void node_end_placing(struct fs *fs, struct node *node, uint64_t change_id)
{
    FOR_EACH_NAME(name, node) {
        if (name->placed_by != change_id)
            continue;
        name->placed_by = 0;
        if (name != node)
            node_save(fs, name);
    }
}
