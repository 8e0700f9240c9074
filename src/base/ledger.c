/* The file is a row of chunks. Each is a row of slots, which ends at the first with a size of 0. */
#include "cifscache/ledger.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHUNK_BYTES ((size_t)4 << 20)
#define SIZE_STEP 16
/* Larger slots come in powers of two. */
#define STEPPED_BYTES_MAX 1024
#define SIZE_CLASSES (STEPPED_BYTES_MAX / SIZE_STEP + 32)

struct slot {
    uint32_t size;
    _Atomic uint32_t kind; /* 0 if it is free */
    uint64_t record[];     /* of a free one, the next of its size */
};

/* The first record, whose slot stays without a kind. */
struct head {
    uint32_t format;
    bool is_incomplete;
};

struct ledger {
    int fd;
    struct head *head;
    pthread_mutex_t lock; /* a leaf; guards what follows */
    GPtrArray *chunks;
    size_t used; /* of the last chunk */
    struct slot *free[SIZE_CLASSES];
};

static void unmap_chunk(void *chunk)
{
    munmap(chunk, CHUNK_BYTES);
}

static struct ledger *allocate(int fd)
{
    return g_memdup2(&(struct ledger){.fd = fd,
                                      .lock = PTHREAD_MUTEX_INITIALIZER,
                                      .chunks = g_ptr_array_new_with_free_func(unmap_chunk),
                                      .used = CHUNK_BYTES},
                     sizeof(struct ledger));
}

static void add_chunk(struct ledger *ledger)
{
    off_t start = (off_t)(ledger->chunks->len * CHUNK_BYTES);
    void *chunk =
        ftruncate(ledger->fd, start + (off_t)CHUNK_BYTES) < 0
            ? MAP_FAILED
            : mmap(NULL, CHUNK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, ledger->fd, start);

    if (chunk == MAP_FAILED && ledger->head)
        ledger->head->is_incomplete = true;
    if (chunk == MAP_FAILED)
        chunk = mmap(NULL, CHUNK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (chunk == MAP_FAILED)
        g_error("out of memory");
    g_ptr_array_add(ledger->chunks, chunk);
    ledger->used = 0;
}

struct ledger *ledger_new(void)
{
    struct ledger *ledger = allocate(memfd_create("cifscache-ledger", MFD_CLOEXEC));

    ledger->head = ledger_reserve(ledger, sizeof(struct head));
    ledger->head->format = LEDGER_FORMAT;
    return ledger;
}

int ledger_open(int fd, struct ledger **result)
{
    struct ledger *ledger = allocate(-1);
    struct stat status;
    int error = fstat(fd, &status) < 0 ? -errno : 0;

    for (off_t start = 0; !error && start < status.st_size; start += (off_t)CHUNK_BYTES) {
        void *chunk = mmap(NULL, CHUNK_BYTES, PROT_READ, MAP_SHARED, fd, start);

        if (chunk == MAP_FAILED)
            error = -errno;
        else
            g_ptr_array_add(ledger->chunks, chunk);
    }
    if (!error && ledger->chunks->len)
        ledger->head = (struct head *)((struct slot *)ledger->chunks->pdata[0])->record;
    if (!error && ledger->head && ledger->head->format != LEDGER_FORMAT)
        error = -EPROTO;
    if (!error && (!ledger->head || ledger->head->is_incomplete))
        error = -ENOSPC;
    if (error)
        ledger_free(ledger);
    else
        *result = ledger;
    return error;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    if (ledger->fd >= 0)
        g_close(ledger->fd, NULL);
    g_ptr_array_unref(ledger->chunks);
    g_free(ledger);
}

int ledger_fd(const struct ledger *ledger)
{
    return ledger->fd;
}

/* Rounds `*size` up, and returns the free slots of that size. */
static struct slot **size_class(struct ledger *ledger, size_t *size)
{
    unsigned bits = g_bit_storage(*size - 1);

    if (*size > STEPPED_BYTES_MAX) {
        *size = (size_t)1 << bits;
        return &ledger->free[STEPPED_BYTES_MAX / SIZE_STEP + bits];
    }
    *size = (*size + SIZE_STEP - 1) / SIZE_STEP * SIZE_STEP;
    return &ledger->free[*size / SIZE_STEP];
}

void *ledger_reserve(struct ledger *ledger, size_t record_size)
{
    size_t size = sizeof(struct slot) + record_size;
    struct slot **free = size_class(ledger, &size);

    pthread_mutex_lock(&ledger->lock);

    struct slot *slot = *free;
    if (slot) {
        *free = GSIZE_TO_POINTER(slot->record[0]);
        memset(slot->record, 0, size - sizeof(*slot));
    } else {
        if (ledger->used + size > CHUNK_BYTES)
            add_chunk(ledger);
        slot =
            (struct slot *)((char *)ledger->chunks->pdata[ledger->chunks->len - 1] + ledger->used);
        slot->size = size;
        ledger->used += size;
    }
    pthread_mutex_unlock(&ledger->lock);
    return slot->record;
}

static struct slot *slot_of(void *record)
{
    return (struct slot *)record - 1;
}

void *ledger_publish(struct ledger *ledger, void *record, enum ledger_kind kind, void *replaced)
{
    atomic_store_explicit(&slot_of(record)->kind, kind, memory_order_release);
    ledger_remove(ledger, replaced);
    return record;
}

void ledger_remove(struct ledger *ledger, void *record)
{
    if (!record)
        return;

    struct slot *slot = slot_of(record);
    size_t size = slot->size;
    struct slot **free = size_class(ledger, &size);

    atomic_store_explicit(&slot->kind, 0, memory_order_release);
    pthread_mutex_lock(&ledger->lock);
    slot->record[0] = GPOINTER_TO_SIZE(*free);
    *free = slot;
    pthread_mutex_unlock(&ledger->lock);
}

static GPtrArray *collect(const struct ledger *ledger, enum ledger_kind kind, unsigned most)
{
    GPtrArray *records = g_ptr_array_new();

    for (unsigned i = 0; i < ledger->chunks->len; i++) {
        char *chunk = ledger->chunks->pdata[i];

        for (size_t at = 0; at < CHUNK_BYTES && records->len < most;) {
            struct slot *slot = (struct slot *)(chunk + at);

            if (!slot->size || slot->size % SIZE_STEP || slot->size > CHUNK_BYTES - at)
                break;
            if (slot->kind == kind)
                g_ptr_array_add(records, slot->record);
            at += slot->size;
        }
    }
    return records;
}

GPtrArray *ledger_list(const struct ledger *ledger, enum ledger_kind kind)
{
    return collect(ledger, kind, G_MAXUINT);
}

const void *ledger_find(const struct ledger *ledger, enum ledger_kind kind)
{
    g_autoptr(GPtrArray) records = collect(ledger, kind, 1);

    return records->len ? records->pdata[0] : NULL;
}
