/* cifscachectl snapshots. */
#include "commands.h"

bool run_snapshots(struct invocation *invocation)
{
    struct target *target = invocation->targets.list->pdata[0];
    g_autoptr(json_t) snapshots = target_report(target, "snapshots", target_path(target));

    if (!snapshots)
        return false;
    if (invocation->json) {
        print_json(snapshots, false);
        return true;
    }
    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        const json_t *snapshot = json_array_get(snapshots, i);

        printf("%s  %s\n", text_at(snapshot, "snapshot"),
               styled(DIM, date_text(number_at(snapshot, "time"))));
        scratch_clear();
    }
    if (!json_array_size(snapshots) && !invocation->quiet)
        fputs("The server has no snapshots of it.\n", stderr);
    return true;
}
