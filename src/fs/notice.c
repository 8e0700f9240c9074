#include "notice.h"

#include "read.h"
#include "verify.h"
#include "write.h"

#define SENDERS_MAX 256
#define REMOVAL_PATIENCE (3 * SECOND)
/* A notice that waits this long has a stuck one ahead of it. */
#define STUCK_AFTER (30 * MILLISECOND)

struct name_notice {
    bool removed;
    char name[];
};

/* All that is to be said about one inode, and about the names in it. */
struct mail {
    struct node *node;
    unsigned notices;
    GQueue names;
};

struct notices {
    GHashTable *by_node;
    GQueue ready;
    struct tasks *threads;
    unsigned removals; /* names that the kernel is still to drop */
    unsigned senders;
    unsigned direct; /* callers that send one themselves */
    usec_t progress_at;
};

void notices_start(struct fs *fs)
{
    fs->notices = g_new0(struct notices, 1);
    fs->notices->by_node = g_hash_table_new(NULL, NULL);
    fs->notices->threads = tasks_new("notice", SENDERS_MAX);
}

static void send_name(struct fs *fs, uint64_t parent, const struct name_notice *notice)
{
    fs_unlock(fs);
    if (notice->removed)
        fs->kernel.drop_entry(fs->kernel.context, parent, notice->name);
    else
        fs->kernel.expire_entry(fs->kernel.context, parent, notice->name);
    fs_lock(fs);
}

/* The pieces are looked up now, so they are current; a later change sends after us. */
static void send_data(struct fs *fs, struct node *node)
{
    uint64_t offset = 0;
    uint64_t end = UINT64_MAX;

    while (node_is_live(node) && !node->writing && !node->truncating && offset < node->attr.size) {
        struct piece *piece = piece_at(node, offset, &end);

        if (!piece || !piece->data || piece->offset != offset)
            return;

        bool from_disk = piece->from_disk;
        uint64_t length = piece->length;
        piece->users++;
        node->storing = true;
        fs_unlock(fs);
        bool stored = fs->kernel.store(fs->kernel.context, node->ino, offset, piece->data);
        fs_lock(fs);
        node->storing = false;
        wake(fs, node);
        if (stored && piece->attached)
            node->in_kernel_at = clock_now();
        piece_release(piece, stored ? length : 0);
        if (!stored)
            return;
        *(from_disk ? &fs->counters.hit_bytes : &fs->counters.miss_bytes) += length;
        offset += length;
    }
}

static void send_mail(struct fs *fs, struct mail *mail)
{
    struct node *node = mail->node;

    while (fs->attached && (mail->notices || mail->names.length)) {
        unsigned notices = mail->notices;

        mail->notices = 0;
        if (notices & (NOTICE_ATTR | NOTICE_DATA)) {
            fs_unlock(fs);
            if (notices & NOTICE_DATA)
                fs->kernel.drop_data(fs->kernel.context, node->ino);
            else
                fs->kernel.expire_attr(fs->kernel.context, node->ino);
            fs_lock(fs);
        }
        if (notices & NOTICE_STORE)
            send_data(fs, node);

        g_autofree struct name_notice *name = g_queue_pop_head(&mail->names);
        if (name)
            send_name(fs, node->ino, name);
        if (name && name->removed && --fs->notices->removals == 0)
            wake(fs, &fs->notices->removals);
    }
}

static void send_ready_mail(void *argument)
{
    struct fs *fs = argument;
    struct notices *notices = fs->notices;

    LOCKED(fs);
    for (struct mail *mail; (mail = g_queue_pop_head(&notices->ready));) {
        notices->progress_at = clock_now();
        send_mail(fs, mail);
        g_hash_table_remove(notices->by_node, mail->node);
        g_queue_clear_full(&mail->names, g_free);
        node_unref(mail->node);
        g_free(mail);
    }
    notices->senders--;
    wake(fs, notices);
}

void notices_unstick(struct fs *fs)
{
    struct notices *notices = fs->notices;

    if (!notices->ready.length || notices->senders >= SENDERS_MAX ||
        (notices->senders && clock_now() - notices->progress_at < STUCK_AFTER))
        return;
    notices->senders++;
    notices->progress_at = clock_now();
    tasks_add(notices->threads, send_ready_mail, fs);
}

bool notices_are_waiting(const struct fs *fs)
{
    return fs->notices->ready.length;
}

/* NULL if the kernel does not know the inode. */
static struct mail *mail_for(struct fs *fs, struct node *node)
{
    if (!fs->attached || !node || !node->lookups)
        return NULL;

    struct mail *mail = g_hash_table_lookup(fs->notices->by_node, node);
    if (mail)
        return mail;
    mail = g_new0(struct mail, 1);
    mail->node = node_ref(node);
    g_hash_table_insert(fs->notices->by_node, node, mail);
    g_queue_push_tail(&fs->notices->ready, mail);
    notices_unstick(fs);
    housekeeping_hurry(fs);
    return mail;
}

void notice_inode(struct fs *fs, struct node *node, unsigned notices)
{
    struct mail *mail = mail_for(fs, node);

    if (mail)
        mail->notices |= notices;
}

void notice_name(struct fs *fs, struct node *node, bool removed)
{
    if (node->ino && !node->lookups)
        return;

    struct mail *mail = mail_for(fs, node->parent);
    if (!mail)
        return;

    size_t size = strlen(node->name) + 1;
    struct name_notice *notice = g_malloc(sizeof(*notice) + size);
    notice->removed = removed;
    fs->notices->removals += removed;
    memcpy(notice->name, node->name, size);
    g_queue_push_tail(&mail->names, notice);
}

void notice_attr_now(struct fs *fs, struct node *node)
{
    uint64_t ino = node->ino;

    if (!fs->attached || !node->lookups)
        return;
    fs->notices->direct++;
    fs_unlock(fs);
    fs->kernel.expire_attr(fs->kernel.context, ino);
    fs_lock(fs);
    if (--fs->notices->direct == 0 && !fs->attached)
        wake(fs, fs->notices);
}

void notices_stop(struct fs *fs)
{
    OWN_CALL(call);

    fs->attached = false;
    while ((fs->notices->senders || fs->notices->direct) && !sleep_on(fs, &call, fs->notices))
        continue;
}

void notices_free(struct fs *fs)
{
    tasks_free(fs->notices->threads);
    g_hash_table_unref(fs->notices->by_node);
    g_free(fs->notices);
}

void notices_await_removals(struct fs *fs, struct fs_call *call)
{
    usec_t deadline = clock_now() + REMOVAL_PATIENCE;

    while (fs->notices->removals && clock_now() < deadline &&
           !sleep_until(fs, call, &fs->notices->removals, deadline))
        continue;
}

void notices_await(struct fs *fs)
{
    usec_t deadline = clock_now() + SECOND;
    OWN_CALL(call);

    while (fs->notices->senders && clock_now() < deadline &&
           !sleep_until(fs, &call, fs->notices, deadline))
        continue;
}
