#include "flight.h"

static void on_answer(struct remote_request *request)
{
    struct flight *flight = request->owner;

    LOCKED(flight->fs);
    core_note_answer(flight->fs, request);
    g_queue_push_tail(&flight->answered, request);
    wake(flight->fs, flight);
}

int flight_submit(struct flight *flight, struct remote_request *request)
{
    if (flight->fs->ending) {
        remote_request_free(request);
        return -ESHUTDOWN;
    }
    request->done = on_answer;
    request->owner = flight;
    flight->requests++;
    remote_submit(flight->fs->remote, request);
    return 0;
}

struct remote_request *flight_take(struct flight *flight)
{
    struct fs *fs = flight->fs;
    OWN_CALL(call);

    while (!flight->answered.length) {
        if (sleep_on(fs, &call, flight)) {
            fs_unlock(fs);
            g_usleep(MILLISECOND);
            fs_lock(fs);
        }
    }
    flight->requests--;
    return g_queue_pop_head(&flight->answered);
}
