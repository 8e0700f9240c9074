/* Lock ranges and lock plans, against models that keep one entry for each byte. */
#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "smb2/lock_plan.h"

#define BYTES 24
#define ROUNDS 20000
#define SEED 1

static struct lock_range random_range(GRand *chance)
{
    int start = g_rand_int_range(chance, 0, BYTES);

    return (struct lock_range){start, g_rand_int_range(chance, start + 1, BYTES + 1),
                               g_rand_int_range(chance, 0, LOCK_TYPE_EXCLUSIVE + 1)};
}

/* The ranges may overlap, as stacked locks do. */
static enum lock_type strongest_at(const GArray *ranges, uint64_t offset)
{
    enum lock_type type = LOCK_TYPE_NONE;

    for (unsigned i = 0; i < ranges->len; i++) {
        const struct lock_range *range = lock_range_at(ranges, i);

        if (range->start <= offset && offset < range->end)
            type = MAX(type, range->type);
    }
    return type;
}

static void ranges_split_and_merge(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) chance = g_rand_new_with_seed(SEED);
    g_autoptr(GArray) ranges = lock_ranges_new();
    enum lock_type bytes[BYTES] = {0};

    for (unsigned round = 0; round < ROUNDS; round++) {
        struct lock_range range = random_range(chance);
        unsigned runs = 0;

        lock_ranges_set(ranges, range);
        for (unsigned i = 0; i < BYTES; i++) {
            if (range.start <= i && i < range.end)
                bytes[i] = range.type;
            runs += bytes[i] && (!i || bytes[i] != bytes[i - 1]);
            assert_int_equal(strongest_at(ranges, i), bytes[i]);
        }
        assert_int_equal(ranges->len, runs);
    }
}

/* A server grants an exclusive lock only where its asker has none at all. */
static void carry_out(const struct lock_move *move, GArray *held)
{
    unsigned before = held->len;

    lock_list_remove(held, move->unlocks, move->unlocks->len);
    assert_int_equal(held->len, before - move->unlocks->len);
    for (unsigned i = 0; i < move->locks->len; i++) {
        const struct lock_range *lock = lock_range_at(move->locks, i);

        for (uint64_t at = lock->start; lock->type == LOCK_TYPE_EXCLUSIVE && at < lock->end; at++)
            assert_int_equal(strongest_at(held, at), LOCK_TYPE_NONE);
        g_array_append_vals(held, lock, 1);
    }
}

static void a_plan_keeps_the_rules_of_smb_and_arrives(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) chance = g_rand_new_with_seed(SEED);
    g_autoptr(GArray) wanted = lock_ranges_new();
    g_autoptr(GArray) held = lock_ranges_new();
    struct lock_plan plan = {0};

    for (unsigned round = 0; round < ROUNDS; round++) {
        lock_ranges_set(wanted, random_range(chance));
        lock_plan_make(&plan, held, wanted);
        for (unsigned i = 0; i < LOCK_MOVES; i++)
            carry_out(&plan.moves[i], held);
        for (unsigned i = 0; i < BYTES; i++)
            assert_int_equal(strongest_at(held, i), strongest_at(wanted, i));
        assert_int_equal(held->len, plan.pieces);
    }
    lock_plan_clear(&plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_split_and_merge),
        cmocka_unit_test(a_plan_keeps_the_rules_of_smb_and_arrives),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
