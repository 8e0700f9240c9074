/*
 * Names for files that wait on the server. Each holds the identity of the journal and of this run,
 * so a mount removes what it left behind itself, and never what another is using.
 */
#include <inttypes.h>

#include "change.h"

#define REPLACED_PREFIX ".cifscache-old-"
#define UNLINKED_PREFIX ".cifscache-gone-"

struct leftover {
    struct fs *fs;
    struct node *node; /* or NULL */
    char *path;
};

static char *prefix_of(struct fs *fs, enum aside kind, bool of_this_run)
{
    const char *prefix = kind == ASIDE_REPLACED ? REPLACED_PREFIX : UNLINKED_PREFIX;
    uint64_t identity = journal_identity(fs->journal);

    if (of_this_run)
        return g_strdup_printf("%s%016" PRIx64 "-%08" PRIx32 "-", prefix, identity, fs->run);
    return g_strdup_printf("%s%016" PRIx64 "-", prefix, identity);
}

static bool has_prefix(struct fs *fs, const char *name, enum aside kind, bool of_this_run)
{
    g_autofree char *prefix = prefix_of(fs, kind, of_this_run);

    return g_str_has_prefix(name, prefix);
}

char *aside_name(struct fs *fs, enum aside kind)
{
    g_autofree char *prefix = prefix_of(fs, kind, true);

    return g_strdup_printf("%s%" PRIu32, prefix, ++fs->hidden_names);
}

bool aside_is_unlinked(const char *name)
{
    return g_str_has_prefix(name, UNLINKED_PREFIX);
}

/* A replaced target that no change will see to stays in sight: it may be the only copy. */
bool aside_is_hidden(struct fs *fs, const char *name)
{
    return aside_is_unlinked(name) || stand_in_is_hidden(fs, name) ||
           (g_str_has_prefix(name, REPLACED_PREFIX) &&
            (has_prefix(fs, name, ASIDE_REPLACED, true) ||
             g_hash_table_contains(fs->changes->inherited_asides, name)));
}

static void remove_leftover(void *argument)
{
    g_autofree struct leftover *leftover = argument;
    struct fs *fs = leftover->fs;
    OWN_CALL(call);

    LOCKED(fs);
    g_auto(Mutation) mutation = {.kind = CHANGE_UNLINK, .node = leftover->node};
    if (mutation.node)
        mutate(fs, &call, &mutation);
    else
        act(fs, &call, REMOTE_UNLINK, 0, leftover->path, NULL);
    g_free(leftover->path);
    fs->errands--;
    wake(fs, &fs->written);
}

static void remove_later(struct fs *fs, struct node *node, char *path)
{
    struct leftover *leftover = g_new(struct leftover, 1);

    *leftover = (struct leftover){fs, node_ref(node), path};
    fs->errands++;
    tasks_add(fs->pushers, remove_leftover, leftover);
}

static bool is_left_over(struct fs *fs, const char *name)
{
    return has_prefix(fs, name, ASIDE_UNLINKED, false) &&
           !has_prefix(fs, name, ASIDE_UNLINKED, true);
}

int aside_remove_directory(struct fs *fs, struct fs_call *call, unsigned flags, const char *path)
{
    int error = act(fs, call, REMOTE_RMDIR, flags, path, NULL);

    if (error != -ENOTEMPTY)
        return error;

    g_autoptr(Request) request = remote_request_new(REMOTE_LIST, path);
    request->flags = flags;
    error = ask(fs, call, &request);
    for (unsigned i = 0; !error && i < request->listing->len; i++) {
        const char *name = g_array_index(request->listing, struct remote_entry, i).name;
        g_autofree char *file = path_join(path, name);

        error =
            is_left_over(fs, name) ? act(fs, call, REMOTE_UNLINK, flags, file, NULL) : -ENOTEMPTY;
        if (error == -ENOENT)
            error = 0;
    }
    if (error)
        return is_unanswered(error) ? error : -ENOTEMPTY;
    return act(fs, call, REMOTE_RMDIR, flags, path, NULL);
}

void aside_collect(struct fs *fs, struct node *parent, const char *name)
{
    /* A pending change may still need it. */
    if (!fs->config->read_only && !fs->changes->all.length && is_left_over(fs, name))
        remove_later(fs, NULL, node_child_path(parent, name));
}

void aside_release(struct fs *fs, struct node *node)
{
    if (!node->gone)
        remove_later(fs, node, NULL);
}

void aside_release_closed(struct fs *fs, const struct mutation *mutation)
{
    struct node *node = mutation->keep_name ? mutation->victim : mutation->node;

    if (mutation->kind == CHANGE_RENAME && node->hidden && !node->opens)
        aside_release(fs, node);
}
