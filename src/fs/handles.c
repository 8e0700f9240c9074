/*
 * Open files. The kernel knows each by a number: its place in a table, and above that a serial
 * which tells it from earlier ones there. Finding one takes no lock, so the table never moves.
 */
#include <stdatomic.h>

#include "private.h"

#define PAGE_PLACES 4096
#define PAGES_MAX 4096
#define SERIAL_SHIFT 24
#define PLACE_OF(number) ((uint32_t)((number) & ((1 << SERIAL_SHIFT) - 1)))

struct place {
    _Atomic uint64_t number; /* 0 if it is free */
    struct fs_handle *_Atomic handle;
};

struct handle_table {
    struct place *_Atomic pages[PAGES_MAX];
    uint32_t places; /* that have ever been used */
    GArray *free;    /* among those */
    uint64_t serial;
};

static struct place *place_at(struct handle_table *table, uint32_t index)
{
    struct place *page = table->pages[index / PAGE_PLACES];

    return page ? &page[index % PAGE_PLACES] : NULL;
}

#define FOR_EACH_HANDLE(each, fs)                                                                  \
    for (uint32_t each##_index = 0; each##_index < (fs)->top->handles->places; each##_index++)     \
        for (struct fs_handle * (each) = place_at((fs)->top->handles, each##_index)->handle;       \
             (each); (each) = NULL)

void handles_start(struct fs *fs)
{
    fs->top->handles = g_new0(struct handle_table, 1);
    fs->top->handles->free = g_array_new(FALSE, FALSE, sizeof(uint32_t));
}

void handles_free(struct fs *fs)
{
    struct handle_table *table = fs->top->handles;

    FOR_EACH_HANDLE(handle, fs)
        g_free(handle);
    for (size_t i = 0; i < PAGES_MAX; i++)
        g_free(table->pages[i]);
    g_array_unref(table->free);
    g_free(table);
}

static uint32_t add_place(struct handle_table *table)
{
    if (table->places % PAGE_PLACES == 0)
        table->pages[table->places / PAGE_PLACES] = g_new0(struct place, PAGE_PLACES);
    return table->places++;
}

static struct fs_handle *enter(struct fs *fs, struct node *node, const struct handle_record *record)
{
    struct fs_handle *handle = g_new0(struct fs_handle, 1);
    struct place *place = place_at(fs->top->handles, PLACE_OF(record->number));

    kernel_open(&handle->file, node);
    handle->writable = record->writable;
    if (handle->writable)
        writer_open(&handle->writer, node);
    node_ensure_record(fs, node);
    handle->record = ledger_reserve(fs->ledger, sizeof(*record));
    *handle->record = *record;
    handle->record->address = (uintptr_t)handle;
    ledger_publish(fs->ledger, handle->record, LEDGER_HANDLE, NULL);
    atomic_store_explicit(&place->handle, handle, memory_order_release);
    atomic_store_explicit(&place->number, record->number, memory_order_release);
    return handle;
}

struct fs_handle *handle_new(struct fs *fs, const struct fs_call *call, struct node *node,
                             bool writable)
{
    struct handle_table *table = fs->top->handles;
    GArray *free = table->free;

    if (!free->len && table->places == PAGE_PLACES * PAGES_MAX)
        return NULL;

    uint32_t index = free->len ? g_array_index(free, uint32_t, free->len - 1) : add_place(table);
    g_array_set_size(free, free->len - (free->len > 0));
    return enter(fs, node,
                 &(struct handle_record){.number = ++table->serial << SERIAL_SHIFT | index,
                                         .ino = node->ino,
                                         .request = call->request,
                                         .writable = writable});
}

struct fs_handle *fs_find_handle(struct fs *fs, uint64_t number)
{
    const struct place *place = number ? place_at(fs->top->handles, PLACE_OF(number)) : NULL;

    return place && place->number == number ? place->handle : NULL;
}

void handle_release(struct fs *fs, struct fs_handle *handle)
{
    struct node *node = handle->file.node;
    uint32_t index = PLACE_OF(handle->record->number);
    struct place *place = place_at(fs->top->handles, index);

    INVARIANT(place->handle == handle);
    atomic_store_explicit(&place->number, 0, memory_order_release);
    atomic_store_explicit(&place->handle, NULL, memory_order_release);
    g_array_append_val(fs->top->handles->free, index);
    ledger_remove(fs->ledger, handle->record);
    locks_note_release(fs, node, handle);
    kernel_close(fs, &handle->file);
    if (handle->writable)
        write_release(fs, &handle->writer);
    if (node->hidden && !node->opens)
        silly_release(fs, node);
    g_free(handle);
}

void fs_release(struct fs *fs, struct fs_handle *handle)
{
    LOCKED(fs);
    handle_release(fs, handle);
}

bool handle_release_unanswered(struct fs *fs, const struct fs_call *call)
{
    if (!call->is_repeat)
        return false;
    FOR_EACH_HANDLE(handle, fs) {
        if (handle->record->request == call->request) {
            handle_release(fs, handle);
            return true;
        }
    }
    return false;
}

void handles_release_all(struct fs *fs)
{
    FOR_EACH_HANDLE(handle, fs)
        handle_release(fs, handle);
}

int handle_check_read(struct fs *fs, const struct fs_call *call, const struct node *node)
{
    struct fs_handle *handle = call->handle;

    if (handle && handle->has_lost_edits &&
        (handle->has_lost_edits = through_check_writer(&handle->writer)))
        return -EIO;
    return locks_check(fs, call, node);
}

int handle_record_outcome(struct fs_handle *handle, const struct fs_call *call, int error)
{
    struct handle_record *record = handle->record;

    if (error && error != -ESHUTDOWN) {
        record->reported = error;
        record->reported_to = call->request;
    }
    record->failure = writer_bequest(&handle->writer);
    return call->is_repeat && record->reported_to == call->request ? record->reported : error;
}

void handles_flush_copies(struct fs *fs)
{
    FOR_EACH_HANDLE(handle, fs)
        writer_flush_copy(fs, &handle->writer);
}

void handles_check_copies(struct fs *fs)
{
    FOR_EACH_HANDLE(handle, fs) {
        if (handle->writable && !through_has_edits(handle->writer.node))
            writer_check_copy(fs, &handle->writer);
    }
}

void handles_hand_over(struct fs *fs)
{
    FOR_EACH_HANDLE(handle, fs) {
        int failure = handle->writable ? writer_bequest(&handle->writer) : 0;

        handle->record->failure = failure == -ESHUTDOWN ? -EIO : failure;
    }
}

static struct fs_handle *inherit(struct fs *fs, struct node *node,
                                 const struct handle_record *record, bool is_damaged)
{
    struct fs_handle *handle = enter(fs, node, record);

    handle->closes_silently = record->closes_silently;
    if (record->executes)
        kernel_note_execution(node);

    if (record->writable) {
        handle->record->failure = is_damaged ? -EIO : record->failure;
        handle->has_lost_edits = handle->record->failure;
        writer_inherit(&handle->writer, handle->record->failure);
    } else {
        passthrough_inherit(fs, &handle->file, record->backing_id, record->backing_content);
    }
    return handle;
}

GHashTable *handles_inherit(struct fs *fs, const struct ledger *ledger, GHashTable *damaged)
{
    g_autoptr(GPtrArray) records = ledger_list(ledger, LEDGER_HANDLE);
    GHashTable *by_address = g_hash_table_new(NULL, NULL);
    struct handle_table *table = fs->top->handles;

    /* A release that comes again must not meet a new handle with the number of its own. */
    table->serial = (uint64_t)g_random_int() << 7;
    for (unsigned i = 0; i < records->len; i++) {
        const struct handle_record *record = records->pdata[i];
        struct node *node = node_get(fs, record->ino);

        while (table->places <= PLACE_OF(record->number))
            add_place(table);
        if (node && !node->directory)
            g_hash_table_insert(by_address, GSIZE_TO_POINTER(record->address),
                                inherit(fs, node, record, g_hash_table_contains(damaged, node)));
    }
    for (uint32_t index = 0; index < table->places; index++) {
        if (!place_at(table, index)->handle)
            g_array_append_val(table->free, index);
    }
    return by_address;
}
