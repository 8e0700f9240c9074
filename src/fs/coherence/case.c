/*
 * Whether two spellings are one name. That can differ between the directories of one share, and a
 * wrong yes overwrites a file. So each directory proves it once, by a stat of both spellings. Only
 * where the server cannot be asked does the profile answer.
 */
#include "private.h"

/* How many entries of a directory are looked at for one whose name can show it. */
#define WITNESSES_MAX 32
#define PROBES_MAX 3

struct probe {
    struct fs *fs;
    struct node *directory;
};

static void learn(struct fs *fs, struct node *directory, bool is_sensitive)
{
    profile_learn(&fs->profile, TRAIT_CASE_SENSITIVE, is_sensitive);
    directory_set_folds_case(directory, !is_sensitive);
}

/* `found` has the name of `absence`, and `alike` has just been verified. */
static bool is_same_file(const struct fs *fs, const struct fs_call *call, const struct node *alike,
                         const struct attr *found)
{
    if (alike->attr.id && found->id)
        return attr_same_file(&alike->attr, found);
    /* Two files from one archive can have one size and mtime, but a listing would show both. */
    return listing_is_newer_than(alike->parent, call->began) ||
           (listing_serves(fs, call, alike->parent) &&
            (node_is_ours(alike) || attr_same_version(&alike->attr, found)));
}

/* -EAGAIN if the tree has changed meanwhile. */
static int compare_spellings(struct fs *fs, struct fs_call *call, struct node *absence)
{
    g_autoptr(Node) alike = node_ref(node_find_alike(absence->parent, absence->name));
    g_autofree char *path = server_path(fs, absence);
    usec_t asked_at = clock_now();
    struct attr found;

    stat_start(fs, alike, call->priority);

    int outcome = core_query_path(fs, call, REMOTE_STAT, 0, path, &found);
    int error = trust_of(alike)->inquiry ? inquire(fs, call, alike, REMOTE_STAT) : 0;
    /* The answer about a node of ours is void, so it has to be asked for apart. */
    bool is_ours = node_is_ours(alike) && !alike->gone;
    if (is_ours && !outcome && !is_unanswered(error)) {
        g_autofree char *own_path = server_path(fs, alike);

        error = core_query_path(fs, call, REMOTE_STAT, 0, own_path, NULL);
    }
    if ((outcome && !is_missing(outcome)) || is_unanswered(error))
        return outcome && !is_missing(outcome) ? outcome : error;
    if (absence->gone || node_moved_since(fs, alike, asked_at) ||
        node_find_alike(absence->parent, absence->name) != alike)
        return -EAGAIN;

    bool alike_is_there = is_ours ? !error : trust_of(alike)->confirmed_at >= asked_at;
    if (!outcome && !(is_ours && error) && is_same_file(fs, call, alike, &found)) {
        learn(fs, absence->parent, false);
        return 0;
    }
    /* Without ids, a file that is growing looks like two. Only a new listing tells. */
    if (!outcome && alike_is_there && !(alike->attr.id && found.id) &&
        listing_serves(fs, call, alike->parent)) {
        listing_void(fs, alike->parent);
        return -EAGAIN;
    }
    if (alike_is_there && (outcome || (alike->attr.id && found.id)))
        learn(fs, absence->parent, true);
    if (outcome)
        merge_absence(fs, absence, asked_at);
    else
        merge_stat(fs, absence, &found, asked_at);
    return 0;
}

/* The node for another spelling of an entry that the server has, or NULL. It is mostly absent. */
static struct node *find_witness(struct fs *fs, struct node *directory)
{
    unsigned looked_at = 0;

    FOR_EACH_CHILD(child, directory->directory->children) {
        g_autofree char *swapped = name_swap_case(child->name);

        if (++looked_at > WITNESSES_MAX)
            break;
        if (!swapped || node_is_ours(child) || child->hidden)
            continue;

        struct node *other = node_find_alike(directory, swapped);
        if (other == child)
            return node_absence(fs, directory, swapped);
        if (!node_is_ours(other))
            return other;
    }
    return NULL;
}

static bool is_known(const struct fs *fs)
{
    return profile_get(&fs->profile, TRAIT_CASE_SENSITIVE) != NOT_KNOWN;
}

/* Asks in the directory, or in the nearest one above it that can show it. False if none has. */
static bool probe(struct fs *fs, struct fs_call *call, struct node *directory)
{
    g_autoptr(Node) witness = NULL;
    g_autoptr(Node) place = NULL;

    for (struct node *above = directory; above && !witness; above = above->parent)
        witness = node_ref(find_witness(fs, above));
    if (!witness || node_is_ours(witness) || node_moved_since(fs, witness, NEVER))
        return false;
    place = node_ref(witness->parent);
    if (witness->ino)
        learn(fs, place, true);
    else if (!place->directory->folds_case && compare_spellings(fs, call, witness))
        return false;
    directory_set_folds_case(directory, place->directory->folds_case);
    return true;
}

static void run_probe(void *argument)
{
    g_autofree struct probe *task = argument;
    OWN_CALL(call);

    LOCKED(task->fs);
    if (!task->directory->gone && !is_known(task->fs))
        probe(task->fs, &call, task->directory);
    node_unref(task->directory);
}

void case_probe_soon(struct fs *fs, struct node *directory)
{
    if (!fs->config->writeback || fs->coherence->case_is_probed || is_known(fs) || fs->ending ||
        directory->gone || !find_witness(fs, directory))
        return;
    fs->coherence->case_is_probed = true;
    tasks_add(fs->tasks, run_probe,
              g_memdup2(&(struct probe){fs, node_ref(directory)}, sizeof(struct probe)));
}

/* Until the profile knows, they are two names: at worst that makes a conflict copy. */
static int go_by_profile(struct fs *fs, struct node *directory)
{
    if (profile_lacks(&fs->profile, TRAIT_CASE_SENSITIVE))
        directory_set_folds_case(directory, true);
    return is_known(fs) || fs->state != REMOTE_OFFLINE ? 0 : -EHOSTDOWN;
}

int case_resolve(struct fs *fs, struct fs_call *call, struct node *absence)
{
    struct node *parent = absence->parent;
    const struct node *alike = node_find_alike(parent, absence->name);

    /* The server does not have these names yet as the tree has them. */
    if (node_file(alike)->misplaced || node_is_ours(absence)) {
        /* Another answer can overtake that of a probe. */
        for (int tries = 0; tries < PROBES_MAX && fs->state == REMOTE_ONLINE; tries++) {
            if (probe(fs, call, parent))
                return 0;
            /* The witnesses may still be on their way. */
            if (!is_known(fs) && !parent->directory->complete && !parent->directory->unborn)
                inquire(fs, call, parent, REMOTE_LIST);
        }
        return go_by_profile(fs, parent);
    }

    /* A listing may show a file of exactly this name. One that was on its way is too old. */
    int error = 0;
    for (int tries = 0; tries < 2 && !error && !listing_serves(fs, call, parent); tries++)
        error = inquire(fs, call, parent, REMOTE_LIST);
    if (!is_unanswered(error))
        error = node_await_rest(fs, call, absence);
    if (!error && !absence->gone && !node_find(parent, absence->name) &&
        node_find_alike(parent, absence->name))
        error = compare_spellings(fs, call, absence);
    return may_serve_offline(fs, error) && is_known(fs) ? go_by_profile(fs, parent) : error;
}
