/*
 * Connection numbers, and which of them have broken.
 *
 * A number is serial * slots + slot, so it names its slot, and the numbers of one slot rise. Only
 * the last break of each slot is kept, and the slot's earlier connections count as broken with it.
 * That errs on the safe side for one that was retired in good order.
 */
#include "pool.h"

static uint64_t number_for(const struct remote *remote, unsigned slot)
{
    return remote->connections_numbered * remote->config->connections + slot;
}

static unsigned slot_of(const struct remote *remote, uint64_t connection)
{
    return connection % remote->config->connections;
}

void connection_number(struct remote *remote, struct worker *worker)
{
    remote->connections_numbered++;
    worker->connection = number_for(remote, worker - remote->workers);
}

void connection_break(struct remote *remote, const struct worker *worker)
{
    remote->last_broken[worker - remote->workers] = worker->connection;
    remote->epoch++;
}

void connections_break_all(struct remote *remote)
{
    for (unsigned slot = 0; slot < remote->config->connections; slot++)
        remote->last_broken[slot] = number_for(remote, slot);
    remote->epoch++;
}

bool connection_is_broken(const struct remote *remote, uint64_t connection)
{
    return connection && connection <= remote->last_broken[slot_of(remote, connection)];
}

bool connection_survived(const struct remote *remote, uint64_t connection)
{
    const struct worker *worker = &remote->workers[slot_of(remote, connection)];

    return (worker->state == WORKER_IDLE || worker->state == WORKER_BUSY) &&
           worker->connection == connection && worker->answered_epoch == remote->epoch;
}
