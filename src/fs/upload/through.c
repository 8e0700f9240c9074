/* The program's side of writing through: edits wait in memory, and a flush for them. */
#include <fcntl.h>

#include "core/job.h"
#include "private.h"

/* One batch fills while the one before it is sent; its size sets how rarely the pipeline drains. */
#define BATCH_BYTES_MAX (UINT64_C(24) << 20)
#define BATCH_EXTENTS_MAX 65536
#define DIRTY_BYTES_MAX (UINT64_C(64) << 20)

/* The node is held for as long as it has edits that are not finished. */
static void count_edit(struct fs *fs, struct node *node, uint64_t tenure)
{
    struct upload *upload = upload_ensure(node);

    if (tenure && tenure != upload->tenure && !remote_tenure_is_lost(fs->remote, upload->tenure))
        upload->tenure = tenure;
    if (!node_is_ours(node))
        push_check_for_loss(fs, node, &node->attr);
    upload_part_of(node)->unflushed = true;
    if (upload->edits == upload->vouched)
        g_queue_push_tail_link(&fs->uploads->written, &upload->link);
    upload->edits++;
    upload_record_risk(node);
    if (upload->edits > upload->finished + 1)
        return;
    node_hold(node);
    upload->burst_began = clock_now();
    upload->pushed_at = upload->burst_began;
}

void through_take_creation(struct fs *fs, struct node *node, const struct upload_creation *creation)
{
    count_edit(fs, node, creation->tenure);
    upload_override(node);
    upload_take_creation(node, creation);
    upload_of(node)->mtime = creation->attr.mtime;
    upload_of(node)->opening = upload_of(node)->edits;
    upload_record_risk(node);
    push_consider(fs, node);
}

void writer_open(struct writer *writer, struct node *node)
{
    struct upload *upload = upload_ensure(node);

    upload->writers++;
    *writer = (struct writer){.node = node, .errors_seen = upload->errors};
}

void writer_close(struct fs *fs, struct writer *writer)
{
    upload_of(writer->node)->writers--;
    upload_record_risk(writer->node);
    /* Pages of a shared mapping are written after the last close. */
    through_hurry(fs, writer->node);
    upload_tidy(fs, writer->node);
}

void writer_inherit(struct writer *writer, int failure)
{
    writer->failure = failure;
    upload_part_of(writer->node)->unflushed = upload_part_of(writer->node)->has_unflushed_data =
        true;
}

int through_check_writer(struct writer *writer)
{
    const struct upload *upload = upload_of(writer->node);

    if (writer->errors_seen != upload->errors)
        writer->failure = upload->error;
    writer->errors_seen = upload->errors;
    return writer->failure;
}

void writer_check_copy(struct fs *fs, struct writer *writer)
{
    /* A restarted server may have lost the copy, and we do not have the bytes to send again. */
    if (writer->copied_into && writer->epoch != remote_epoch(fs->remote))
        writer->failure = -EIO;
    writer->copied_into = false;
}

int writer_bequest(struct writer *writer)
{
    return through_check_writer(writer) ?: writer->copied_into ? -EIO : 0;
}

bool through_close_follows(const struct node *node)
{
    const struct upload *upload = upload_of(node);

    return upload && upload->writers && upload->edits > upload->wanted;
}

static int check_on_server(struct fs *fs, struct fs_call *call, struct node *node, int open_flags)
{
    unsigned flags = core_program_flags(fs);
    usec_t asked_at = clock_now();
    struct attr attr;

    /* An open handle is in other clients' way, so it stays only where that saves a long wait. */
    if (open_flags & O_APPEND && remote_link(fs->remote, UPLOAD).is_long)
        flags |= REMOTE_APPEND_FOLLOWS;
    else if (!(open_flags & O_TRUNC))
        flags |= REMOTE_ONCE;

    int error = upload_probe(fs, call, node, flags, &attr);
    if (error == -ESTALE) {
        merge_displacement(fs, node);
        return error;
    }
    if (error || node_is_ours(node) || version_changed_since(node, asked_at + 1))
        return error;
    version_adopt(fs, node, &attr);
    return 0;
}

