/* The server's own symlinks. It follows junctions, and reads deduplicated files, by itself. */
#include <string.h>

#include "private.h"

#define REPARSE_DATA_MAX 16384

static void open_link(struct chain *chain)
{
    chain_open(chain, (struct opening){.path = chain->call->path, .options = OPEN_REPARSE_POINT});
}

/* If this open stops too, the symlink is a directory on the way. */
static int report_symlink(struct chain *chain)
{
    const struct file_facts *facts = &chain->file->facts;

    if (chain->status)
        return end_with_status(chain);
    chain->call->reply.attr =
        facts->dos & DOS_REPARSE_POINT ? symlink_attr(facts->attr.mtime) : facts->attr;
    return 0;
}

int describe_symlink(struct chain *chain)
{
    open_link(chain);
    chain_close(chain);
    return chain_send(chain, report_symlink);
}

/* Takes over `target`. */
static int report_target(struct call *call, char *target)
{
    g_autofree char *owned = target;
    size_t length = strlen(owned);

    if (length > call->request.length)
        return -ENAMETOOLONG;
    memcpy(call->data, owned, length);
    call->reply.value = length;
    return 0;
}

static int take_refusal(struct chain *chain)
{
    if (chain->status != STATUS_STOPPED_ON_SYMLINK)
        return chain->status ? end_with_status(chain) : -EINVAL;

    char *target = parse_symlink_error(&chain_find(chain, SMB2_CREATE, 0)->packet.answer);
    return target ? report_target(chain->call, target) : -EIO;
}

/* Some servers tell the target only when they refuse to open the link. */
static int take_reparse_data(struct chain *chain)
{
    char *target = chain->status ? NULL : parse_symlink(chain_find(chain, SMB2_IOCTL, 0)->output);

    if (target)
        return report_target(chain->call, target);
    chain_open(chain, (struct opening){.path = chain->call->path});
    chain_close(chain);
    return chain_send(chain, take_refusal);
}

int start_readlink(struct chain *chain)
{
    open_link(chain);
    chain_add(chain, (struct step){.command = SMB2_IOCTL,
                                   .class = FSCTL_GET_REPARSE_POINT,
                                   .room = REPARSE_DATA_MAX});
    chain_close(chain);
    return chain_send(chain, take_reparse_data);
}
