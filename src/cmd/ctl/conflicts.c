/* cifscachectl conflicts. */
#include "commands.h"

static const char *side_text(const json_t *conflict, const char *key)
{
    const json_t *side = member_at(conflict, key);

    if (!json_is_object(side))
        return "none";
    return format("%9s  %s", size_text(number_at(side, "size")),
                  date_text(number_at(side, "mtime")));
}

static void print_conflict(const struct target *target, const json_t *conflict)
{
    const char *copy = raw_text_at(conflict, "copy");

    puts(styled(BOLD, shown(target_local_path(target, raw_text_at(conflict, "path")))));
    puts(status_row("theirs", side_text(conflict, "theirs")));
    puts(status_row("ours", *copy ? format("%s  %s", side_text(conflict, "ours"),
                                           shown(scratch(g_path_get_basename(copy))))
                                  : format("our %s was not done", text_at(conflict, "operation"))));
}

bool run_conflicts(struct invocation *invocation)
{
    const GPtrArray *targets = invocation->targets.list;
    g_autoptr(json_t) all = json_array();
    bool went_well = true;

    for (unsigned i = 0; i < targets->len; i++) {
        struct target *target = targets->pdata[i];
        g_autoptr(json_t) conflicts = target_report(target, "conflicts", target_path(target));

        went_well &= conflicts != NULL;
        for (size_t n = 0; n < json_array_size(conflicts); n++) {
            json_t *conflict = json_array_get(conflicts, n);

            json_object_set_new(conflict, "mount_point",
                                json_string(scratch(g_utf8_make_valid(target->point, -1))));
            json_array_append(all, conflict);
            if (!invocation->json)
                print_conflict(target, conflict);
            scratch_clear();
        }
    }
    if (invocation->json)
        print_json(all, false);
    else if (json_array_size(all))
        puts(styled(DIM, "End each with: cifscachectl resolve --ours|--theirs|--both PATH"));
    else if (went_well)
        puts("No conflicts.");
    return went_well;
}
