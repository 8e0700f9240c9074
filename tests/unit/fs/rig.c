#include "rig.h"

#include <inttypes.h>
#include <string.h>

#include "cifscache/path.h"

#define SEEDS 8
#define VALUES_PER_SEED 31
/* A prime, so that a block in the wrong place shows. */
#define PATTERN_PERIOD 4099

static GPtrArray *kept; /* of GBytes */
static const char *round_context;

static GBytes *keep(GBytes *bytes)
{
    if (bytes)
        g_ptr_array_add(kept, bytes);
    return bytes;
}

static const char *keep_string(char *string)
{
    keep(g_bytes_new_take(string, strlen(string) + 1));
    return string;
}

static int setup(bool writeback)
{
    kept = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    fake_reset();
    driver_begin();
    config->writeback = writeback;
    return 0;
}

int setup_default(void **state G_GNUC_UNUSED)
{
    return setup(false);
}

int setup_writeback(void **state G_GNUC_UNUSED)
{
    return setup(true);
}

int teardown(void **state G_GNUC_UNUSED)
{
    fake_release();
    driver_end();
    round_context = NULL;
    g_clear_pointer(&kept, g_ptr_array_unref);
    return 0;
}

void start_over(void)
{
    bool writeback = config->writeback;

    teardown(NULL);
    setup(writeback);
}

void select_tests(void)
{
    const char *glob = g_getenv("CIFSCACHE_TEST");

    if (glob)
        cmocka_set_test_filter(glob);
}

GBytes *text(const char *string)
{
    return keep(g_bytes_new(string, strlen(string)));
}

GBytes *pattern(unsigned seed, size_t length)
{
    uint8_t *bytes = g_malloc(length);

    g_assert(seed < SEEDS);
    for (size_t i = 0; i < MIN(length, PATTERN_PERIOD); i++)
        bytes[i] = 1 + seed * VALUES_PER_SEED + i % VALUES_PER_SEED;
    for (size_t filled = PATTERN_PERIOD; filled < length; filled *= 2)
        memcpy(bytes + filled, bytes, MIN(filled, length - filled));
    return keep(g_bytes_new_take(bytes, length));
}

static uint8_t *copy_resized(GBytes *base, uint64_t size)
{
    uint8_t *bytes = g_malloc0(size + 1);
    size_t common = MIN(size, g_bytes_get_size(base));

    if (common)
        memcpy(bytes, g_bytes_get_data(base, NULL), common);
    return bytes;
}

GBytes *patched(GBytes *base, uint64_t offset, GBytes *patch)
{
    uint64_t size = MAX(g_bytes_get_size(base), offset + g_bytes_get_size(patch));
    uint8_t *bytes = copy_resized(base, size);

    memcpy(bytes + offset, g_bytes_get_data(patch, NULL), g_bytes_get_size(patch));
    return keep(g_bytes_new_take(bytes, size));
}

GBytes *resized(GBytes *base, uint64_t size)
{
    return keep(g_bytes_new_take(copy_resized(base, size), size));
}

GBytes *slice(GBytes *bytes, uint64_t offset, uint64_t length)
{
    return keep(g_bytes_new_from_bytes(bytes, offset, length));
}

const char *format(const char *template, ...)
{
    va_list arguments;

    va_start(arguments, template);
    char *string = g_strdup_vprintf(template, arguments);
    va_end(arguments);
    return keep_string(string);
}

void set_context(const char *context)
{
    round_context = context;
}

static void fail_at(const char *message, const char *file, int line)
{
    print_error("%s\n", message);
    if (round_context)
        print_error("in: %s\n", round_context);
    print_error("the server has: %s\n", paths_on_server("*"));
    log_print();
    _fail(file, line);
}

void check(bool holds, const char *claim, const char *file, int line)
{
    if (!holds)
        fail_at(format("not true: %s", claim), file, line);
}

void check_result(int result, int expected, const char *call, const char *file, int line)
{
    if (result != expected)
        fail_at(format("%s: \"%s\", not \"%s\"", call, g_strerror(-result), g_strerror(-expected)),
                file, line);
}

