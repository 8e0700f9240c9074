/*
 * Finds what a change has to wait for, in time that follows the depth of its path.
 *
 * Every path at or above a pending change has a claim. A change waits for the last change of each
 * claim above it, and for everything in its own. Setting a directory's time waits too, but nothing
 * below waits for it, so that it cannot tie unrelated files to one that the server refuses.
 */
#include <string.h>

#include "private.h"

struct claim {
    uint64_t last;      /* the latest change to this very path */
    uint64_t last_time; /* the same, for a time or an extended attribute */
    GArray *below;      /* changes below it since `last` */
    unsigned users;
};

static void claim_free(void *pointer)
{
    g_array_unref(((struct claim *)pointer)->below);
    g_free(pointer);
}

void order_start(struct changes *changes)
{
    changes->claims = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, claim_free);
}

typedef void claim_visitor(void *context, const char *key, bool own);

/* Visits the root, every directory on the way, and the path itself. */
static void visit_path(const struct fs *fs, const char *path, claim_visitor *visit, void *context)
{
    g_autofree char *key = fs->changes->claims_are_exact ? g_strdup(path) : name_fold(path);

    if (*key)
        visit(context, "", false);
    for (char *slash = strchr(key, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        visit(context, key, false);
        *slash = '/';
    }
    visit(context, key, true);
}

static void visit_change(struct change *change, claim_visitor *visit)
{
    const struct change_record *record = &change->record;
    const char *const paths[] = {record->path, record->to, record->keep, record->sibling,
                                 record->victim_sibling};

    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        if (paths[i])
            visit_path(change->fs, paths[i], visit, change);
    }
}

static void depend(struct change *change, uint64_t id)
{
    struct change *earlier = change_get(change->fs, id);

    if (!earlier || earlier == change)
        return;
    g_array_append_val(earlier->dependents, change->id);
    change->blockers++;
    /* Later edits of that file have to come after this change, and may need another path. */
    if (earlier->batch && !earlier->batch->frozen &&
        (!change_is_in_place(change->record.kind) || earlier->node == change->node)) {
        earlier->batch->frozen = true;
        change_consider(earlier);
    }
}

static void drop_finished(struct fs *fs, GArray *ids)
{
    unsigned kept = 0;

    for (unsigned i = 0; i < ids->len; i++) {
        if (change_get(fs, g_array_index(ids, uint64_t, i)))
            g_array_index(ids, uint64_t, kept++) = g_array_index(ids, uint64_t, i);
    }
    g_array_set_size(ids, kept);
}

static void add_to_claim(void *context, const char *key, bool own)
{
    struct change *change = context;
    GHashTable *claims = change->fs->changes->claims;
    struct claim *claim = g_hash_table_lookup(claims, key);
    bool sets_time = change_is_in_place(change->record.kind);

    if (!claim) {
        claim = g_new0(struct claim, 1);
        claim->below = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        g_hash_table_insert(claims, g_strdup(key), claim);
    }
    claim->users++;
    depend(change, claim->last);
    if (!own) {
        if (claim->below->len > 2 * claim->users + 16)
            drop_finished(change->fs, claim->below);
        g_array_append_val(claim->below, change->id);
        return;
    }

    /* An earlier setting of the time already waits for what came before it. */
    uint64_t covered = sets_time ? claim->last_time : 0;
    depend(change, claim->last_time);
    for (unsigned i = claim->below->len;
         i && g_array_index(claim->below, uint64_t, i - 1) > covered; i--)
        depend(change, g_array_index(claim->below, uint64_t, i - 1));
    if (sets_time) {
        claim->last_time = change->id;
    } else {
        claim->last = change->id;
        g_array_set_size(claim->below, 0);
    }
}

/* The changes of a file with hard links need not share a path. */
static void follow_node(struct change *change, const struct node *node)
{
    GList *link = node && node->marks & MARK_LINKED ? writeback_of(node)->changes->tail : NULL;

    while (link && link->data != change)
        link = link->prev;
    if (link && link->prev)
        depend(change, ((struct change *)link->prev->data)->id);
}

void order_add(struct change *change)
{
    visit_change(change, add_to_claim);
    follow_node(change, change->node);
    follow_node(change, change->victim);
}

static void leave_claim(void *context, const char *key, G_GNUC_UNUSED bool own)
{
    GHashTable *claims = ((struct change *)context)->fs->changes->claims;
    struct claim *claim = g_hash_table_lookup(claims, key);

    if (--claim->users == 0)
        g_hash_table_remove(claims, key);
}

void order_remove(struct change *change)
{
    visit_change(change, leave_claim);
}

void order_rebuild(struct fs *fs, bool exact)
{
    fs->changes->claims_are_exact = exact;
    g_hash_table_remove_all(fs->changes->claims);
    for (GList *link = fs->changes->all.head; link; link = link->next) {
        struct change *change = link->data;

        change->blockers = 0;
        g_array_set_size(change->dependents, 0);
        order_add(change);
    }
}

struct concern {
    struct fs *fs;
    bool below;
    bool found;
};

static void check_claim(void *context, const char *key, bool own)
{
    struct concern *concern = context;
    const struct claim *claim = g_hash_table_lookup(concern->fs->changes->claims, key);

    concern->found |= claim && ((own && concern->below) || change_get(concern->fs, claim->last));
}

bool order_concerns(struct fs *fs, const char *path, bool below)
{
    struct concern concern = {fs, below, false};

    visit_path(fs, path, check_claim, &concern);
    return concern.found;
}
