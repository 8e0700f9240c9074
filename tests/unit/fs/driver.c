/* The system calls of a program. */
#include "driver.h"

#include <string.h>
#include <unistd.h>

#include "cifscache/path.h"

#define WRITE_BYTES_MAX (128 << 10)
#define READ_BYTES_MAX (128 << 10)

#define CALL(name)                                                                                 \
    struct fs_call name;                                                                           \
    fs_call_init(&(name), getpid())

struct descriptor {
    uint64_t ino;
    struct fs_handle *handle;
    int flags;
    uint64_t position;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards `descriptors` */
static GList *descriptors;

static void release(Descriptor *file)
{
    pthread_mutex_lock(&lock);
    descriptors = g_list_remove(descriptors, file);
    pthread_mutex_unlock(&lock);
    fs_release(fs, file->handle);
    fs_forget(fs, file->ino, 1);
    g_free(file);
}

void descriptors_release(void)
{
    while (descriptors)
        release(descriptors->data);
}

/* An inode that has been looked up, and is forgotten at the end of the scope. */
typedef uint64_t Inode;

static void inode_forget(Inode *ino)
{
    if (*ino > ROOT_INO)
        fs_forget(fs, *ino, 1);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Inode, inode_forget)

static int look_up(uint64_t parent, const char *name, Inode *ino)
{
    CALL(call);
    struct fs_entry entry;
    int error = fs_lookup(fs, &call, parent, name, &entry);

    if (error)
        return error;
    *ino = entry.stat.st_ino;
    return *ino ? 0 : -ENOENT;
}

static int resolve(const char *path, Inode *ino);

static int resolve_parent(const char *path, Inode *parent)
{
    g_autofree char *parent_path = path_parent(path);

    return resolve(parent_path, parent);
}

static int resolve(const char *path, Inode *ino)
{
    if (!*path) {
        *ino = ROOT_INO;
        return 0;
    }

    g_auto(Inode) parent = 0;
    int error = resolve_parent(path, &parent);
    return error ? error : look_up(parent, path_name(path), ino);
}

static int open_once(const char *path, int flags, Descriptor *file)
{
    g_auto(Inode) parent = 0;
    g_auto(Inode) ino = 0;
    struct fs_opened opened = {0};
    struct fs_entry entry;
    int error = resolve_parent(path, &parent);

    if (error)
        return error;
    error = look_up(parent, path_name(path), &ino);

    CALL(call);
    if (error == -ENOENT && flags & O_CREAT) {
        error = fs_create(fs, &call, parent, path_name(path), 0644, flags, &entry, &opened);
        ino = error ? 0 : entry.stat.st_ino;
    } else if (!error) {
        error = flags & O_EXCL ? -EEXIST : fs_open(fs, &call, ino, flags & ~O_CREAT, &opened);
    }
    if (error)
        return error;
    *file = (Descriptor){ino, opened.handle, flags, 0};
    ino = 0;
    return 0;
}

int try_open(const char *path, int flags, Descriptor **result)
{
    Descriptor file = {0};
    int error = open_once(path, flags, &file);

    /* The kernel walks the path once more. */
    if (error == -ESTALE)
        error = open_once(path, flags, &file);
    if (error)
        return error;
    *result = g_memdup2(&file, sizeof(file));
    pthread_mutex_lock(&lock);
    descriptors = g_list_prepend(descriptors, *result);
    pthread_mutex_unlock(&lock);
    return 0;
}

static int write_at(Descriptor *file, uint64_t offset, GBytes *bytes, bool append)
{
    size_t length;
    const uint8_t *data = g_bytes_get_data(bytes, &length);
    int error = 0;

    for (size_t done = 0; done < length && !error; done += WRITE_BYTES_MAX) {
        CALL(call);

        error = fs_write(fs, &call, file->handle, offset + done, data + done,
                         MIN(length - done, WRITE_BYTES_MAX), append ? O_APPEND : 0);
    }
    return error;
}

int try_pwrite(Descriptor *file, uint64_t offset, GBytes *bytes)
{
    return write_at(file, offset, bytes, false);
}

int try_write(Descriptor *file, GBytes *bytes)
{
    CALL(call);
    bool append = file->flags & O_APPEND;
    struct fs_entry entry;

    if (append && !file->position && !fs_getattr(fs, &call, file->ino, true, &entry))
        file->position = entry.stat.st_size;

    int error = write_at(file, file->position, bytes, append);
    if (!error)
        file->position += g_bytes_get_size(bytes);
    return error;
}

int try_pread(Descriptor *file, uint64_t offset, uint64_t length, GBytes **result)
{
    g_autoptr(GByteArray) all = g_byte_array_new();
    CALL(attr_call);
    struct fs_entry entry;
    /* The kernel checks the attributes before it reads. */
    int error = fs_getattr(fs, &attr_call, file->ino, true, &entry);

    for (bool more = true; !error && more && all->len < length;) {
        CALL(call);
        size_t wanted = MIN(length - all->len, READ_BYTES_MAX);
        struct fs_data data;

        error = fs_read(fs, &call, file->ino, offset + all->len, wanted, false, &data);
        if (error)
            break;
        if (data.length)
            g_byte_array_append(all, data.bytes, data.length);
        more = data.length == wanted;
        buffer_unref(data.owner);
    }
    if (!error)
        *result = g_byte_array_free_to_bytes(g_steal_pointer(&all));
    return error;
}

static int set_attributes(uint64_t ino, const struct fs_attr_change *change)
{
    CALL(call);
    struct fs_entry entry;

    return fs_setattr(fs, &call, ino, change, &entry);
}

int try_fsetattr(Descriptor *file, struct fs_attr_change change)
{
    return set_attributes(file->ino, &change);
}

int try_ftruncate(Descriptor *file, uint64_t size)
{
    return try_fsetattr(file, (struct fs_attr_change){.has_size = true, .size = size});
}

int try_fsync(Descriptor *file)
{
    return try_fsync_as(file, 0, false);
}

int try_fsync_as(Descriptor *file, uint64_t request, bool is_repeat)
{
    CALL(call);

    call.request = request;
    call.is_repeat = is_repeat;
    return fs_fsync(fs, &call, file->ino, file->handle);
}

int try_close(Descriptor *file)
{
    CALL(call);
    bool flushes = file->flags & (O_ACCMODE | O_TRUNC | O_CREAT);
    int error = flushes ? fs_flush(fs, &call, file->handle, 0) : 0;

    release(file);
    return error;
}

int try_stat(const char *path, struct fs_entry *entry)
{
    CALL(call);
    g_auto(Inode) ino = 0;
    int error = resolve(path, &ino);

    return error ? error : fs_getattr(fs, &call, ino, false, entry);
}

int try_setattr(const char *path, struct fs_attr_change change)
{
    g_auto(Inode) ino = 0;
    int error = resolve(path, &ino);

    return error ? error : set_attributes(ino, &change);
}

struct names {
    struct fs_listing listing;
    GPtrArray *names;
};

static bool add_name(struct fs_listing *listing, const char *name,
                     const struct fs_entry *entry G_GNUC_UNUSED, bool counted G_GNUC_UNUSED,
                     uint64_t next_position G_GNUC_UNUSED)
{
    if (name_is_valid(name))
        g_ptr_array_add(((struct names *)listing)->names, g_strdup(name));
    return true;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

int try_list(const char *path, char **result)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
    struct names names = {{add_name, false}, found};
    g_auto(Inode) ino = 0;
    int error = resolve(path, &ino);

    CALL(call);
    if (error || (error = fs_readdir(fs, &call, ino, 0, &names.listing)))
        return error;
    g_ptr_array_sort(found, compare_names);
    g_ptr_array_add(found, NULL);
    *result = g_strjoinv(" ", (char **)found->pdata);
    return 0;
}

int try_mkdir(const char *path)
{
    g_auto(Inode) parent = 0;
    g_auto(Inode) ino = 0;
    struct fs_entry entry;
    int error = resolve_parent(path, &parent);

    if (error || (error = look_up(parent, path_name(path), &ino)) != -ENOENT)
        return error ? error : -EEXIST;

    CALL(call);
    error = fs_mkdir(fs, &call, parent, path_name(path), &entry);
    if (!error)
        fs_forget(fs, entry.stat.st_ino, 1);
    return error;
}

static int remove_name(const char *path, bool directory)
{
    g_auto(Inode) parent = 0;
    int error = resolve_parent(path, &parent);

    CALL(call);
    return error ? error : fs_remove(fs, &call, parent, path_name(path), directory);
}

int try_rmdir(const char *path)
{
    return remove_name(path, true);
}

int try_unlink(const char *path)
{
    return remove_name(path, false);
}

int try_rename(const char *path, const char *to)
{
    g_auto(Inode) parent = 0;
    g_auto(Inode) to_parent = 0;
    int error = resolve_parent(path, &parent);

    if (error || (error = resolve_parent(to, &to_parent)))
        return error;

    CALL(call);
    return fs_rename(fs, &call, parent, path_name(path), to_parent, path_name(to), true);
}
