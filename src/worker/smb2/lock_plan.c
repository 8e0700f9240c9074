#include "lock_plan.h"

static void add(GArray *list, uint64_t start, uint64_t end, enum lock_type type)
{
    struct lock_range range = {start, end, type};

    g_array_append_val(list, range);
}

static void add_upgrade(struct lock_plan *plan, struct lock_move *move, uint64_t start,
                        uint64_t end)
{
    add(plan->moves[0].locks, start, end, LOCK_TYPE_SHARED);
    add(move->unlocks, start, end, LOCK_TYPE_SHARED);
    add(move->locks, start, end, LOCK_TYPE_EXCLUSIVE);
    plan->lets_go = true;
    plan->pieces++;
}

static void plan_held(struct lock_plan *plan, struct lock_range held, const GArray *wanted)
{
    uint64_t end = held.end;

    if (lock_ranges_type_at(wanted, held.start, &end) == held.type && end == held.end) {
        plan->pieces++;
        return;
    }
    g_array_append_val(plan->moves[1].unlocks, held);
    for (uint64_t start = held.start; start < held.end; start = end) {
        end = held.end;

        enum lock_type type = lock_ranges_type_at(wanted, start, &end);
        if (type == LOCK_TYPE_SHARED) {
            add(plan->moves[0].locks, start, end, type);
            plan->pieces++;
        }
        if (type == LOCK_TYPE_EXCLUSIVE && end - start > 1)
            add_upgrade(plan, &plan->moves[1], start + 1, end);
        if (type == LOCK_TYPE_EXCLUSIVE)
            add_upgrade(plan, &plan->moves[end - start > 1 ? 2 : 1], start, start + 1);
    }
}

static void plan_wanted(struct lock_plan *plan, struct lock_range wanted, const GArray *held)
{
    for (uint64_t start = wanted.start, end; start < wanted.end; start = end) {
        end = wanted.end;
        if (lock_ranges_type_at(held, start, &end) != LOCK_TYPE_NONE)
            continue;
        add(plan->moves[0].locks, start, end, wanted.type);
        plan->adds = true;
        plan->pieces++;
    }
}

static int compare_starts(const void *a, const void *b)
{
    uint64_t first = ((const struct lock_range *)a)->start;
    uint64_t second = ((const struct lock_range *)b)->start;

    return (first > second) - (first < second);
}

void lock_plan_make(struct lock_plan *plan, GArray *held, const GArray *wanted)
{
    lock_plan_clear(plan);
    for (unsigned i = 0; i < LOCK_MOVES; i++)
        plan->moves[i] = (struct lock_move){lock_ranges_new(), lock_ranges_new()};
    g_array_sort(held, compare_starts);
    for (unsigned i = 0; i < wanted->len; i++)
        plan_wanted(plan, *lock_range_at(wanted, i), held);
    for (unsigned i = 0; i < held->len; i++)
        plan_held(plan, *lock_range_at(held, i), wanted);
}

void lock_plan_clear(struct lock_plan *plan)
{
    for (unsigned i = 0; i < LOCK_MOVES; i++) {
        g_clear_pointer(&plan->moves[i].unlocks, g_array_unref);
        g_clear_pointer(&plan->moves[i].locks, g_array_unref);
    }
    *plan = (struct lock_plan){0};
}

void lock_list_remove(GArray *held, const GArray *unlocked, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        const struct lock_range *gone = lock_range_at(unlocked, i);

        for (unsigned j = 0; j < held->len; j++) {
            const struct lock_range *range = lock_range_at(held, j);

            if (range->start == gone->start && range->end == gone->end &&
                range->type == gone->type) {
                g_array_remove_index_fast(held, j);
                break;
            }
        }
    }
}
