/* cifscachectl events. */
#include <errno.h>

#include "commands.h"

static void print_event(void *context, const json_t *event)
{
    const struct invocation *invocation = context;
    const char *error = text_at(event, "error");
    const char *path = text_at(event, "path");

    if (invocation->json)
        print_json(event, true);
    else
        printf("%s %s%s%s%s%s\n", date_text(number_at(event, "time")), text_at(event, "event"),
               *path ? " " : "", path, *error ? ": " : "", error);
    fflush(stdout);
    scratch_clear();
}

bool run_events(struct invocation *invocation)
{
    struct target *target = invocation->targets.list->pdata[0];
    g_autoptr(json_t) request = json_pack("{ss s[s]}", "command", "events", "paths", "");

    int error;

    /* After a crash there may be a new daemon. */
    do {
        target_send(target, request);
        error = target_await(target, &(struct control_listener){.context = invocation, print_event},
                             NULL);
    } while (error == -ECONNRESET);
    return error == -ESHUTDOWN || complain("%s: %s", target->point, error_text(error));
}
