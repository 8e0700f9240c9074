/* Buffers that are fetched for the cache's sake, and that no program may ever read. */
#include "private.h"

GPtrArray *read_hold_range(struct node *node, uint64_t start, uint64_t end)
{
    GPtrArray *held = g_ptr_array_new();

    for (GList *link = first_buffer(node); link; link = link->next) {
        struct read_buffer *buffer = link->data;

        if (buffer->offset >= end || buffer->offset + buffer->length <= start || buffer->from_disk)
            continue;
        buffer->users++;
        g_ptr_array_add(held, buffer);
    }
    return held;
}

uint64_t read_buffer_length(const struct read_buffer *buffer)
{
    return buffer->length;
}

bool read_buffer_is_in_flight(const struct read_buffer *buffer)
{
    return buffer->request;
}

int read_buffer_persist(struct read_buffer *buffer, ticket_t *ticket)
{
    INVARIANT(!buffer->request && buffer->users);
    if (buffer->error)
        return buffer->error;
    if (buffer->backlog_link.data)
        backlog_offer(buffer->fs);
    else if (!buffer->ticket && buffer->attached && !node_is_ours(buffer->node))
        backlog_store(buffer->fs, buffer);
    if (buffer->backlog_link.data)
        return -ENOBUFS;
    if (!buffer->ticket && !node_is_ours(buffer->node))
        return -EAGAIN;
    *ticket = buffer->ticket;
    return 0;
}

void read_buffer_unhold(struct read_buffer *buffer)
{
    if (buffer->request && buffer->users == 1)
        read_buffer_detach(buffer);
    read_buffer_release(buffer, buffer->data && buffer->ticket ? buffer->length : 0);
}