int through_open(struct fs *fs, struct fs_call *call, struct node *node, int open_flags)
{
    int error = path_lock_shared(fs, call, node, NULL);

    if (error)
        return error;
    if (!node_is_ours(node))
        error = check_on_server(fs, call, node, open_flags);
    path_unlock_shared(fs, node, NULL);
    return error;
}

/*
 * The node has taken on another version since our last write, which nobody has vouched for yet. If
 * that is what a restarted server has left, it is repaired before an edit builds on it.
 */
static int reconcile(struct fs *fs, struct fs_call *call, struct node *node)
{
    struct sent *sent = upload_of(node) ? &upload_of(node)->sent : NULL;

    if (!sent || !sent->closed || node_is_ours(node) ||
        attr_same_version(&sent->version, &node->attr))
        return 0;
    if (sent_is_in_doubt(fs, sent))
        return through_flush(fs, call, node, NULL);
    sent_note_foreign_version(sent, &node->attr);
    return 0;
}

static struct extents *open_batch(struct upload *upload)
{
    struct extents *batch = g_queue_peek_tail(&upload->batches);

    return batch && !batch->frozen ? batch : NULL;
}

static bool is_full(const struct fs *fs, struct upload *upload)
{
    const struct extents *batch = open_batch(upload);

    return batch &&
           (batch->bytes >= BATCH_BYTES_MAX || fs->uploads->dirty_bytes >= DIRTY_BYTES_MAX ||
            g_tree_nnodes(batch->tree) >= BATCH_EXTENTS_MAX);
}

/*
 * An append moves with the end of the server's file, so an edit that covers it must follow it. So
 * must a truncation, which spares it if another client has shortened the file.
 */
static bool covers_pending_append(struct upload *upload, const struct change_edit *edit)
{
    const struct extents *batch = open_batch(upload);

    return batch && extents_appends(batch) && edit_changes_data(edit) &&
           (edit->value + edit->length + edit->span > batch->append_from ||
            (edit->kind == EDIT_TRUNCATE && edit->value));
}

/* Sleeps until the newest batch can take the edit. */
static int await_batch(struct fs *fs, struct fs_call *call, struct node *node,
                       const struct change_edit *edit, bool append)
{
    int error = reconcile(fs, call, node);

    while (!error) {
        struct upload *upload = upload_ensure(node);

        if (append ? edit->length && open_batch(upload) && open_batch(upload)->extends
                   : covers_pending_append(upload, edit)) {
            error = through_flush(fs, call, node, NULL);
        } else if (edit->length && is_full(fs, upload)) {
            upload->is_urgent = true;
            push_consider(fs, node);
            error = sleep_on(fs, call, node);
        } else {
            break;
        }
    }
    return error;
}

int through_edit(struct fs *fs, struct fs_call *call, struct node *node, struct change_edit *edit,
                 const void *bytes, bool append)
{
    g_autoptr(Buffer) buffer = NULL;

    if (edit->length) {
        fs_unlock(fs);
        buffer = buffer_copy(bytes, edit->length);
        fs_lock(fs);
        if (!buffer)
            return -ENOMEM;
    }

    int error = await_batch(fs, call, node, edit, append);
    if (error || node->gone) {
        upload_tidy(fs, node);
        return error ? error : -ESTALE;
    }

    struct upload *upload = upload_ensure(node);
    uint64_t size = node_view(node).size;
    if (append)
        edit->value = size;
    count_edit(fs, node, call->tenure);
    if (!open_batch(upload))
        upload_add_batch(node, extents_new(fs));
    upload_apply(node, edit,
                 &(struct extent){edit->value, edit->length, SOURCE_MEMORY, buffer, 0, NULL},
                 append);
    fs->uploads->dirty_bytes += edit->length;
    upload_part_of(node)->has_unflushed_data |= edit_changes_data(edit);
    if (edit->kind == EDIT_TRUNCATE)
        upload->unflushed_version.size = MIN(upload->unflushed_version.size, edit->value);
    /* A server may leave the mtime alone for a hole, and if a truncation changes nothing. */
    if (edit->kind == EDIT_MTIME || edit_changes_data(edit))
        upload->owes_mtime = edit->kind == EDIT_MTIME || edit->kind == EDIT_ZERO ||
                             (edit->kind == EDIT_TRUNCATE && edit->value == size);
    upload->owes_readonly |= edit->kind == EDIT_READONLY;
    push_consider(fs, node);
    return 0;
}

