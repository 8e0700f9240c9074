#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cifscache/profile.h"

#define EVEN_SECOND (INT64_C(1600000000) * TICKS_PER_SECOND)

static void a_cautious_value_stays(void **state G_GNUC_UNUSED)
{
    struct profile profile = {0};

    assert_true(profile_learn(&profile, TRAIT_STABLE_IDS, true));
    assert_true(profile_learn(&profile, TRAIT_STABLE_IDS, false));
    assert_false(profile_learn(&profile, TRAIT_STABLE_IDS, true));
    assert_true(profile_lacks(&profile, TRAIT_STABLE_IDS));
    profile_learn(&profile, TRAIT_WATCH, false);
    profile_learn(&profile, TRAIT_WATCH, true);
    assert_true(profile_has(&profile, TRAIT_WATCH));
}

static void an_option_beats_answers_and_answers_beat_memory(void **state G_GNUC_UNUSED)
{
    struct profile profile = {0};

    profile_recall(&profile, TRAIT_CASE_SENSITIVE, true);
    profile_learn(&profile, TRAIT_CASE_SENSITIVE, false);
    assert_true(profile_lacks(&profile, TRAIT_CASE_SENSITIVE));
    profile_override(&profile, TRAIT_CASE_SENSITIVE, false);
    profile_learn(&profile, TRAIT_CASE_SENSITIVE, true);
    assert_true(profile_lacks(&profile, TRAIT_CASE_SENSITIVE));
}

static void one_round_time_proves_no_step(void **state G_GNUC_UNUSED)
{
    struct profile profile = {0};

    for (int i = 0; i < 10; i++)
        profile_note_time(&profile, EVEN_SECOND);
    assert_int_equal(profile_time_step(&profile), 0);
    for (int i = 1; i < 4; i++)
        profile_note_time(&profile, EVEN_SECOND + 2 * TICKS_PER_SECOND * i);
    assert_int_equal(profile_time_step(&profile), 2 * TICKS_PER_SECOND);
    profile_note_time(&profile, EVEN_SECOND + 1);
    assert_int_equal(profile_time_step(&profile), 1);
}

static bool matches(struct profile *profile, int64_t known, int64_t found)
{
    return profile_match_version(profile, &(struct attr){.mtime = known},
                                 &(struct attr){.mtime = found});
}

static void only_a_time_that_is_rounded_down_matches(void **state G_GNUC_UNUSED)
{
    struct profile profile = {0};
    int64_t odd = EVEN_SECOND + TICKS_PER_SECOND + 1234567;

    assert_false(matches(&profile, odd, odd - 1));
    assert_false(matches(&profile, odd, EVEN_SECOND + 2 * TICKS_PER_SECOND));
    assert_true(matches(&profile, odd, EVEN_SECOND));
    assert_int_equal(profile_time_step(&profile), 2 * TICKS_PER_SECOND);
    assert_false(matches(&profile, EVEN_SECOND, EVEN_SECOND - 2 * TICKS_PER_SECOND));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cautious_value_stays),
        cmocka_unit_test(an_option_beats_answers_and_answers_beat_memory),
        cmocka_unit_test(one_round_time_proves_no_step),
        cmocka_unit_test(only_a_time_that_is_rounded_down_matches),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
