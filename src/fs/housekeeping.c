/* The thread that runs timers and gives memory back. */
#include <malloc.h>

#include "private.h"

#define TRIM_INTERVAL (250 * MILLISECOND)
#define RELEASE_INTERVAL (3 * SECOND)

static void *keep_house(void *argument)
{
    struct fs *fs = argument;
    usec_t trimmed_at = 0;
    usec_t released_at = 0;
    OWN_CALL(call);

    pthread_setname_np(pthread_self(), "housekeeper");
    LOCKED(fs);
    do {
        usec_t now = clock_now();

        if (now - released_at > RELEASE_INTERVAL && read_is_idle(fs) && uploads_are_idle(fs)) {
            released_at = now;
            fs_unlock(fs);
            malloc_trim(0);
            fs_lock(fs);
        }
        read_buffers_retire(fs);
        kernel_add_sender_if_blocked(fs);
        if (now - trimmed_at > TRIM_INTERVAL) {
            trimmed_at = now;
            tree_resave(fs);
            tree_save_profile(fs);
            tree_trim(fs);
        }
        core_run_timers(fs);
    } while (!core_await_tick(fs, &call, !read_is_idle(fs) || kernel_has_invalidations(fs)));
    return NULL;
}

int housekeeping_start(struct fs *fs)
{
    return -pthread_create(&fs->top->housekeeper, NULL, keep_house, fs);
}

void housekeeping_stop(struct fs *fs)
{
    if (fs->top->housekeeper)
        pthread_join(fs->top->housekeeper, NULL);
}
