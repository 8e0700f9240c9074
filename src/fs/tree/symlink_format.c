/* "XSym\n", the target's length in four digits, its MD5, the target, and spaces up to the size. */
#include <stdio.h>
#include <string.h>

#include "symlink_format.h"

#define HEADER_BYTES 43
#define LENGTH_AT 5
#define LENGTH_DIGITS 4

static void format_header(const char *target, size_t length, char header[HEADER_BYTES + 1])
{
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_MD5, target, (gssize)length);

    g_snprintf(header, HEADER_BYTES + 1, "XSym\n%04zu\n%s\n", length, digest);
}

char *symlink_parse(const uint8_t *bytes, size_t length)
{
    if (length != SYMLINK_FILE_BYTES)
        return NULL;

    g_autofree char *digits = g_strndup((const char *)bytes + LENGTH_AT, LENGTH_DIGITS);
    const char *target = (const char *)bytes + HEADER_BYTES;
    char header[HEADER_BYTES + 1];
    guint64 target_length;

    if (!g_ascii_string_to_unsigned(digits, 10, 1, SYMLINK_TARGET_MAX, &target_length, NULL) ||
        memchr(target, '\0', target_length))
        return NULL;
    format_header(target, target_length, header);
    return memcmp(header, bytes, HEADER_BYTES) == 0 ? g_strndup(target, target_length) : NULL;
}

void symlink_format(const char *target, uint8_t bytes[SYMLINK_FILE_BYTES])
{
    size_t length = strlen(target);
    char header[HEADER_BYTES + 1];

    format_header(target, length, header);
    memset(bytes, ' ', SYMLINK_FILE_BYTES);
    uint8_t *end = mempcpy(mempcpy(bytes, header, HEADER_BYTES), target, length);
    if (length < SYMLINK_TARGET_MAX)
        *end = '\n';
}
