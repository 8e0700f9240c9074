/* The input is tried as a head, as a header, and behind the header as the paths of a change. */
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "../../src/journal/format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A fuzzer would never find the checksum, and so never get past it. */
static void copy_with_checksum(uint8_t *to, const uint8_t *from, size_t length)
{
    uint64_t sum = GUINT64_TO_LE(XXH3_64bits(from, length - sizeof(sum)));
    memcpy(mempcpy(to, from, length - sizeof(sum)), &sum, sizeof(sum));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < HEADER_BYTES)
        return 0;
    uint8_t bytes[HEADER_BYTES];
    copy_with_checksum(bytes, data, HEAD_BYTES);
    head_decode(bytes, &(struct journal_head){0});

    struct record_header header;
    copy_with_checksum(bytes, data, HEADER_BYTES);
    if (header_decode(bytes, 0, &header)) {
        uint64_t length = header.length;
        header_encode(&header, 1, bytes);
        if (header_decode(bytes, 0, &header) || !header_decode(bytes, 1, &header) ||
            header.length != length || record_size(&header) < length + HEADER_BYTES)
            abort();
    }

    size_t length = size - HEADER_BYTES;
    g_autofree char *payload = g_memdup2(data + HEADER_BYTES, length);
    struct change_record record = {.kind = header.kind};
    if (paths_decode(payload, length, &record)) {
        g_autoptr(GString) again = paths_encode(&record);
        /* Empty strings at the end need not be written. */
        while (again->len < length)
            g_string_append_c(again, '\0');
        if (again->len != length || memcmp(again->str, payload, length) != 0)
            abort();
    }
    return 0;
}
