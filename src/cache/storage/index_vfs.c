/*
 * A page's checksum exists only on disk. SQLite always sees zeros in its place, so that the sums
 * which SQLite keeps for the frames of its log stay right.
 */
#include "index_vfs.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

#include "checksum.h"
#include "cifscache/disk.h"

#define PAGE_BODY (PAGE_BYTES - PAGE_SUM_BYTES)

/* Our state for one file. It is stored after the system VFS's state, and overrides its methods. */
struct shim {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *system;
    struct index_vfs *vfs;
    _Atomic uint64_t *size;
};

static const struct shim *shim_of(const sqlite3_file *file)
{
    return (const struct shim *)file->pMethods;
}

static uint64_t page_sum(const void *page, sqlite3_int64 offset)
{
    return GUINT64_TO_LE(checksum(page, PAGE_BODY, offset));
}

static int fault(enum disk_action action)
{
    int error = disk_injected_error(DISK_CACHE, action);

    if (error < 0)
        return error == -ENOSPC ? SQLITE_FULL : SQLITE_IOERR;
    return SQLITE_OK;
}

static int read_file(sqlite3_file *file, void *bytes, int length, sqlite3_int64 offset)
{
    int result = length == PAGE_BYTES ? fault(DISK_READ) : SQLITE_OK;

    if (result == SQLITE_OK)
        result = shim_of(file)->system->xRead(file, bytes, length, offset);
    if (length < PAGE_BYTES)
        return result;
    if (result == SQLITE_IOERR_SHORT_READ && offset > 0)
        return SQLITE_CORRUPT;
    if (result != SQLITE_OK)
        return result;

    /* A longer read is of a whole frame of the log, which SQLite checks itself. */
    uint8_t *stored = (uint8_t *)bytes + length - PAGE_SUM_BYTES;
    if (length == PAGE_BYTES && memcmp(stored, &(uint64_t){page_sum(bytes, offset)}, 8) != 0)
        return SQLITE_CORRUPT;
    memset(stored, 0, PAGE_SUM_BYTES);
    return SQLITE_OK;
}

static int write_file(sqlite3_file *file, const void *bytes, int length, sqlite3_int64 offset)
{
    const struct shim *shim = shim_of(file);
    uint64_t end = offset + length;
    uint8_t page[PAGE_BYTES];

    if (shim->size == &shim->vfs->log_bytes && end > shim->vfs->log_cap) {
        shim->vfs->hit_cap = true;
        return SQLITE_FULL;
    }
    if (end > *shim->size)
        *shim->size = end;
    if (length != PAGE_BYTES)
        return shim->system->xWrite(file, bytes, length, offset);

    int result = fault(DISK_WRITE);
    if (result != SQLITE_OK)
        return result;
    memcpy(page, bytes, PAGE_BODY);
    memcpy(page + PAGE_BODY, &(uint64_t){page_sum(bytes, offset)}, PAGE_SUM_BYTES);
    return shim->system->xWrite(file, page, length, offset);
}

static int truncate_file(sqlite3_file *file, sqlite3_int64 size)
{
    int result = fault(DISK_TRUNCATE);

    if (result == SQLITE_OK)
        result = shim_of(file)->system->xTruncate(file, size);
    if (result == SQLITE_OK)
        *shim_of(file)->size = size;
    return result;
}

static int sync_file(sqlite3_file *file, int flags)
{
    int result = fault(DISK_SYNC);

    return result == SQLITE_OK ? shim_of(file)->system->xSync(file, flags) : result;
}

static int open_file(sqlite3_vfs *methods, const char *name, sqlite3_file *file, int flags,
                     int *granted)
{
    struct index_vfs *vfs = (struct index_vfs *)methods;
    int result = vfs->system->xOpen(vfs->system, name, file, flags, granted);

    if (result != SQLITE_OK || !(flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL)))
        return result;

    struct shim *shim = (struct shim *)((char *)file + vfs->system->szOsFile);
    *shim = (struct shim){
        .methods = *file->pMethods,
        .system = file->pMethods,
        .vfs = vfs,
        .size = flags & SQLITE_OPEN_WAL ? &vfs->log_bytes : &vfs->index_bytes,
    };
    shim->methods.xRead = read_file;
    shim->methods.xWrite = write_file;
    shim->methods.xTruncate = truncate_file;
    shim->methods.xSync = sync_file;
    file->pMethods = &shim->methods;

    sqlite3_int64 size = 0;
    shim->system->xFileSize(file, &size);
    *shim->size = size;
    return SQLITE_OK;
}

void index_vfs_register(struct index_vfs *vfs)
{
    vfs->system = sqlite3_vfs_find("unix-excl");
    g_snprintf(vfs->name, sizeof(vfs->name), "cifscache-%p", (void *)vfs);
    vfs->methods = *vfs->system;
    vfs->methods.zName = vfs->name;
    vfs->methods.szOsFile += sizeof(struct shim);
    vfs->methods.xOpen = open_file;
    sqlite3_vfs_register(&vfs->methods, false);
}

void index_vfs_unregister(struct index_vfs *vfs)
{
    sqlite3_vfs_unregister(&vfs->methods);
}
