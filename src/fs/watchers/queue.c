/* The changes that wait to be replayed. */
#include "private.h"

/* Changes gather for this long, so that one listing tells the types of many new names. */
#define BATCH_INTERVAL (100 * MILLISECOND)
#define QUEUE_MAX 100000
/* Samba reports a write only if its file is still open two seconds later. */
#define SECOND_LOOK (500 * MILLISECOND)
#define LAST_LOOK (2200 * MILLISECOND)

struct name {
    struct node *parent; /* referenced */
    char *name;
};

struct news {
    enum remote_change kind;
    struct name names[2]; /* the second for a rename */
    struct node *node;    /* that had the first name before, or NULL; referenced */
    bool is_reported;     /* by the watch */
    bool is_out;          /* it is being replayed */
};

static unsigned hash_name(const void *key)
{
    const struct name *name = key;

    return g_direct_hash(name->parent) ^ g_str_hash(name->name);
}

static gboolean names_equal(const void *a, const void *b)
{
    const struct name *first = a;
    const struct name *second = b;

    return first->parent == second->parent && g_str_equal(first->name, second->name);
}

void watchers_start(struct fs *fs)
{
    fs->watchers = g_new0(struct watchers, 1);
    fs->watchers->latest = g_hash_table_new(hash_name, names_equal);
}

static void news_free(struct watchers *watchers, struct news *news)
{
    for (struct name *name = news->names; name < news->names + 2 && name->parent; name++) {
        if (g_hash_table_lookup(watchers->latest, name) == news)
            g_hash_table_remove(watchers->latest, name);
        node_unref(name->parent);
        g_free(name->name);
    }
    node_unref(news->node);
    g_free(news);
}

void watchers_free(struct fs *fs)
{
    struct watchers *watchers = fs->watchers;

    while (watchers->taken.length || watchers->queue.length)
        news_free(watchers,
                  g_queue_pop_head(watchers->taken.length ? &watchers->taken : &watchers->queue));
    g_hash_table_unref(watchers->latest);
    g_free(watchers);
}

static void enqueue(struct fs *fs, struct foreign_change change)
{
    struct watchers *watchers = fs->watchers;
    struct news *news = g_new(struct news, 1);

    *news = (struct news){
        change.kind,
        {{node_ref(change.parent), g_strdup(change.name)},
         {node_ref(change.to_parent), g_strdup(change.to_name)}},
        node_ref(change.node),
        change.is_reported,
        false,
    };
    for (struct name *name = news->names; name < news->names + 2 && name->parent; name++)
        g_hash_table_replace(watchers->latest, name, news);
    g_queue_push_tail(&watchers->queue, news);
    if (watchers->queue.length == 1)
        wake(fs, watchers);
}

static bool is_known(struct fs *fs, const struct node *directory, const char *name)
{
    return node_is_live(directory) && (directory->lookups || !directory->parent) &&
           !name_is_hidden(fs, name);
}

/* Whether the queue will tell watchers to look at the name anyway. */
static bool is_covered(struct watchers *watchers, const struct foreign_change *change)
{
    const struct news *latest =
        g_hash_table_lookup(watchers->latest, &(struct name){change->parent, (char *)change->name});

    if (!latest)
        return false;
    /* A replacement is found as a removal and a creation. */
    if (!change->is_reported)
        return latest->is_reported || latest->kind == change->kind ||
               change->kind == CHANGED_MODIFIED;
    return change->kind == CHANGED_MODIFIED && !latest->is_out &&
           (latest->kind == CHANGED_MODIFIED || latest->kind == CHANGED_ADDED);
}

void watchers_note_change(struct fs *fs, const struct foreign_change *change)
{
    struct foreign_change seen = *change;

    if (!fs->config->inotify || !kernel_is_attached(fs))
        return;

    bool leaves = is_known(fs, seen.parent, seen.name);
    bool arrives = seen.kind == CHANGED_RENAMED && is_known(fs, seen.to_parent, seen.to_name);
    if (seen.kind == CHANGED_RENAMED && !leaves)
        seen = (struct foreign_change){CHANGED_ADDED, seen.to_parent, seen.to_name,
                                       .is_reported = true};
    else if (seen.kind == CHANGED_RENAMED && !arrives)
        seen = (struct foreign_change){CHANGED_REMOVED, seen.parent, seen.name, seen.node,
                                       .is_reported = true};
    if ((!leaves && !arrives) || is_covered(fs->watchers, &seen))
        return;
    if (fs->watchers->queue.length < QUEUE_MAX)
        enqueue(fs, seen);
    else
        log_seldom("other clients change more than can be replayed, so watchers miss some of it");
}

