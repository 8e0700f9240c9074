/* The warning that file locks hold on this machine only. */
#include <string.h>
#include <sys/sysmacros.h>

#include "private.h"

#define LOOK_INTERVAL SECOND

void kernel_look_for_locks(struct fs *fs)
{
    const struct config *config = fs->config;

    if (config->nobrl || config->read_only || !fs->kernel_state->device ||
        clock_now() < fs->kernel_state->next_lock_look)
        return;
    fs->kernel_state->next_lock_look = clock_now() + LOOK_INTERVAL;

    g_autofree char *device = g_strdup_printf(" %02x:%02x:", major(fs->kernel_state->device),
                                              minor(fs->kernel_state->device));
    g_autofree char *locks = NULL;
    fs_unlock(fs);
    g_file_get_contents("/proc/locks", &locks, NULL, NULL);
    fs_lock(fs);
    if (!locks || !strstr(locks, device) || fs->kernel_state->next_lock_look == NEVER)
        return;
    fs->kernel_state->next_lock_look = NEVER;
    log_warning("a program has locked a file on %s; locks hold on this machine only, and the "
                "option nobrl silences this warning",
                config->source);
}