bool through_is_unused(const struct node *node, unsigned opens)
{
    const struct upload *upload = upload_of(node);

    /* Of several names, the program may have given another than the one that we use. */
    return node->opens == opens && !node_is_ours(node) && !node->next_name &&
           (!upload || upload->vouched == upload->edits);
}

void through_note_name(struct node *node, unsigned opens)
{
    struct upload *upload = upload_of(node);
    const struct extents *batch = upload ? open_batch(upload) : NULL;

    if (batch && !batch->bytes && upload->batches.length == 1 && node->opens == opens)
        upload->by_name = upload->edits;
}

int through_send_opening(struct fs *fs, struct fs_call *call, struct writer *writer)
{
    struct upload *upload = upload_of(writer->node);
    g_autoptr(Extents) batch = extents_ref(g_queue_peek_tail(&upload->batches));
    uint64_t edits = upload->edits;
    int error = 0;

    upload->is_urgent = true;
    push_consider(fs, writer->node);
    while (batch->queued && !error)
        error = sleep_on(fs, call, writer->node);
    if (error || (error = through_check_writer(writer)))
        return error;
    /* Only a close can set the mtime. */
    upload->opening = upload->owes_mtime ? 0 : edits;
    upload_record_risk(writer->node);
    return 0;
}

/* A wait for the edits so far. It keeps the node's `upload`, and so any error, until its end. */
struct flush {
    struct node *node;
    uint64_t goal;
    uint64_t errors;
};

static struct flush flush_begin(struct fs *fs, struct node *node)
{
    struct flush flush = {node_ref(node), upload_of(node)->edits, upload_of(node)->errors};

    upload_of(node)->waiters++;
    through_hurry(fs, node);
    return flush;
}

/* Returns the error that the file has met meanwhile. */
static int flush_end(struct fs *fs, const struct flush *flush, bool is_anonymous)
{
    g_autoptr(Node) node = flush->node;
    struct upload *upload = upload_of(node);
    int error = upload->errors != flush->errors ? upload->error : 0;

    if (error && is_anonymous)
        push_log_unheard(node, error);
    /* The mtime is now the server's. */
    kernel_expire_attr_now(fs, node);
    upload->waiters--;
    upload_tidy(fs, node);
    return error;
}

/*
 * Ends all of them, even if the wait is cut short. Returns the first error. An anonymous caller
 * names no file, so each error is logged too.
 */
static int flush_await(struct fs *fs, struct fs_call *call, struct fs_job *job,
                       const struct flush *flushes, unsigned count, bool is_anonymous)
{
    int error = 0;

    for (unsigned i = 0; i < count; i++) {
        struct node *node = flushes[i].node;

        while (upload_of(node)->vouched < flushes[i].goal && !error)
            error = job ? job_sleep_on(fs, job, node) : sleep_on(fs, call, node);
    }
    for (unsigned i = 0; i < count; i++) {
        int failure = flush_end(fs, &flushes[i], is_anonymous);

        error = error ? error : failure;
    }
    return error;
}