/* The name whose type only the server can tell, or NULL. */
static const struct name *new_name_of(const struct news *news)
{
    if (news->kind == CHANGED_RENAMED)
        return news->node ? NULL : &news->names[1];
    return news->kind == CHANGED_REMOVED || news->node ? NULL : &news->names[0];
}

static int take_batch(struct fs *fs, struct fs_call *call)
{
    struct watchers *watchers = fs->watchers;
    int error = 0;

    while (!error && (!watchers->queue.length || clock_now() < watchers->taken_at + BATCH_INTERVAL))
        error = sleep_until(fs, call, watchers,
                            watchers->queue.length ? watchers->taken_at + BATCH_INTERVAL : NEVER);
    if (error)
        return error;
    INVARIANT(!watchers->taken.length);
    watchers->taken = watchers->queue;
    watchers->taken_at = clock_now();
    g_queue_init(&watchers->queue);
    for (GList *link = watchers->taken.head; link; link = link->next) {
        const struct name *name = new_name_of(link->data);

        if (name && node_is_live(name->parent) && fs->state == REMOTE_ONLINE)
            name_verify_soon(fs, name->parent, name->name);
    }
    return 0;
}

/* The kernel's inode for the change, if a watcher may have a watch on that. */
static uint64_t inode_for(const struct news *news)
{
    const struct node *node = news->node;

    if (!node || !node->lookups || node->link)
        return 0;
    if (news->kind == CHANGED_REMOVED)
        return node->gone ? node->ino : 0;

    const struct name *name = &news->names[news->kind == CHANGED_RENAMED];
    return node->parent == name->parent && g_str_equal(node->name, name->name) ? node->ino : 0;
}

/* A watcher looks at once, and may find a file whose writer has only just opened it. */
static void look_again(struct fs *fs, struct node *node)
{
    if (!node_is_live(node) || node_is_ours(node) || fs->state != REMOTE_ONLINE)
        return;
    node_doubt(fs, node);
    name_verify_soon(fs, node->parent, node->name);
}

/* False if there is nothing to replay. Sleeps. */
static bool describe(struct fs *fs, struct fs_call *call, struct news *news,
                     struct fs_replay *replay)
{
    const struct name *name = &news->names[news->kind == CHANGED_RENAMED];
    struct node *found = NULL;

    call->began = fs->watchers->taken_at;
    /* A removed directory is only doubted at first. */
    if (node_is_live(name->parent) &&
        (new_name_of(news) || (news->kind == CHANGED_REMOVED && node_is_live(news->node))) &&
        !name_verify(fs, call, name->parent, name->name, &found) && !news->node && found->ino)
        news->node = node_ref(found);

    bool is_directory = news->node && news->node->directory;
    if (!node_is_live(news->names[0].parent) || !node_is_live(name->parent) ||
        (news->kind == CHANGED_MODIFIED && (is_directory || !news->node)))
        return false;
    *replay = (struct fs_replay){
        .kind = news->kind, .is_directory = is_directory, .ino = inode_for(news)};
    for (size_t i = 0; i < 2 && news->names[i].parent; i++)
        replay->names[i] =
            (struct fs_replay_name){news->names[i].parent->ino, node_path(news->names[i].parent),
                                    g_strdup(news->names[i].name)};
    if (news->is_reported && news->node && !is_directory &&
        (news->kind == CHANGED_ADDED || news->kind == CHANGED_MODIFIED)) {
        node_set_timer(fs, clock_now() + SECOND_LOOK, look_again, news->node);
        node_set_timer(fs, clock_now() + LAST_LOOK, look_again, news->node);
    }
    INVARIANT(news->kind != CHANGED_REMOVED || !node_is_live(node_get(fs, replay->ino)));
    news->is_out = true;
    return true;
}

int fs_next_replay(struct fs *fs, struct fs_replay *replay)
{
    struct watchers *watchers = fs->watchers;
    struct fs_call call;
    int error = 0;

    fs_call_init(&call, -1);
    LOCKED(fs);
    while (!error && !fs->detached) {
        struct news *news = g_queue_peek_head(&watchers->taken);

        if (!news)
            error = take_batch(fs, &call);
        else if (!news->is_out && describe(fs, &call, news, replay))
            return 0;
        else
            news_free(watchers, g_queue_pop_head(&watchers->taken));
    }
    return -ESHUTDOWN;
}

void fs_replay_clear(struct fs_replay *replay)
{
    for (size_t i = 0; i < G_N_ELEMENTS(replay->names); i++) {
        g_free(replay->names[i].directory);
        g_free(replay->names[i].name);
    }
}
