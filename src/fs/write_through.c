/* The program's side of writing without `writeback`: edits wait in memory, and a flush for them. */
#include "change.h"
#include "notice.h"
#include "verify.h"

/* One draft fills while the one before it is sent; its size sets how rarely the pipeline drains. */
#define DRAFT_BYTES_MAX (UINT64_C(24) << 20)
#define DRAFT_EXTENTS_MAX 65536
#define DIRTY_BYTES_MAX (UINT64_C(64) << 20)

unsigned through_flags(const struct fs *fs)
{
    return fs->config->hard && !fs->detached ? REMOTE_PATIENT : 0;
}

void through_count_edit(struct fs *fs, struct node *node)
{
    struct writing *writing = writing_of(node);

    if (writing->edits++ == writing->finished) {
        writing->burst_began = clock_now();
        writing->pushed_at = writing->burst_began;
        g_queue_push_tail_link(&fs->written, &writing->link);
    }
    push_consider(fs, node);
}

static int check_on_server(struct fs *fs, struct fs_call *call, struct node *node, bool truncate)
{
    usec_t asked_at = clock_now();
    struct attr attr;
    int error = upload_probe(fs, call, node, through_flags(fs), truncate, &attr);

    if (error == -ESTALE) {
        merge_displacement(fs, node);
        return error;
    }
    if (error || node_is_ours(node) || asked_at < node->altered_at)
        return error;
    if (!attr_same_version(&node->attr, &attr))
        node_drop_data(fs, node);
    node->attr = attr;
    node_save(fs, node);
    return 0;
}

int through_open(struct fs *fs, struct fs_call *call, struct node *node, bool truncate)
{
    int error = path_lease(fs, call, node, NULL);

    if (error)
        return error;
    if (!node_is_ours(node))
        error = check_on_server(fs, call, node, truncate);
    path_return(fs, node, NULL);
    return error;
}

/*
 * The node has taken on another version since our last write, which nobody has vouched for yet. If
 * that is what a restarted server has left, it is repaired before an edit builds on it.
 */
static int reconcile(struct fs *fs, struct fs_call *call, struct node *node)
{
    struct sent *sent = node->writing ? &node->writing->sent : NULL;

    if (!sent || !sent->closed || node_is_ours(node) ||
        attr_same_version(&sent->version, &node->attr))
        return 0;
    if (sent_is_in_doubt(fs, sent))
        return through_flush(fs, call, node);
    sent_note_foreign_version(sent, &node->attr);
    return 0;
}

static struct draft *open_draft(struct writing *writing)
{
    struct draft *draft = g_queue_peek_tail(&writing->drafts);

    return draft && !draft->sealed ? draft : NULL;
}

static bool is_full(const struct fs *fs, struct writing *writing)
{
    const struct draft *draft = open_draft(writing);

    return draft && (draft->bytes >= DRAFT_BYTES_MAX || fs->dirty_bytes >= DIRTY_BYTES_MAX ||
                     g_tree_nnodes(draft->extents) >= DRAFT_EXTENTS_MAX);
}

int through_edit(struct fs *fs, struct fs_call *call, struct node *node, struct change_edit *edit,
                 const void *bytes, bool append)
{
    g_autoptr(Buffer) buffer = NULL;
    int error = 0;

    if (edit->length) {
        fs_unlock(fs);
        buffer = buffer_copy(bytes, edit->length);
        fs_lock(fs);
        if (!buffer)
            return -ENOMEM;
    }
    if (fs->changes->all.length) {
        g_autofree char *path = node_path(node);

        error = changes_await_path(fs, call, path, true);
    }
    if (!error)
        error = reconcile(fs, call, node);
    while (!error && buffer && is_full(fs, writing_of(node))) {
        node->writing->crowded = true;
        push_consider(fs, node);
        error = sleep_on(fs, call, node);
    }
    if (error || node->gone)
        return error ? error : -ESTALE;

    struct writing *writing = writing_of(node);
    uint64_t size = node_view(node).size;
    if (append)
        edit->value = size;
    if (!open_draft(writing))
        writing_add_draft(node, draft_new(fs));
    writing_apply(node, edit,
                  &(struct extent){edit->value, edit->length, SOURCE_MEMORY, buffer, 0, NULL},
                  append);
    fs->dirty_bytes += edit->length;
    /* A server leaves the mtime alone if a truncation changes nothing. */
    if (edit->kind != EDIT_READONLY)
        writing->owes_mtime =
            edit->kind == EDIT_MTIME || (edit->kind == EDIT_TRUNCATE && edit->value == size);
    writing->owes_readonly |= edit->kind == EDIT_READONLY;
    through_count_edit(fs, node);
    return 0;
}

void through_hurry(struct fs *fs, struct node *node)
{
    node->writing->wanted = node->writing->edits;
    push_consider(fs, node);
}

/* A wait for the edits so far. It keeps the node's `writing`, and so any error, until its end. */
struct flush {
    struct node *node;
    uint64_t goal;
    uint64_t errors;
};

static struct flush flush_begin(struct fs *fs, struct node *node)
{
    struct flush flush = {node_ref(node), node->writing->edits, node->writing->errors};

    node->writing->waiters++;
    through_hurry(fs, node);
    return flush;
}

static int flush_end(struct fs *fs, struct fs_call *call, const struct flush *flush)
{
    g_autoptr(Node) node = flush->node;
    struct writing *writing = node->writing;
    int error = 0;

    while (writing->promised < flush->goal && !error)
        error = sleep_on(fs, call, node);
    if (!error && writing->errors != flush->errors)
        error = writing->error;
    /* The mtime is now the server's. */
    notice_attr_now(fs, node);
    writing->waiters--;
    writing_tidy(fs, node);
    return error;
}

int through_flush(struct fs *fs, struct fs_call *call, struct node *node)
{
    if (node->writing->promised >= node->writing->edits)
        return 0;

    struct flush flush = flush_begin(fs, node);
    return flush_end(fs, call, &flush);
}

int through_flush_all(struct fs *fs, struct fs_call *call)
{
    g_autoptr(GArray) flushes = g_array_new(FALSE, FALSE, sizeof(struct flush));
    int first_error = 0;

    for (GList *link = fs->written.head; link; link = link->next) {
        struct flush flush = flush_begin(fs, link->data);

        g_array_append_val(flushes, flush);
    }
    for (unsigned i = 0; i < flushes->len; i++) {
        int error = flush_end(fs, call, &g_array_index(flushes, struct flush, i));

        if (!first_error)
            first_error = error;
    }
    return first_error;
}
