/* The operations on names. Each takes one message unless something is in its way. */
#include <string.h>

#include "cifscache/path.h"
#include "private.h"

/* Windows wants this much, even for a name of one letter. */
#define RENAME_BYTES_MIN 24
/* Without the second, ksmbd opens a directory in a way that cannot be flushed. */
#define ACCESS_TO_FLUSH (ACCESS_WRITE_DATA | ACCESS_SYNCHRONIZE)

struct removal {
    uint32_t dos; /* if not 0, the attributes from which the read-only mark was cleared */
    int error;
};

/* 0 also if the server does not let us flush this directory, or none. */
static int flush_error(const struct chain *chain)
{
    const struct step *flush = chain_find(chain, SMB2_FLUSH, 0);
    uint32_t status = chain->status || !flush ? chain->status : flush->status;
    /* Some servers say so of any directory. */
    int error = status == STATUS_INVALID_HANDLE ? 0 : session_status_error(status);

    return error == -EIO || error == -ENOSPC || error == -EDQUOT || error == -EHOSTDOWN ? error : 0;
}

/* The change itself has been made, so the call succeeds. */
static int end_flushed_change(struct chain *chain)
{
    if (flush_error(chain))
        chain->call->reply.flags |= REPLY_CLOSE_FAILED;
    return 0;
}

/* A directory can be flushed only by one who may add to it, and not on every server. */
static void add_flush(struct chain *chain)
{
    chain_add(chain, (struct step){.command = SMB2_FLUSH, .optional = true});
}

static int send_flush(struct chain *chain, const char *path, continuation *then)
{
    chain->file = &chain->own[1];
    chain_open(chain, (struct opening){
                          .path = path, .access = ACCESS_TO_FLUSH, .options = MUST_BE_DIRECTORY});
    add_flush(chain);
    chain_close(chain);
    return chain_send(chain, then);
}

int flush_directory(struct chain *chain)
{
    const struct call *call = chain->call;

    if (!(call->request.flags & REMOTE_FLUSH))
        return 0;
    g_free(chain->state);
    chain->state = path_parent(*call->to ? call->to : call->path);
    return send_flush(chain, chain->state, end_flushed_change);
}

static int end_sync(struct chain *chain)
{
    return chain->status == STATUS_PATH_NOT_COVERED ? ask_for_referral(chain) : flush_error(chain);
}

int start_sync(struct chain *chain)
{
    return send_flush(chain, chain->call->path, end_sync);
}

/* Whether the chain has failed only for want of the right to flush, and is to go without. */
static bool drops_flush(struct chain *chain)
{
    struct wire_request *request = &chain->call->request;
    bool drops = request->flags & REMOTE_FLUSH && chain->status == STATUS_ACCESS_DENIED &&
                 chain->failed == SMB2_CREATE;

    if (drops)
        request->flags &= ~REMOTE_FLUSH;
    return drops;
}

static void open_directory(struct chain *chain, uint32_t access, bool creates)
{
    const struct call *call = chain->call;

    access |= call->request.flags & REMOTE_FLUSH ? ACCESS_TO_FLUSH : 0;
    chain_open(chain, (struct opening){.path = call->path,
                                       .access = access,
                                       .options = MUST_BE_DIRECTORY,
                                       .creates = creates});
}

static int close_directory(struct chain *chain, continuation *then)
{
    if (chain->call->request.flags & REMOTE_FLUSH)
        add_flush(chain);
    chain_close(chain);
    return chain_send(chain, then);
}

static int end_set_mtime(struct chain *chain)
{
    return drops_flush(chain) ? start_set_mtime(chain) : end_with_status(chain);
}

int start_set_mtime(struct chain *chain)
{
    open_directory(chain, ACCESS_WRITE_ATTRIBUTES, false);
    add_times(chain, chain->call->request.intent.steps);
    return close_directory(chain, end_set_mtime);
}

static int end_mkdir(struct chain *chain)
{
    if (drops_flush(chain))
        return start_mkdir(chain);
    if (chain->status == STATUS_DELETE_PENDING)
        return -EBUSY;
    if (chain->status && chain->failed == SMB2_CREATE)
        return end_with_status(chain);
    return chain->call->request.flags & REMOTE_FLUSH ? end_flushed_change(chain) : 0;
}

int start_mkdir(struct chain *chain)
{
    open_directory(chain, 0, true);
    return close_directory(chain, end_mkdir);
}

static int close_and_send(struct chain *chain, continuation *then)
{
    chain_close(chain);
    return chain_send(chain, then);
}

/* A symlink or a junction is removed or renamed itself, and never what it leads to. */
static void open_name(struct chain *chain, uint32_t access, uint32_t kind)
{
    chain_open(chain, (struct opening){.path = chain->call->path,
                                       .access = access,
                                       .options = kind | OPEN_REPARSE_POINT});
}

static int remove_once(struct chain *chain);

static int report_removal(struct chain *chain)
{
    return ((struct removal *)chain->state)->error;
}

static int take_unmarking(struct chain *chain)
{
    return chain->status ? report_removal(chain) : remove_once(chain);
}

