/* The changes to a version that do not come from a stat or a listing. */
#include "private.h"

/* Kernels stamp files by a clock that moves this seldom. */
#define CLOCK_TICK (TICKS_PER_SECOND / 50)
/* An mtime may have been rounded up or down by a step. */
#define FRESHNESS_MAX (5 * SECOND)

/* Another client's mtime can look rounded by chance, so only one of ours reveals a coarse disk. */
bool version_matches(struct fs *fs, const struct node *node, const struct attr *known,
                     const struct attr *found)
{
    if (node->marks & MARK_OWN_TIME || profile_is_coarse(&fs->profile))
        return profile_match_version(&fs->profile, known, found);
    return attr_same_version(known, found);
}

void node_drop_data(struct fs *fs, struct node *node)
{
    node_drop_content(fs, node);
    kernel_drop_pages(fs, node);
}

void version_set(struct node *node, const struct attr *attr)
{
    if (attr->mtime != node->attr.mtime)
        node_unmark(node, MARK_OWN_TIME);
    node_set_attr(node, attr);
}

void version_adopt(struct fs *fs, struct node *node, const struct attr *attr)
{
    kernel_note_version(fs, node, attr);
    /* In flux, the cached data includes edits that the attributes do not. */
    if (trust_of(node)->in_flux || !version_matches(fs, node, &node->attr, attr))
        node_drop_data(fs, node);
    version_set(node, attr);
    trust_of(node)->in_flux = false;
    node_save(fs, node);
}

void version_note_own_change(struct node *node)
{
    trust_of(node)->altered_at = clock_now();
}

void version_confirm_own_change(struct node *node)
{
    version_note_own_change(node);
    trust_of(node)->verified_at = trust_of(node)->confirmed_at = trust_of(node)->altered_at;
}

bool version_changed_since(const struct node *node, usec_t time)
{
    return trust_of(node)->altered_at >= time;
}

void version_set_in_flux(struct node *node, bool in_flux)
{
    INVARIANT(!in_flux || node_is_ours(node));
    trust_of(node)->in_flux = in_flux;
}

bool version_is_in_flux(const struct node *node)
{
    INVARIANT(!trust_of(node)->in_flux || node_is_ours(node));
    return trust_of(node)->in_flux;
}

void version_learn_id(struct node *node, uint64_t id)
{
    struct attr attr = node->attr;

    attr.id = id;
    node_set_attr(node, &attr);
}

void version_learn_size(struct node *node, uint64_t size, uint64_t unallocated)
{
    struct attr attr = node->attr;

    attr.size = size;
    attr.unallocated = unallocated;
    node_set_attr(node, &attr);
}

void version_learn_writable(struct node *node)
{
    struct attr attr = node->attr;

    attr_set_readonly(&attr, false);
    node_set_attr(node, &attr);
}

static void end_freshness(struct fs *fs, struct node *node)
{
    if (!(node->marks & MARK_FRESH) || node_is_ours(node) ||
        version_is_racy(fs, &node->attr, clock_now()))
        return;
    node_unmark(node, MARK_FRESH);
    node_save(fs, node);
}

/* If a crash kept our next edit from the cache, a coarse mtime would not show that. */
static void check_freshness(struct fs *fs, struct node *node)
{
    bool may_be_coarse = profile_time_step(&fs->profile) ? profile_is_coarse(&fs->profile)
                                                         : node->attr.mtime % TICKS_PER_SECOND == 0;

    node_unmark(node, MARK_FRESH);
    if (!may_be_coarse || !version_is_racy(fs, &node->attr, clock_now()))
        return;
    node_mark(node, MARK_FRESH);
    node_set_timer(fs, clock_now() + FRESHNESS_MAX, end_freshness, node);
}

void version_commit(struct fs *fs, struct node *node, const struct attr *attr)
{
    INVARIANT(node_is_ours(node));
    /* Another client has written at the same time. */
    if (attr->size != node->attr.size) {
        kernel_note_version(fs, node, attr);
        node_drop_data(fs, node);
    }
    version_set(node, attr);
    node_mark(node, MARK_OWN_TIME);
    check_freshness(fs, node);
    trust_of(node)->in_flux = false;
    trust_of(node)->firsthand = true;
    /* A handle follows its file, so the answer ends no doubt about the name, nor about old data. */
    if (trust_of(node)->doubted_at < trust_of(node)->verified_at && !(node->marks & MARK_RACY))
        version_confirm_own_change(node);
    else
        version_note_own_change(node);
    if (node->parent)
        fs->events->name_changed(fs, node->parent, node->name);
}

void version_set_directory_times(struct node *node, int64_t mtime, int64_t atime)
{
    struct attr attr = node->attr;

    INVARIANT(node->directory);
    attr.mtime = mtime;
    attr.atime = atime;
    node_set_attr(node, &attr);
}

void version_touch_directory(struct node *node, int64_t time)
{
    version_set_directory_times(node, time, 0);
    listing_of(node->directory)->changed_at = clock_now();
}

void version_count_unsent_change(struct node *node, int step)
{
    INVARIANT(step > 0 || listing_of(node->directory)->unsent_changes);
    listing_of(node->directory)->unsent_changes += step;
    listing_of(node->directory)->changed_at = clock_now();
}

bool version_of_directory_is_ahead(const struct node *node, usec_t asked_at)
{
    return listing_of(node->directory)->unsent_changes ||
           asked_at < listing_of(node->directory)->changed_at;
}

void version_set_floor(struct node *node, uint64_t floor)
{
    trust_of(node)->has_floor = floor != UINT64_MAX;
    trust_of(node)->floor = floor;
}

uint64_t version_kept_size(const struct node *node)
{
    return trust_of(node)->has_floor ? MIN(node->attr.size, trust_of(node)->floor)
                                     : node->attr.size;
}

void version_note_handle(struct node *node)
{
    trust_of(node)->handle_until = clock_now() + HANDLE_LINGER;
}

/* What a handle reports can be as old as the handle, so only a later stat decides. */
void version_note_mismatch(struct fs *fs, struct node *node)
{
    if (node->gone || node_is_ours(node))
        return;
    trust_of(node)->firsthand = true;
    node_doubt(fs, node);
}

static bool is_within_tick(const struct attr *attr, int64_t date, int64_t step)
{
    return ABS(attr->mtime - date) < step + CLOCK_TICK;
}

/* It does not ask the profile, since behind a DFS link there may be a coarser disk. */
bool version_may_hide_edit(const struct attr *attr, int64_t date)
{
    return attr->mtime % TICKS_PER_SECOND == 0 && is_within_tick(attr, date, COARSEST_TIME_STEP);
}

bool version_is_racy(const struct fs *fs, const struct attr *attr, usec_t sent_at)
{
    int64_t date = clock_date_at(sent_at);

    return version_may_hide_edit(attr, date) ||
           is_within_tick(attr, date, profile_time_step(&fs->profile));
}

void version_check_racy(struct fs *fs, struct node *node, usec_t sent_at)
{
    if (!(node->marks & MARK_RACY) && !trust_of(node)->altered_at &&
        version_is_racy(fs, &node->attr, sent_at)) {
        node_mark(node, MARK_RACY);
        node_save(fs, node);
    }
}
