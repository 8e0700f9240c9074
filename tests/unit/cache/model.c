#include "model.h"

#include <string.h>

static uint64_t pick(struct model *model, uint64_t below)
{
    return g_rand_int_range(model->random, 0, (int32_t)below);
}

void model_init(struct model *model, uint32_t seed)
{
    *model = (struct model){.random = g_rand_new_with_seed(seed)};
}

void model_clear(struct model *model)
{
    g_rand_free(model->random);
}

static uint64_t blocks_of(uint64_t size)
{
    return (size + BLOCK_BYTES - 1) / BLOCK_BYTES;
}

static uint64_t pick_size(struct model *model)
{
    static const uint64_t bounds[] = {100, 30 * KIB, SMALL_FILE_MAX, MODEL_BLOCKS * BLOCK_BYTES};

    return 1 + pick(model, bounds[pick(model, G_N_ELEMENTS(bounds))]);
}

static void mark(struct model_file *file, uint64_t first, uint64_t end, uint64_t seed)
{
    for (uint64_t i = first; i < end; i++)
        file->seeds[i] = seed;
}

static void replace_file(struct model *model, struct cache *cache, struct model_file *file)
{
    if (file->content)
        cache_drop(cache, file->content);
    *file = (struct model_file){.content = cache_new_number(cache), .size = pick_size(model)};
}

static void resize_file(struct model *model, struct cache *cache, struct model_file *file)
{
    uint64_t size = pick_size(model);
    uint64_t kept = MIN(size, file->size) <= SMALL_FILE_MAX ? 0 : MIN(size, file->size);

    cache_drop_range(cache, file->content, kept, UINT64_MAX);
    mark(file, kept / BLOCK_BYTES, MODEL_BLOCKS, 0);
    file->size = size;
}

static void change_file(struct model *model, struct cache *cache, struct model_file *file)
{
    bool small = file->size <= SMALL_FILE_MAX;
    uint64_t first = small || pick(model, 2) ? 0 : pick(model, blocks_of(file->size));
    uint64_t end = blocks_of(file->size) - (small ? 0 : pick(model, blocks_of(file->size) - first));
    uint64_t offset = first * BLOCK_BYTES;
    uint64_t length = MIN(end * BLOCK_BYTES, file->size) - offset;
    uint64_t choice = file->content ? pick(model, 16) : 0;

    if (choice == 0) {
        replace_file(model, cache, file);
    } else if (choice == 1) {
        resize_file(model, cache, file);
    } else if (choice < 4 && !small) {
        cache_drop_range(cache, file->content, offset + length / 2 % BLOCK_BYTES, 1);
        mark(file, first, first + 1, 0);
    } else if (choice < 6) {
        cache_touch(cache, file->content, offset, length);
    } else if (choice == 6) {
        cache_pin(cache, file->content, pick(model, 3) == 0);
    } else {
        mark(file, first, end, 1 + pick(model, 1 << 20));
        if (!put_range(cache, file->content, file->size, offset, length, file->seeds[first]))
            cache_drop_range(cache, file->content, offset, length);
    }
}

static void save_child(struct cache *cache, const struct model_directory *directory, unsigned name)
{
    g_autofree char *text = g_strdup_printf("%0200u", name);
    struct cache_entry entry = {.parent = directory->ino, .name = text, .marks = name};

    entry.ino = directory->children[name];
    if (entry.ino)
        cache_save_entry(cache, &entry);
}

static void change_directory(struct model *model, struct cache *cache,
                             struct model_directory *directory)
{
    unsigned name = pick(model, MODEL_NAMES);
    uint64_t choice = directory->ino ? pick(model, 16) : 0;

    if (choice == 0) {
        if (directory->ino)
            cache_remove_entry(cache, directory->ino);
        *directory = (struct model_directory){.ino = cache_new_number(cache)};
    } else if (choice < 5) {
        cache_begin_listing(cache, directory->ino);
        for (unsigned i = 0; i < MODEL_NAMES; i++) {
            if (pick(model, 4) == 0)
                directory->children[i] = pick(model, 4) ? cache_new_number(cache) : 0;
            save_child(cache, directory, i);
        }
        cache_end_listing(cache, directory->ino);
        directory->complete = true;
    } else if (choice < 10 && directory->children[name]) {
        cache_remove_entry(cache, directory->children[name]);
        directory->children[name] = 0;
    } else {
        directory->children[name] = cache_new_number(cache);
        save_child(cache, directory, name);
    }
}

void model_change(struct model *model, struct cache *cache)
{
    if (pick(model, 4))
        change_file(model, cache, &model->files[pick(model, MODEL_FILES)]);
    else
        change_directory(model, cache, &model->directories[pick(model, MODEL_DIRECTORIES)]);
}

static uint64_t check_file(const struct model *model, struct cache *cache,
                           const struct model_file *file)
{
    g_autofree uint8_t *bytes = g_malloc(BLOCK_BYTES);
    bool cached[MODEL_BLOCKS];
    uint64_t total = 0;

    cache_blocks(cache, file->content, file->size, 0, MODEL_BLOCKS, cached);
    for (uint64_t i = 0; i < blocks_of(file->size); i++) {
        uint64_t got =
            cache_read(cache, file->content, file->size, i * BLOCK_BYTES, BLOCK_BYTES, bytes);
        g_autoptr(Buffer) expected = pattern(file->seeds[i], i * BLOCK_BYTES, got);

        assert_true(!got || got == MIN(BLOCK_BYTES, file->size - i * BLOCK_BYTES));
        assert_true(file->seeds[i] || (!got && !cached[i]));
        assert_true(!model->loses_nothing || !file->seeds[i] || (got && cached[i]));
        assert_int_equal(memcmp(bytes, expected->bytes, got), 0);
        total += got;
    }
    return total;
}

static void check_directory(const struct model *model, struct cache *cache,
                            const struct model_directory *directory)
{
    bool complete;
    g_autoptr(GArray) entries = cache_load_directory(cache, directory->ino, &complete);
    unsigned expected = 0;

    for (unsigned i = 0; i < entries->len; i++) {
        const struct cache_entry *entry = &g_array_index(entries, struct cache_entry, i);

        assert_int_equal(entry->ino, directory->children[entry->marks]);
    }
    for (unsigned i = 0; i < MODEL_NAMES; i++)
        expected += directory->children[i] != 0;
    assert_true(!complete || (directory->complete && entries->len == expected));
    assert_true(!model->loses_nothing || complete == directory->complete);
}

uint64_t model_check(const struct model *model, struct cache *cache)
{
    uint64_t total = 0;

    flush_cache(cache);
    for (size_t i = 0; i < MODEL_FILES; i++)
        total += check_file(model, cache, &model->files[i]);
    for (size_t i = 0; i < MODEL_DIRECTORIES; i++) {
        if (model->directories[i].ino)
            check_directory(model, cache, &model->directories[i]);
    }
    return total;
}
