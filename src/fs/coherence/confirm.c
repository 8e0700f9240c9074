/*
 * A listing is a hint. NTFS lists the old size and mtime of a file that is being written, and a
 * share may leave out what we cannot read, or its snapshots. A stat decides either in one round
 * trip; the caller decides when that is worth its time.
 */
#include "private.h"

static bool is_confirmed(const struct fs *fs, const struct fs_call *call, const struct node *node)
{
    const struct coherence_node *trust = trust_of(node);

    return trust->confirmed_at >= call->began ||
           (trust->confirmed_at > MAX(trust->doubted_at, fs->coherence->distrust_before) &&
            clock_now() < trust->confirmed_at + actimeo(fs, !node->ino));
}

bool absence_is_confirmed(const struct fs *fs, const struct fs_call *call, const struct node *node)
{
    return trust_of(node)->confirmed_at > trust_of(node)->altered_at &&
           is_confirmed(fs, call, node);
}

bool node_is_unconfirmed(const struct fs *fs, const struct fs_call *call, const struct node *node)
{
    if (fs->state != REMOTE_ONLINE || (fs->config->snapshot && node->ino) || node->gone ||
        node->directory || node->link || node->hidden || node_is_ours(node) ||
        node_is_leased(node) || is_confirmed(fs, call, node))
        return false;
    if (node->ino)
        return true;
    return !node->parent->directory->unborn &&
           (profile_lacks(&fs->profile, TRAIT_COMPLETE_LISTINGS) ||
            name_is_of_snapshots(node->name));
}

bool node_is_suspect(const struct fs *fs, const struct node *node)
{
    if (!node->ino)
        return name_is_of_snapshots(node->name);
    return node->attr.flags & ATTR_SPECIAL ||
           (!node->attr.size && profile_lacks(&fs->profile, TRAIT_CURRENT_LISTINGS));
}

bool node_may_be_removed(const struct node *node)
{
    return trust_of(node)->may_be_removed && !trust_of(node)->confirmed_at;
}

bool node_is_likely_removed(const struct fs *fs, const struct node *node)
{
    return node->ino && trust_of(node)->was_removed && !trust_of(node)->confirmed_at &&
           !node_is_ours(node) && fs->state == REMOTE_ONLINE;
}

int node_confirm(struct fs *fs, struct fs_call *call, struct node *node)
{
    g_autoptr(Node) held = node_ref(node);
    bool is_hit = node->ino && !node_is_suspect(fs, node);
    /* A hit must not wait behind a stalled link, so then the listing has to do. */
    int error =
        inquire_until(fs, call, held, REMOTE_STAT, is_hit ? core_stall_deadline(fs) : NEVER);

    if (error == -ETIME) {
        node_take_as_confirmed(node, clock_now());
        return 0;
    }
    /* Whatever keeps a missing name from being asked about, the listing has answered for it. */
    if (may_serve_offline(fs, error) || (!node->ino && !is_unanswered(error)))
        return 0;
    error = core_wait_out_outage(fs, call, error);
    return error || !node->ino ? error : node_verify(fs, call, node);
}

void node_confirm_soon(struct fs *fs, struct node *node)
{
    stat_start(fs, node, PRIORITY_STREAM);
}
