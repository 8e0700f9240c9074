#include <string.h>

#include "ipc/arena.h"
#include "testing.h"

#define PAGE 4096
#define LARGEST_PARTS (WIRE_DATA_BYTES / REMOTE_IO_MAX)

static void the_lowest_gap_that_fits_is_taken(void **state G_GNUC_UNUSED)
{
    struct arena arena = {0};
    struct arena_part parts[4];

    for (unsigned i = 0; i < 3; i++) {
        arena_take(&arena, &parts[i], 1);
        assert_int_equal(parts[i].offset, i * PAGE);
    }
    arena_give_back(&arena, &parts[1]);
    arena_take(&arena, &parts[3], PAGE + 1);
    assert_int_equal(parts[3].offset, 3 * PAGE);
    arena_take(&arena, &parts[1], PAGE);
    assert_int_equal(parts[1].offset, PAGE);
    assert_int_equal(arena.used, 5 * PAGE);
}

static void a_full_arena_has_room_only_for_nothing(void **state G_GNUC_UNUSED)
{
    struct arena arena = {0};
    struct arena_part parts[LARGEST_PARTS];
    struct arena_part empty;

    for (unsigned i = 0; i < LARGEST_PARTS; i++) {
        assert_true(arena_has_room(&arena, REMOTE_IO_MAX));
        arena_take(&arena, &parts[i], REMOTE_IO_MAX);
    }
    assert_false(arena_has_room(&arena, 1));
    assert_true(arena_has_room(&arena, 0));
    arena_take(&arena, &empty, 0);
    arena_give_back(&arena, &empty);
    assert_int_equal(arena.used, WIRE_DATA_BYTES);

    arena_give_back(&arena, &parts[5]);
    arena_give_back(&arena, &parts[5]);
    assert_int_equal(arena.used, WIRE_DATA_BYTES - REMOTE_IO_MAX);
    assert_true(arena_has_room(&arena, REMOTE_IO_MAX));
}

/* The model has a byte for each page. Returns the first page of the lowest gap that fits. */
static size_t first_fit(const uint8_t *taken, size_t pages)
{
    size_t start = 0;

    for (size_t page = 0; page < WIRE_DATA_BYTES / PAGE && page - start < pages; page++) {
        if (taken[page])
            start = page + 1;
    }
    return start;
}

static void random_parts_lie_where_a_model_puts_them(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    uint8_t taken[WIRE_DATA_BYTES / PAGE] = {0};
    struct arena_part parts[200] = {0};
    struct arena arena = {0};
    unsigned refusals = 0;

    for (int step = 0; step < 10000; step++) {
        struct arena_part *part = &parts[g_rand_int_range(random, 0, G_N_ELEMENTS(parts))];
        uint32_t length = g_rand_int_range(random, 1, REMOTE_IO_MAX + 1);
        size_t pages = (length + PAGE - 1) / PAGE;

        if (part->length) {
            memset(taken + part->offset / PAGE, false, part->length / PAGE);
            arena_give_back(&arena, part);
            continue;
        }

        size_t first = first_fit(taken, pages);
        bool fits = first * PAGE <= WIRE_DATA_BYTES - REMOTE_IO_MAX;
        assert_int_equal(arena_has_room(&arena, length), fits);
        refusals += !fits;
        if (fits) {
            arena_take(&arena, part, length);
            assert_int_equal(part->offset, first * PAGE);
            memset(taken + first, true, pages);
        }
    }
    assert_true(refusals > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_lowest_gap_that_fits_is_taken),
        cmocka_unit_test(a_full_arena_has_room_only_for_nothing),
        cmocka_unit_test(random_parts_lie_where_a_model_puts_them),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
