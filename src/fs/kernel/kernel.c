/* The time during which there is a kernel to talk to. */
#include "private.h"

void kernel_start(struct fs *fs)
{
    fs->kernel_state = g_new0(struct kernel_state, 1);
    fs->kernel_state->by_node = g_hash_table_new(NULL, NULL);
    fs->kernel_state->threads = tasks_new("invalidate", SENDERS_MAX);
}

void kernel_attach(struct fs *fs, const struct fs_kernel *kernel)
{
    core_set_kernel(fs, kernel);
    fs->kernel_state->attached = true;
}

bool kernel_is_attached(const struct fs *fs)
{
    return fs->kernel_state->attached;
}

void fs_set_device(struct fs *fs, dev_t device)
{
    LOCKED(fs);
    fs->kernel_state->device = device;
}

dev_t kernel_device(const struct fs *fs)
{
    return fs->kernel_state->device;
}

void kernel_detach(struct fs *fs)
{
    struct kernel_state *state = fs->kernel_state;
    OWN_CALL(call);

    state->attached = false;
    invalidations_hurry(fs);
    while ((state->senders || state->direct) && !sleep_on(fs, &call, state))
        continue;
}

void kernel_free(struct fs *fs)
{
    tasks_free(fs->kernel_state->threads);
    g_hash_table_unref(fs->kernel_state->by_node);
    g_free(fs->kernel_state);
}
