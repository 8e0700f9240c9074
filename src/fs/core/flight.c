#include "flight.h"

static void on_answer(struct remote_request *request)
{
    struct flight *flight = request->owner;

    LOCKED(flight->fs);
    core_note_answer(flight->fs, request);
    g_queue_push_tail(&flight->answered, request);
    wake(flight->fs, flight);
    if (flight->is_abandoned)
        flight_abandon(flight);
}

struct flight *flight_new(struct fs *fs)
{
    return g_memdup2(&(struct flight){.fs = fs}, sizeof(struct flight));
}

int flight_await(struct flight *flight, struct fs_call *call)
{
    int error = 0;

    while (!error && flight->answered.length < flight->requests)
        error = sleep_on(flight->fs, call, flight);
    return error;
}

void flight_abandon(struct flight *flight)
{
    flight->is_abandoned = true;
    if (flight->answered.length < flight->requests)
        return;
    g_queue_clear_full(&flight->answered, (GDestroyNotify)remote_request_free);
    g_free(flight);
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
    core_submit(flight->fs, request);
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
