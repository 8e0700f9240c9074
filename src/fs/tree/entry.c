/* Changes to what the index keeps about a node: its attributes, its content and its listing. */
#include "private.h"

/* They are saved with the entry. Any further hole counts as data. */
#define HOLES_MAX 4096

void node_set_attr(struct node *node, const struct attr *attr)
{
    ASSERT_LOCKED();
    if (!attr_same_version(&node->attr, attr))
        node->marks &= ~MARK_AT_REST;
    struct attr known = node->attr;
    bool is_same = attr_same_file(&known, attr);

    node->attr = *attr;
    node->attr.links = is_same ? known.links : 0;
    node_update_record(node);
    if (!is_same) {
        node_set_xattrs(node, NULL);
        return;
    }
    node->attr.atime = attr->atime ? attr->atime : known.atime;
    node->attr.born = attr->born ? attr->born : known.born;
    node->attr.has_xattrs = attr->has_xattrs ? attr->has_xattrs : known.has_xattrs;
}

void node_set_holes(struct node *node, GArray *holes)
{
    if (node->holes)
        g_array_unref(node->holes);
    if (holes && holes->len > HOLES_MAX)
        g_array_set_size(holes, HOLES_MAX);
    node->holes = holes;
}

void node_set_xattrs(struct node *node, GVariant *xattrs)
{
    if (node->xattrs)
        g_variant_unref(node->xattrs);
    node->xattrs = xattrs;
}

void node_mark(struct node *node, enum node_mark marks)
{
    node->marks |= marks;
}

void node_unmark(struct node *node, enum node_mark marks)
{
    node->marks &= ~marks;
}

void node_set_link(struct node *node, char *target)
{
    g_free(node->link);
    node->link = target;
}

bool node_is_cacheable(const struct fs *fs, const struct node *node)
{
    const struct config *config = fs->config;

    if (config->cache == CACHE_NONE || node->file)
        return false;
    if (!config->nocache || !config->nocache->len)
        return true;

    g_autofree char *path = node_path(node);
    return !config_is_nocache(config, path);
}

uint64_t node_content(struct fs *fs, struct node *node)
{
    if (!node->content) {
        node->content = cache_new_number(fs->cache);
        if (node_is_cacheable(fs, node))
            node_save(fs, node);
    }
    return node->content;
}

void node_replace_content(struct fs *fs, struct node *node, uint64_t content, ticket_t ticket)
{
    INVARIANT(!node->directory);
    if (node->content != content) {
        if (node->content)
            cache_drop(fs->cache, node->content);
        node->marks &= ~(MARK_PINNED | MARK_MAPPED);
        node_set_holes(node, NULL);
    }
    node->content = content;
    node->data_ticket = ticket;
}

void node_drop_content(struct fs *fs, struct node *node)
{
    bool was_pinned = node->marks & MARK_PINNED;

    if (node->content)
        cache_drop(fs->cache, node->content);
    node->content = 0;
    node->marks &= ~(MARK_RACY | MARK_PINNED | MARK_MAPPED);
    node_set_holes(node, NULL);
    fs->events->data_dropped(fs, node, was_pinned);
}

void directory_take_listing(struct fs *fs, struct node *node, uint32_t entries)
{
    struct directory *directory = node->directory;

    directory->complete = true;
    if (directory->size_hint != entries + 1) {
        directory->size_hint = entries + 1;
        node_save(fs, node);
    }
    if (!directory->saved)
        directory_save(fs, node);
}

void directory_forget_listing(struct fs *fs, struct node *node)
{
    node->directory->complete = false;
    node->directory->saved = false;
    cache_begin_listing(fs->cache, node->ino);
}

void directory_forget_size(struct node *node)
{
    node->directory->size_hint = 0;
}

void directory_set_empty(struct node *node)
{
    node->directory->complete = true;
    node->directory->size_hint = 1;
}

void directory_set_unborn(struct node *node, bool unborn)
{
    node->directory->unborn = unborn;
}

void directory_set_folds_case(struct node *node, bool folds)
{
    node->directory->folds_case = folds;
}

int64_t directory_note_use(struct fs *fs, struct node *node)
{
    int64_t before = node->directory->used_at;

    node->directory->used_at = clock_date();
    node_save(fs, node);
    return before;
}
