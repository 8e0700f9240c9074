/* Traits that take luck to learn, or that a mount needs while it is offline, outlive the mount. */
#include "private.h"

#define KNOWLEDGE_MASK 3U
#define BITS_PER_TRAIT 2

/* Their places are a part of the cache's format. */
static const enum trait remembered[] = {
    TRAIT_CASE_SENSITIVE,
    TRAIT_STABLE_IDS,
    TRAIT_CURRENT_LISTINGS,
    TRAIT_LISTED_XATTRS,
};

static uint32_t lowest_bit(size_t place)
{
    return (uint32_t)MARK_FIRST_TRAIT << BITS_PER_TRAIT * place;
}

void tree_recall_profile(struct fs *fs)
{
    for (size_t i = 0; i < G_N_ELEMENTS(remembered); i++) {
        enum knowledge knowledge = fs->tree->root->marks / lowest_bit(i) & KNOWLEDGE_MASK;

        if (knowledge != NOT_KNOWN)
            profile_recall(&fs->profile, remembered[i], knowledge == KNOWN_TRUE);
    }
}

void tree_save_profile(struct fs *fs)
{
    struct node *root = fs->tree->root;
    uint32_t marks = root->marks;

    for (size_t i = 0; i < G_N_ELEMENTS(remembered); i++) {
        if (!profile_is_overridden(&fs->profile, remembered[i]))
            marks = (marks & ~(KNOWLEDGE_MASK * lowest_bit(i))) |
                    profile_get(&fs->profile, remembered[i]) * lowest_bit(i);
    }
    if (marks == root->marks)
        return;
    root->marks = marks;
    node_save(fs, root);
}