/* A server deletes nothing that is marked read-only, so the mark is cleared first. */
static int unmark(struct chain *chain)
{
    struct removal *removal = chain->state;
    uint32_t dos = chain->file->facts.dos;

    if (chain->status || !(dos & DOS_READONLY))
        return close_and_send(chain, report_removal);
    removal->dos = dos;
    add_attributes(chain, dos & ~DOS_READONLY);
    return close_and_send(chain, take_unmarking);
}

static int take_removal(struct chain *chain)
{
    struct removal *removal = chain->state;
    /* Samba deletes at the close, and may find only then that it cannot. */
    const struct step *close = chain_find(chain, SMB2_CLOSE, 0);
    uint32_t status = chain->status ? chain->status : close->status;

    if (!status)
        return flush_directory(chain);
    if (status == STATUS_PATH_NOT_COVERED)
        return ask_for_referral(chain);
    removal->error = session_status_error(status);
    if (removal->dos) {
        open_name(chain, ACCESS_WRITE_ATTRIBUTES, 0);
        add_attributes(chain, removal->dos);
        return close_and_send(chain, report_removal);
    }
    if (removal->error != -EACCES)
        return removal->error;
    open_name(chain, ACCESS_WRITE_ATTRIBUTES, 0);
    return chain_send(chain, unmark);
}

static int remove_once(struct chain *chain)
{
    const struct wire_request *request = &chain->call->request;
    uint32_t kind = request->op == REMOTE_RMDIR ? MUST_BE_DIRECTORY : MUST_BE_FILE;
    const uint8_t deletes = true;

    open_name(chain, ACCESS_DELETE, request->flags & REMOTE_OF_SYMLINK ? 0 : kind);
    chain_set(chain, FILE_DISPOSITION_INFORMATION, BYTES_OF(deletes));
    return close_and_send(chain, take_removal);
}

int start_remove(struct chain *chain)
{
    chain->state = g_new0(struct removal, 1);
    return remove_once(chain);
}

static int take_rename(struct chain *chain)
{
    uint32_t status = chain->status;
    bool is_held = status == STATUS_ACCESS_DENIED || status == STATUS_SHARING_VIOLATION ||
                   status == STATUS_DELETE_PENDING;

    if (!status)
        return flush_directory(chain);
    if (chain->failed == SMB2_CREATE)
        return end_with_status(chain);
    if (is_held && chain->call->request.flags & REMOTE_REPLACE)
        return -REMOTE_EHELD;
    if (status == STATUS_DELETE_PENDING)
        return -EBUSY;
    return status == STATUS_PATH_NOT_COVERED ? -EXDEV : chain_error(chain);
}

/* Adds the step that renames the file to the call's second path, or links it there. */
static void add_new_name(struct chain *chain, uint8_t class, GBytes *name)
{
    size_t name_bytes = g_bytes_get_size(name);
    const struct file_rename_information head = {
        .replaces = !!(chain->call->request.flags & REMOTE_REPLACE),
        .name_bytes = htole32(name_bytes),
    };
    size_t size = MAX(sizeof(head) + name_bytes, RENAME_BYTES_MIN);
    g_autofree uint8_t *value = g_malloc0(size);

    memcpy(value, &head, sizeof(head));
    memcpy(value + sizeof(head), g_bytes_get_data(name, NULL), name_bytes);
    chain_set(chain, class, (struct bytes){value, size});
}

int start_rename(struct chain *chain)
{
    g_autoptr(GBytes) name = path_encode(chain->call->to);

    if (!name || !*chain->call->to)
        return -EINVAL;
    open_name(chain, ACCESS_DELETE, 0);
    add_new_name(chain, FILE_RENAME_INFORMATION, name);
    return close_and_send(chain, take_rename);
}

static int report_stranger(G_GNUC_UNUSED struct chain *chain)
{
    return -ESTALE;
}

static int take_identity(struct chain *chain)
{
    continuation *change = *(continuation **)chain->state;

    if (chain->status)
        return chain->file->open ? close_and_send(chain, report_stranger) : end_with_status(chain);
    if (chain->file->facts.attr.id &&
        chain->file->facts.attr.id != chain->call->request.intent.expected.id)
        return close_and_send(chain, report_stranger);
    return change(chain);
}

int change_expected_file(struct chain *chain, struct opening opening, continuation *change)
{
    chain_open(chain, opening);
    if (!chain->call->request.intent.expected.id)
        return change(chain);
    chain->state = g_memdup2(&change, sizeof(change));
    return chain_send(chain, take_identity);
}

static int add_link(struct chain *chain)
{
    g_autoptr(GBytes) name = path_encode(chain->call->to);

    add_new_name(chain, FILE_LINK_INFORMATION, name);
    return close_and_send(chain, take_rename);
}

int start_link(struct chain *chain)
{
    if (!*chain->call->to || !g_utf8_validate(chain->call->to, -1, NULL))
        return -EINVAL;
    return change_expected_file(
        chain, (struct opening){.path = chain->call->path, .options = MUST_BE_FILE}, add_link);
}