int through_flush(struct fs *fs, struct fs_call *call, struct node *node, struct writer *writer)
{
    int error = 0;

    if (through_has_edits(node)) {
        const struct flush flush = flush_begin(fs, node);

        error = flush_await(fs, call, NULL, &flush, 1, false);
    }
    if (!writer || error == -EINTR || error == -ESHUTDOWN)
        return error;
    writer_check_copy(fs, writer);
    if (through_check_writer(writer))
        error = writer->failure;
    writer->failure = 0;
    return error;
}

int through_close(struct fs *fs, struct fs_call *call, struct writer *writer)
{
    const struct upload *upload = upload_of(writer->node);

    /*
     * A shell closes a file before it writes to it. The server has what the open did, so the handle
     * stays for the write. The last release closes it in any case.
     */
    if (upload->edits == upload->opening && !writer->copied_into && !through_check_writer(writer) &&
        !sent_is_in_doubt(fs, &upload->sent))
        return 0;
    return through_flush(fs, call, writer->node, writer);
}

static void ask_for_flush(struct fs *fs, struct node *node, uint64_t tenure)
{
    if (upload_part_of(node)->unflushed && fs->config->strict_sync &&
        remote_can_flush(fs->remote)) {
        count_edit(fs, node, tenure);
        upload_of(node)->wants_flush = true;
        upload_part_of(node)->unflushed = false;
    }
}

void writer_flush_copy(struct fs *fs, const struct writer *writer)
{
    /* The journal has taken the file over only if the copy's own flush has ended. */
    if (writer->copied_into && !writer->node->changes)
        ask_for_flush(fs, writer->node, 0);
}

void through_note_break(struct fs *fs)
{
    for (GList *link = fs->uploads->written.head; link; link = link->next) {
        upload_of(link->data)->may_be_lost |= sent_is_in_doubt(fs, &upload_of(link->data)->sent);
        upload_record_risk(link->data);
    }
}

int through_sync(struct fs *fs, struct fs_call *call, struct node *node, struct writer *writer)
{
    ask_for_flush(fs, node, call->tenure);

    int error = through_flush(fs, call, node, writer);
    upload_part_of(node)->unflushed |= error != 0;
    return error;
}

/* With a `directory`, only of its files that were edited under a lock. */
static int flush_many(struct fs *fs, struct fs_call *call, struct fs_job *job,
                      const struct node *directory)
{
    g_autoptr(GArray) flushes = g_array_new(FALSE, FALSE, sizeof(struct flush));

    for (GList *link = fs->uploads->written.head; link; link = link->next) {
        struct node *node = link->data;

        if (directory && (node->parent != directory || !upload_of(node)->tenure))
            continue;

        struct flush flush = flush_begin(fs, node);
        g_array_append_val(flushes, flush);
    }
    return flush_await(fs, call, job, (void *)flushes->data, flushes->len, true);
}

int through_flush_all(struct fs *fs, struct fs_call *call, struct fs_job *job)
{
    return flush_many(fs, call, job, NULL);
}

int through_sync_all(struct fs *fs, struct fs_call *call)
{
    for (GList *link = fs->uploads->written.head; link; link = link->next)
        ask_for_flush(fs, link->data, 0);
    return flush_many(fs, call, NULL, NULL);
}

void through_flush_bound(struct fs *fs, struct fs_call *call, const struct node *directory)
{
    if (directory)
        flush_many(fs, call, NULL, directory);
}

bool through_has_edits(const struct node *node)
{
    return upload_of(node) && upload_of(node)->vouched < upload_of(node)->edits;
}

unsigned through_count_files(const struct fs *fs)
{
    return fs->uploads->written.length;
}

void through_describe(const struct fs *fs, struct fs_status *status)
{
    for (GList *link = fs->uploads->written.head; link; link = link->next) {
        const struct upload *upload = upload_of(link->data);

        status->pending_changes += upload->edits > upload->finished || upload->may_be_lost;
    }
    status->pending_bytes += fs->uploads->dirty_bytes;
}

int through_await_file(struct fs *fs, struct fs_call *call)
{
    return sleep_on(fs, call, &fs->uploads->written);
}
