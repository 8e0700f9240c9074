/* File data shared between threads. Whoever fills a buffer does so before sharing it. */
#pragma once

#include <glib.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

typedef struct buffer {
    atomic_uint references;
    size_t length;
    uint8_t *bytes;
    struct buffer *whole; /* whose bytes these are, or NULL */
} Buffer;

/* Uninitialised bytes, or NULL when memory is short. */
struct buffer *buffer_new(size_t length);
struct buffer *buffer_copy(const void *bytes, size_t length);
/* A part of `whole`, all of which stays in memory meanwhile. */
struct buffer *buffer_slice(struct buffer *whole, size_t offset, size_t length);
struct buffer *buffer_ref(struct buffer *buffer);
void buffer_unref(struct buffer *buffer);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Buffer, buffer_unref)
