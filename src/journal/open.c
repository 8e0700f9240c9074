/*
 * Finds and locks a journal. Each lives in a numbered folder, its "slot", on which its mount holds
 * an exclusive flock. A mount that only inspects a slot holds a shared flock, briefly.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cifscache/log.h"
#include "cifscache/tasks.h"
#include "private.h"

#define SLOT_PREFIX "journal-"
#define SLOTS_MAX 1024
#define LOOK_TIMEOUT (10 * SECOND)

/* A descriptor of the folder, or -EWOULDBLOCK if a mount holds it. */
static int lock_slot(const char *directory, int operation)
{
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0)
        return -errno;
    usec_t deadline = clock_now() + LOOK_TIMEOUT;
    while (flock(fd, operation | LOCK_NB) < 0) {
        int error = -errno;
        if (error != -EWOULDBLOCK || clock_now() > deadline || flock(fd, LOCK_SH | LOCK_NB) < 0) {
            close(fd);
            return error;
        }
        flock(fd, LOCK_UN);
        g_usleep(MILLISECOND);
    }
    return fd;
}

/* Adds the journals in `state_dir` that have changes and no mount. */
static void find_strays(const char *state_dir, GPtrArray *strays)
{
    g_autoptr(GDir) listing = g_dir_open(state_dir, 0, NULL);
    for (const char *name = NULL; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *directory = g_build_filename(state_dir, name, NULL);
        int fd = g_str_has_prefix(name, SLOT_PREFIX) ? lock_slot(directory, LOCK_SH) : -ENOENT;
        if (fd < 0)
            continue;
        if (journal_count_changes(directory, 1))
            g_ptr_array_add(strays, g_steal_pointer(&directory));
        close(fd);
    }
}

void journal_report_strays(const struct config *config)
{
    MAY_BLOCK();
    g_autofree char *parent = g_path_get_dirname(config->state_dir);
    g_autoptr(GDir) listing = g_dir_open(parent, 0, NULL);
    g_autoptr(GPtrArray) strays = g_ptr_array_new_with_free_func(g_free);
    for (const char *name = NULL; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *state_dir = g_build_filename(parent, name, NULL);
        find_strays(state_dir, strays);
    }
    for (unsigned i = 0; i < strays->len; i++) {
        log_warning("%s holds pending writes that belong to no running mount; `cifscachectl "
                    "caches` shows how to send or export them",
                    (const char *)strays->pdata[i]);
    }
}

static bool has_salvage(const char *directory)
{
    g_autoptr(GDir) listing = g_dir_open(directory, 0, NULL);
    const char *name = NULL;
    while (listing && (name = g_dir_read_name(listing)) && !strstr(name, ".damaged-"))
        continue;
    return name;
}

static void clear_slot(void *slot)
{
    g_free(((struct journal_slot *)slot)->directory);
}

GArray *journal_list_slots(const char *state_dir, bool counts_used_ones)
{
    GArray *slots = g_array_new(false, false, sizeof(struct journal_slot));
    g_autoptr(GDir) listing = g_dir_open(state_dir, 0, NULL);
    g_array_set_clear_func(slots, clear_slot);
    for (const char *name = NULL; listing && (name = g_dir_read_name(listing));) {
        if (!g_str_has_prefix(name, SLOT_PREFIX))
            continue;
        struct journal_slot slot = {.directory = g_build_filename(state_dir, name, NULL)};
        int fd = lock_slot(slot.directory, LOCK_SH);
        slot.is_in_use = fd == -EWOULDBLOCK;
        if (!slot.is_in_use || counts_used_ones)
            slot.changes = journal_count_changes(slot.directory, UINT64_MAX);
        slot.has_salvage = has_salvage(slot.directory);
        if (fd >= 0)
            close(fd);
        g_array_append_val(slots, slot);
    }
    return slots;
}

static void clear_found(void *found)
{
    g_free(((struct found *)found)->paths);
}

static struct journal *journal_new(const struct config *config, const char *directory)
{
    struct journal *journal = g_new0(struct journal, 1);
    journal->directory = g_strdup(directory);
    journal->directory_fd = -1;
    journal->head_fd = -1;
    journal->limit = config->journal_size;
    journal->found = g_array_new(false, false, sizeof(struct found));
    g_array_set_clear_func(journal->found, clear_found);
    journal->unreadable = g_array_new(false, false, sizeof(struct extent));
    journal->reclaimer = tasks_new("journal", 1);
    journal->segments = g_ptr_array_new();
    journal->entries = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, entry_free);
    pthread_mutex_init(&journal->reclaiming, NULL);
    pthread_mutex_init(&journal->writing, NULL);
    pthread_mutex_init(&journal->lock, NULL);
    pthread_cond_init(&journal->changed, NULL);
    return journal;
}

