/*
 * A server that restarts may lose what it had accepted. So until a close or fsync has vouched for
 * them, writes are remembered, and sent again after any broken connection: the first few from
 * memory, the rest from the cache. If the cache no longer has them, the close fails.
 */
#include "write.h"

#define IN_MEMORY_MAX (UINT64_C(4) << 20)

void resend_remember(struct writing *writing, const struct draft *draft)
{
    if (!writing->sent)
        writing->sent = draft_new(draft->fs);
    draft_absorb(writing->sent, draft, 0, 0);
    for (const struct extent *extent = draft_extent_after(draft, 0); extent;
         extent = draft_extent_after(draft, extent->offset + extent->length)) {
        struct extent range = {extent->offset, extent->length, SOURCE_CACHE, NULL, 0};

        writing->sent_in_memory += extent->buffer->length;
        draft_write(writing->sent, writing->sent_in_memory <= IN_MEMORY_MAX ? extent : &range);
    }
}

void resend_forget(struct writing *writing)
{
    g_clear_pointer(&writing->sent, draft_unref);
    writing->sent_in_memory = 0;
    writing->created = false;
}

int resend_if_broken(struct fs *fs, struct fs_call *call, struct node *node, const char *path)
{
    struct writing *writing = node->writing;
    uint64_t breaks = remote_breaks(fs->remote);
    struct transfer transfer = {node, path, through_flags(fs)};
    int error = 0;

    if (breaks == writing->breaks)
        return 0;
    writing->breaks = breaks;
    if (writing->created) {
        writing->unsettled = true;
        error = transfer_open(fs, call, path, transfer.flags | REMOTE_CREATE, NULL);
    }
    if (error || !writing->sent)
        return error;

    g_autoptr(Draft) sent = draft_ref(writing->sent);
    writing->unsettled = true;
    return transfer_draft(fs, call, &transfer, sent);
}
