/* cifscachectl check. */
#include "commands.h"

#define NAME_COLUMNS 18
#define RESULT_COLUMNS 9

static enum style style_of(const char *result)
{
    if (g_str_equal(result, "works"))
        return GREEN;
    if (g_str_equal(result, "limited"))
        return YELLOW;
    return g_str_equal(result, "unsafe") ? RED : DIM;
}

static void print_table(const json_t *report)
{
    const json_t *checks = member_at(report, "checks");
    g_autoptr(GString) options = g_string_new(NULL);

    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);
        const char *result = text_at(check, "result");
        const char *option = text_at(check, "option");

        printf("%-*s%s%s%s\n", NAME_COLUMNS,
               g_strdelimit((char *)format("%s", text_at(check, "name")), "_", ' '),
               styled(style_of(result), format("%-*s", RESULT_COLUMNS, result)),
               text_at(check, "detail"), *option ? format("; %s", styled(BOLD, option)) : "");
        if (*option)
            g_string_append_printf(options, "%s%s", options->len ? "; " : "", option);
    }
    putchar('\n');
    puts(flag_at(report, "safe")
             ? styled(GREEN, "Nothing is unsafe.")
             : styled(RED, "Something is unsafe: this server can lose or mix up data."));
    puts(options->len ? format("Options: %s", options->str) : "No option needs to change.");
}

bool run_check(struct invocation *invocation)
{
    struct target *target = invocation->targets.list->pdata[0];
    g_autoptr(json_t) report = target_report(target, "check", target_path(target));

    if (report && invocation->json)
        print_json(report, false);
    else if (report && !invocation->quiet)
        print_table(report);
    return flag_at(report, "safe");
}