static void journal_free(struct journal *journal)
{
    tasks_free(journal->reclaimer);
    g_ptr_array_set_free_func(journal->segments, segment_free);
    g_ptr_array_unref(journal->segments);
    g_hash_table_unref(journal->entries);
    g_array_unref(journal->found);
    g_array_unref(journal->unreadable);
    if (journal->head_fd >= 0)
        close(journal->head_fd);
    if (journal->directory_fd >= 0)
        close(journal->directory_fd);
    pthread_mutex_destroy(&journal->reclaiming);
    pthread_mutex_destroy(&journal->writing);
    pthread_mutex_destroy(&journal->lock);
    pthread_cond_destroy(&journal->changed);
    g_free(journal->directory);
    g_free(journal);
}

/* Makes a folder and those above it, so that they outlast a power cut. */
static int make_directory(const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    if (g_file_test(path, G_FILE_TEST_EXISTS) || g_str_equal(parent, path))
        return 0;
    int error = make_directory(parent);
    if (error == 0 && mkdir(path, 0700) < 0 && errno != EEXIST)
        error = -errno;
    return error < 0 ? error : disk_sync_directory(DISK_JOURNAL, parent);
}

/* What another user has put there must not be uploaded under our login. */
static int make_private(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    if (status.st_uid != geteuid())
        return -EPERM;
    return (status.st_mode & 077) && fchmod(fd, 0700) < 0 ? -errno : 0;
}

static int open_slot(const struct config *config, const char *directory, struct journal **opened)
{
    struct journal *journal = journal_new(config, directory);
    int error = make_directory(directory);
    if (error == 0) {
        journal->directory_fd = lock_slot(directory, LOCK_EX);
        error = MIN(journal->directory_fd, 0);
    }
    if (error == 0)
        error = make_private(journal->directory_fd);
    if (error == 0)
        error = journal_load(journal);
    if (error < 0) {
        journal_free(journal);
        return error;
    }
    journal_reclaim(journal);
    *opened = journal;
    return 0;
}

static char *explain(const char *directory, int error)
{
    const char *reason = g_strerror(-error);
    if (error == -EPROTONOSUPPORT)
        reason = "it was written by a newer version of cifscache";
    else if (error == -EBADMSG)
        reason = "its head file is damaged; move the folder away to mount without its changes";
    else if (error == -EPERM)
        reason = "it belongs to another user";
    else if (error == -EWOULDBLOCK)
        reason = "too many mounts use this state_dir";
    return g_strdup_printf("cannot use the journal %s: %s", directory, reason);
}

int journal_open(const struct config *config, struct journal **journal, char **cause)
{
    g_autoptr(GPtrArray) strays = g_ptr_array_new_with_free_func(g_free);
    if (config->journal_dir)
        g_ptr_array_add(strays, g_strdup(config->journal_dir));
    else
        find_strays(config->state_dir, strays);
    unsigned slots = config->journal_dir ? 0 : SLOTS_MAX;
    g_autofree char *directory = NULL;
    int error = -EWOULDBLOCK;
    unsigned tried = 0;
    for (; error == -EWOULDBLOCK && tried < strays->len + slots; tried++) {
        g_free(directory);
        if (tried < strays->len)
            directory = g_strdup(strays->pdata[tried]);
        else
            directory =
                g_strdup_printf("%s/" SLOT_PREFIX "%u", config->state_dir, tried - strays->len);
        error = open_slot(config, directory, journal);
    }
    if (error == 0)
        return 0;

    g_autofree char *sentence = explain(directory, error);
    if (config->writeback || tried <= strays->len || error == -EPROTONOSUPPORT) {
        *cause = g_steal_pointer(&sentence);
        return error;
    }
    log_debug("%s", sentence);
    *journal = journal_new(config, directory);
    (*journal)->unusable = error;
    (*journal)->identity = (uint64_t)g_random_int() << 32 | g_random_int();
    return 0;
}

const char *journal_folder(const struct journal *journal)
{
    return journal->unusable ? NULL : journal->directory;
}

void journal_replay(struct journal *journal, const struct journal_visitor *visitor)
{
    for (unsigned i = 0; i < journal->found->len; i++) {
        struct found *found = &g_array_index(journal->found, struct found, i);
        if (!found->paths) {
            visitor->edit(visitor->context, found->id, &found->edit);
            continue;
        }
        pthread_mutex_lock(&journal->lock);
        struct record_header header = entry_find(journal, found->id)->header;
        pthread_mutex_unlock(&journal->lock);
        found->record.flags = header.flags;
        visitor->change(visitor->context, found->id, &found->record, &header.progress);
    }
    g_array_unref(journal->found);
    journal->found = g_array_new(false, false, sizeof(struct found));
}

void journal_close(struct journal *journal)
{
    if (!journal)
        return;
    pthread_mutex_lock(&journal->lock);
    journal->closing = true;
    pthread_cond_broadcast(&journal->changed);
    bool is_stale = journal->writes != journal->synced_writes || journal->segments->len > 0;
    pthread_mutex_unlock(&journal->lock);
    int error = is_stale ? journal_checkpoint(journal) : 0;
    if (error < 0)
        log_error("cannot sync the journal %s: %s", journal->directory, g_strerror(-error));
    journal_free(journal);
}
