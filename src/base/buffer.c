#include "cifscache/buffer.h"

#include <stdlib.h>
#include <string.h>

struct buffer *buffer_new(size_t length)
{
    struct buffer *buffer = malloc(sizeof(*buffer) + length);

    if (!buffer)
        return NULL;
    atomic_init(&buffer->references, 1);
    buffer->length = length;
    return buffer;
}

struct buffer *buffer_copy(const void *bytes, size_t length)
{
    struct buffer *buffer = buffer_new(length);

    if (buffer && length)
        memcpy(buffer->bytes, bytes, length);
    return buffer;
}

struct buffer *buffer_ref(struct buffer *buffer)
{
    atomic_fetch_add(&buffer->references, 1);
    return buffer;
}

void buffer_unref(struct buffer *buffer)
{
    if (buffer && atomic_fetch_sub(&buffer->references, 1) == 1)
        free(buffer);
}
