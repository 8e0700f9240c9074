/*
 * A lock lasts as long as its connection, so a daemon passes the workers that hold some on to its
 * successor. There they serve those locks alone, and end with their last handle.
 */
#include <unistd.h>

#include "cifscache/seqpacket.h"
#include "pool.h"

enum {
    FD_STATE,
    FD_SOCKET,
    FD_MEMORY,
    FD_ZYGOTE
};

/* A handle's number, file and path; whether it can write, has locks, is leased, and has to yield.
 */
#define HANDLE_FORMAT "(ut^aybbbb)"
#define HANDLE_TYPE "(utaybbbb)"
/* The pool's link, target and depth; the worker's slot and last request; its handles. */
#define STATE_TYPE "(ayayayayuuua" HANDLE_TYPE ")"
#define STATE_FORMAT "(^ay^ay^ay^ayuuua" HANDLE_TYPE ")"

static bool holds_locks(const struct worker *worker)
{
    FOR_EACH_IN(handle, handle, worker->handles) {
        if (handle->tenure)
            return true;
    }
    return false;
}

bool bequest_drain(struct remote *remote, usec_t now)
{
    bool is_quiescent = true;

    FOR_EACH_POOL(pool, remote) {
        FOR_EACH_WORKER(worker, pool) {
            if (!holds_locks(worker))
                worker_kill(worker, LOSS_RETIRED, now);
            is_quiescent &= worker->state == WORKER_READY && !worker->jobs.length;
        }
    }
    return is_quiescent;
}

static struct bequest describe(const struct worker *worker)
{
    const struct pool *pool = worker->pool;
    const struct target *target = pool_target(pool);
    GVariantBuilder handles;

    g_variant_builder_init(&handles, G_VARIANT_TYPE("a" HANDLE_TYPE));
    FOR_EACH_IN(handle, handle, worker->handles)
        g_variant_builder_add(&handles, HANDLE_FORMAT, handle->number,
                              handle->tenure ? handle->ino : 0, handle->path, handle->writable,
                              handle->tenure != 0, handle->leased, handle->yield_by != 0);
    return (struct bequest){{
        [FD_STATE] = variant_to_descriptor(g_variant_new(
            STATE_FORMAT, pool->route.link, target->server, target->share, target->folder,
            pool->route.depth, worker->inherited_id ? worker->ipc.slot : worker->slot,
            worker->request_id, &handles)),
        [FD_SOCKET] = worker->ipc.socket,
        [FD_MEMORY] = worker->ipc.memory,
        [FD_ZYGOTE] = worker->inherited_id ? worker->ipc.zygote : pool->remote->spawner.socket,
    }};
}

GArray *remote_bequeath(struct remote *remote)
{
    GArray *bequests = g_array_new(false, false, sizeof(struct bequest));

    MAY_BLOCK();
    thread_leave(remote);
    remote_lock(remote);
    FOR_EACH_POOL(pool, remote) {
        FOR_EACH_WORKER(worker, pool) {
            struct bequest bequest = describe(worker);

            g_array_append_val(bequests, bequest);
        }
    }
    remote_unlock(remote);
    return bequests;
}

/* One without locks is only there to be closed. */
static void inherit_handle(struct worker *worker, GVariant *state, usec_t now)
{
    struct handle *handle = g_new(struct handle, 1);
    gboolean writable;
    gboolean has_locks;
    gboolean leased;
    gboolean yields;
    uint64_t ino;

    *handle = (struct handle){.worker = worker, .open = true, .used_at = now, .node.data = handle};
    g_variant_get(state, HANDLE_FORMAT, &handle->number, &ino, &handle->path, &writable, &has_locks,
                  &leased, &yields);
    handle->writable = writable;
    handle->superseded = !has_locks || !lock_handle_enter(handle, ino, now);
    worker->handle_is_taken[handle->number] = true;
    g_queue_push_tail_link(&worker->handles, &handle->node);
    if (handle->superseded)
        return;
    worker->lock_handles++;
    handle->tenure = ++worker->pool->remote->leases.tenures;
    handle->leased = leased;
    handle->yield_by = yields ? now : 0;
}

static void inherit_worker(struct worker *worker, GVariantIter *handles, usec_t now)
{
    connection_number(worker);
    worker->state = WORKER_READY;
    worker->backend = worker->pool->backend = BACKEND_SMB2;
    worker->capacity = SMB2_CAPACITY;
    worker->request_id = worker->answered_id = worker->inherited_id;
    worker->heard_at = worker->worked_at = now;
    for (GVariant *handle; (handle = g_variant_iter_next_value(handles)); g_variant_unref(handle))
        inherit_handle(worker, handle, now);
}

void remote_inherit(struct remote *remote, struct bequest bequest)
{
    g_autoptr(GVariant) state = variant_from_descriptor(bequest.fds[FD_STATE], STATE_TYPE);
    struct ipc ipc = {.socket = bequest.fds[FD_SOCKET],
                      .memory = bequest.fds[FD_MEMORY],
                      .zygote = bequest.fds[FD_ZYGOTE]};
    g_autofree char *link = NULL;
    g_autofree char *server = NULL;
    g_autofree char *share = NULL;
    g_autofree char *folder = NULL;
    g_autoptr(GVariantIter) handles = NULL;
    uint32_t depth;
    uint32_t last_request;

    close(bequest.fds[FD_STATE]);
    g_variant_get(state, STATE_FORMAT, &link, &server, &share, &folder, &depth, &ipc.slot,
                  &last_request, &handles);
    remote_lock(remote);

    struct pool *pool =
        last_request && !ipc_map(&ipc)
            ? routes_inherit(remote, link, &(struct target){server, share, folder}, depth)
            : NULL;
    struct worker *worker =
        pool && pool->health.state == REMOTE_ONLINE ? worker_new(pool, clock_now()) : NULL;
    if (worker) {
        worker->ipc = ipc;
        worker->inherited_id = last_request;
        inherit_worker(worker, handles, clock_now());
        pool_advance(remote, NULL);
    } else {
        ipc_close(&ipc);
    }
    remote_unlock(remote);
}
