#include "cifscache/buffer.h"

#include <stdlib.h>
#include <string.h>

struct buffer *buffer_new(size_t length)
{
    struct buffer *buffer = malloc(sizeof(*buffer) + length);

    if (!buffer)
        return NULL;
    *buffer = (struct buffer){.references = 1, .length = length, .bytes = (uint8_t *)(buffer + 1)};
    return buffer;
}

struct buffer *buffer_slice(struct buffer *whole, size_t offset, size_t length)
{
    struct buffer *slice = buffer_new(0);

    if (slice)
        *slice = (struct buffer){1, length, whole->bytes + offset, buffer_ref(whole)};
    return slice;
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
    if (!buffer || atomic_fetch_sub(&buffer->references, 1) > 1)
        return;
    buffer_unref(buffer->whole);
    free(buffer);
}
