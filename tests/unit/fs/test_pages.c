/* Prefetched data that an open pushes into the kernel. */
#include "rig.h"

#define FILES 6
#define AHEAD "frames/4"
/* Long enough for what is wrongly let through to get there. */
#define WHILE (100 * MILLISECOND)

static unsigned pushes;
static atomic_bool is_open_again;
static bool overtook;

static void count_push(uint64_t ino G_GNUC_UNUSED)
{
    pushes++;
}

static void put_frames(void)
{
    config->prefetch = true;
    pushes = 0;
    is_open_again = overtook = false;
    for (unsigned i = 0; i < FILES; i++)
        they_put(format("frames/%u", i), pattern(i, 5 * KIB));
    mount_and_browse();
}

static void read_first_frames(void)
{
    for (unsigned i = 0; i < 3; i++)
        contents_of(format("frames/%u", i));
    for (unsigned i = 3; i < FILES; i++)
        assert_soon(is_cached(format("frames/%u", i)));
}

static void start_a_walk(void)
{
    put_frames();
    read_first_frames();
}

TEST(the_first_open_pushes)
{
    start_a_walk();
    on_push = count_push;
    open_file(AHEAD, O_RDONLY);
    assert_count(pushes, 1);
}

TEST(an_open_beside_an_earlier_reader_does_not_push)
{
    put_frames();
    /* As if by another program, of which the walk knows nothing. */
    config->prefetch = false;
    open_file(AHEAD, O_RDONLY);
    config->prefetch = true;
    read_first_frames();
    on_push = count_push;
    open_file(AHEAD, O_RDONLY);
    assert_count(pushes, 0);
}

TEST(an_open_beside_a_writer_does_not_push)
{
    start_a_walk();
    on_push = count_push;
    open_file(AHEAD, O_WRONLY);
    open_file(AHEAD, O_RDONLY);
    assert_count(pushes, 0);
}

TEST(an_open_that_bypasses_the_pages_does_not_push)
{
    start_a_walk();
    on_push = count_push;
    open_file(AHEAD, O_RDONLY | O_DIRECT);
    assert_count(pushes, 0);
}

static int open_again(void)
{
    Descriptor *file;
    int error = try_open(AHEAD, O_RDONLY, &file);

    is_open_again = true;
    return error;
}

static void open_meanwhile(uint64_t ino)
{
    count_push(ino);
    background_start(open_again);
    g_usleep(WHILE);
    overtook = is_open_again;
}

TEST(a_second_open_waits_for_the_push)
{
    start_a_walk();
    on_push = open_meanwhile;
    open_file(AHEAD, O_RDONLY);
    assert_count(pushes, 1);
    assert_ok(background_result());
    assert_that(!overtook);
}

static void change_meanwhile(uint64_t ino)
{
    count_push(ino);
    they_rewrite(AHEAD, text("new"));
    try_refresh(AHEAD);
    try_stat(AHEAD, &(struct fs_entry){0});
    g_usleep(WHILE);
    overtook = kernel_dropped_data(ino);
}

TEST(an_invalidation_follows_the_push)
{
    start_a_walk();
    on_push = change_meanwhile;

    Descriptor *file = open_file(AHEAD, O_RDONLY);
    assert_count(pushes, 1);
    assert_that(!overtook);
    assert_soon(kernel_dropped_data(stat_of(AHEAD).st_ino));
    assert_bytes(read_at(file, 0, 5 * KIB), text("new"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEFAULT(the_first_open_pushes),
        DEFAULT(an_open_beside_an_earlier_reader_does_not_push),
        BOTH_MODES(an_open_beside_a_writer_does_not_push),
        DEFAULT(an_open_that_bypasses_the_pages_does_not_push),
        DEFAULT(a_second_open_waits_for_the_push),
        DEFAULT(an_invalidation_follows_the_push),
    };

    return RUN_TESTS(tests);
}
