/*
 * After a cut, each sector, each file's size and each name is in some state that it has had since
 * it was last synced, independently of all the others.
 */
#include "power.h"

#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

struct old_sector {
    int64_t offset;
    uint8_t bytes[SECTOR];
};

struct file {
    int64_t inode;
    int fd;          /* our own, which keeps a removed file alive */
    GArray *sectors; /* of struct old_sector, oldest first */
    GArray *sizes;   /* of off_t */
};

struct old_name {
    char *path;
    struct file *file; /* NULL if there was none */
};

static GHashTable *files;
static GQueue names = G_QUEUE_INIT;

static struct file *file_at(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return NULL;
    if (!files)
        files = g_hash_table_new(g_int64_hash, g_int64_equal);
    int64_t inode = (int64_t)status.st_ino;
    struct file *file = g_hash_table_lookup(files, &inode);
    if (!file) {
        file = g_new(struct file, 1);
        file->inode = inode;
        file->fd = open(path, O_RDWR | O_CLOEXEC);
        file->sectors = g_array_new(false, false, sizeof(struct old_sector));
        file->sizes = g_array_new(false, false, sizeof(off_t));
        g_hash_table_insert(files, &file->inode, file);
    }
    return file;
}

static struct file *file_of(int fd)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    return file_at(path);
}

static void note_contents(const struct disk_call *call)
{
    struct file *file = file_of(call->fd);
    off_t size = lseek(file->fd, 0, SEEK_END);
    g_array_append_val(file->sizes, size);
    int64_t end = call->action == DISK_TRUNCATE ? size : (int64_t)(call->offset + call->length);
    for (int64_t offset = (int64_t)(call->offset / SECTOR * SECTOR); offset < end;
         offset += SECTOR) {
        struct old_sector sector = {.offset = offset};
        if (offset < size && pread(file->fd, sector.bytes, SECTOR, offset) < 0)
            abort();
        g_array_append_val(file->sectors, sector);
    }
}

void power_note(const struct disk_call *call)
{
    if (call->action == DISK_WRITE || call->action == DISK_TRUNCATE || call->action == DISK_PUNCH)
        note_contents(call);
    if (call->action == DISK_CREATE || call->action == DISK_UNLINK) {
        struct old_name *name = g_new(struct old_name, 1);
        *name = (struct old_name){g_strdup(call->path), file_at(call->path)};
        g_queue_push_tail(&names, name);
    }
}

static void commit_name(void *data, void *directory)
{
    struct old_name *name = data;
    g_autofree char *parent = g_path_get_dirname(name->path);
    if (strcmp(parent, directory) != 0)
        return;
    g_queue_remove(&names, name);
    g_free(name->path);
    g_free(name);
}

void power_commit(const struct disk_call *call)
{
    if (call->action == DISK_SYNC) {
        struct file *file = file_of(call->fd);
        g_array_set_size(file->sectors, 0);
        g_array_set_size(file->sizes, 0);
    }
    if (call->action == DISK_SYNC_DIRECTORY)
        g_queue_foreach(&names, commit_name, (void *)call->path);
}

static void cut_file(const struct file *file, GRand *random)
{
    static const double losses[] = {0.0, 0.02, 0.5, 1.0};
    double loss = losses[g_rand_int_range(random, 0, G_N_ELEMENTS(losses))];
    off_t size = lseek(file->fd, 0, SEEK_END);
    g_autoptr(GHashTable) kept = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (unsigned i = file->sectors->len; i-- > 0;) {
        struct old_sector *sector = &g_array_index(file->sectors, struct old_sector, i);
        if (g_hash_table_contains(kept, &sector->offset) || g_rand_double(random) >= loss)
            g_hash_table_add(kept, &sector->offset);
        else if (pwrite(file->fd, sector->bytes, SECTOR, sector->offset) < 0)
            abort();
    }
    if (file->sizes->len > 0 && g_rand_boolean(random))
        size = g_array_index(file->sizes, off_t, g_rand_int(random) % file->sizes->len);
    if (ftruncate(file->fd, size) < 0)
        abort();
}

static void restore_name(const struct old_name *name)
{
    unlink(name->path);
    if (!name->file)
        return;
    int fd = open(name->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    off_t offset = 0;
    while (sendfile(fd, name->file->fd, &offset, 1 << 20) > 0)
        continue;
    close(fd);
}

void power_cut(uint32_t seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(GList) all = files ? g_hash_table_get_values(files) : NULL;
    for (const GList *link = all; link; link = link->next)
        cut_file(link->data, random);

    g_autoptr(GHashTable) kept = g_hash_table_new(g_str_hash, g_str_equal);
    for (const GList *link = names.tail; link; link = link->prev) {
        const struct old_name *name = link->data;
        if (g_hash_table_contains(kept, name->path) || g_rand_boolean(random))
            g_hash_table_add(kept, name->path);
        else
            restore_name(name);
    }
}
