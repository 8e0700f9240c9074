/* cifscachectl restart. */
#include <errno.h>

#include "commands.h"

bool run_restart(struct invocation *invocation)
{
    g_autoptr(json_t) reports = json_array();
    bool went_well = true;

    for (unsigned i = 0; i < invocation->targets.list->len; i++) {
        const struct target *target = invocation->targets.list->pdata[i];
        g_autoptr(json_t) status = NULL;
        g_autofree char *cause = NULL;
        int error = control_restart(target->mount, invocation->options, invocation->replaces,
                                    &status, &cause);

        if (error)
            went_well = complain("%s: %s", target->point,
                                 cause ? cause : error_text(error == -EACCES ? -ENOKEY : error));
        else if (invocation->json)
            json_array_append(reports, status);
        else if (!invocation->quiet)
            printf("%s: restarted; version %s, pid %.0f\n", text_at(status, "mount_point"),
                   text_at(status, "version"), number_at(status, "pid"));
    }
    if (invocation->json)
        print_json(reports, false);
    return went_well;
}