void check_range(uint64_t value, uint64_t least, uint64_t most, const char *what, const char *file,
                 int line)
{
    if (value < least || value > most)
        fail_at(format("%s is %" PRIu64 ", not %" PRIu64 " to %" PRIu64, what, value, least, most),
                file, line);
}

void check_bytes(GBytes *found, GBytes *expected, const char *what, const char *file, int line)
{
    if (!found)
        fail_at(format("%s: no such file", what), file, line);
    if (g_bytes_equal(found, expected))
        return;

    size_t size;
    size_t expected_size;
    const uint8_t *bytes = g_bytes_get_data(found, &size);
    const uint8_t *expected_bytes = g_bytes_get_data(expected, &expected_size);
    size_t same = 0;
    while (same < MIN(size, expected_size) && bytes[same] == expected_bytes[same])
        same++;
    fail_at(format("%s: %zu bytes for %zu, and at %zu there is %d for %d", what, size,
                   expected_size, same, same < size ? bytes[same] : -1,
                   same < expected_size ? expected_bytes[same] : -1),
            file, line);
}

void check_text(const char *found, const char *expected, const char *file, int line)
{
    if (g_strcmp0(found, expected) != 0)
        fail_at(format("\"%s\", not \"%s\"", found ? found : "(null)", expected), file, line);
}

GBytes *part_on_server(const char *path, uint64_t offset, uint64_t length)
{
    return keep(server_bytes(path, offset, length));
}

GBytes *on_server(const char *path)
{
    return part_on_server(path, 0, UINT64_MAX);
}

const char *paths_on_server(const char *glob)
{
    return keep_string(server_paths(glob));
}

const char *conflict_copy(void)
{
    const char *paths = paths_on_server("*.conflict-*");

    assert_that(!strchr(paths, ' '));
    return paths;
}

void start_mount(void)
{
    assert_ok(try_mount());
}

static void browse(const char *path)
{
    const char *names = list(path);
    g_auto(GStrv) children = g_strsplit(names, " ", -1);

    for (char **name = children; *name; name++) {
        const char *child = keep_string(path_join(path, *name));

        if (S_ISDIR(stat_of(child).st_mode))
            browse(child);
    }
}

void mount_and_browse(void)
{
    start_mount();
    browse("");
    log_clear();
}

Descriptor *open_file(const char *path, int flags)
{
    Descriptor *file = NULL;

    check_result(try_open(path, flags, &file), 0, format("open %s", path), HERE);
    return file;
}

GBytes *read_at(Descriptor *file, uint64_t offset, uint64_t length)
{
    GBytes *bytes = NULL;

    assert_ok(try_pread(file, offset, length, &bytes));
    return keep(bytes);
}

GBytes *contents_of(const char *path)
{
    Descriptor *file = open_file(path, O_RDONLY);
    GBytes *bytes = read_at(file, 0, UINT64_MAX);

    assert_ok(try_close(file));
    return bytes;
}

static void write_with_flags(const char *path, int flags, GBytes *bytes)
{
    Descriptor *file = open_file(path, O_WRONLY | flags);

    assert_ok(try_write(file, bytes));
    assert_ok(try_close(file));
}

void save_file(const char *path, GBytes *bytes)
{
    write_with_flags(path, O_CREAT | O_TRUNC, bytes);
}

void append_to(const char *path, GBytes *bytes)
{
    write_with_flags(path, O_APPEND, bytes);
}

void write_into(const char *path, uint64_t offset, GBytes *bytes)
{
    Descriptor *file = open_file(path, O_WRONLY);

    assert_ok(try_pwrite(file, offset, bytes));
    assert_ok(try_close(file));
}

struct stat stat_of(const char *path)
{
    struct fs_entry entry = {0};

    check_result(try_stat(path, &entry), 0, format("stat %s", path), HERE);
    return entry.stat;
}

const char *list(const char *path)
{
    char *names = NULL;

    check_result(try_list(path, &names), 0, format("list %s", path), HERE);
    return keep_string(names);
}

void cache_file(const char *path)
{
    contents_of(path);
    assert_soon(is_cached(path));
}

void upload_despite_accident(void)
{
    fake_go_online();
    try_sync();
}

void upload(void)
{
    fake_go_online();
    assert_ok(try_sync());
    assert_count(mount_status()->pending_changes, 0);
}
