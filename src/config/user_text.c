#include "cifscache/user_text.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define WORD_MAX 64

int fail_with(int error, char **cause, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return error;
}

int text_read(int fd, size_t limit, char **text, size_t *length)
{
    /* One allocation, so that no secret is left in an outgrown one. Untouched pages are free. */
    char *bytes = g_try_malloc(limit + 1);
    size_t filled = 0;
    ssize_t count = 1;

    if (!bytes)
        return -ENOMEM;
    while (count > 0 && filled <= limit) {
        count = TEMP_FAILURE_RETRY(read(fd, bytes + filled, limit + 1 - filled));
        filled += MAX(count, 0);
    }
    if (count) {
        int error = count < 0 ? -errno : -EFBIG;

        explicit_bzero(bytes, filled);
        g_free(bytes);
        return error;
    }
    bytes[filled] = '\0';
    *text = bytes;
    *length = filled;
    return 0;
}

GPtrArray *text_lines(char *text, size_t length, char **cause)
{
    if (memchr(text, '\0', length)) {
        *cause = g_strdup("it is UTF-16, or not text; save it as UTF-8");
        return NULL;
    }
    if (g_str_has_prefix(text, "\xef\xbb\xbf"))
        text += 3;

    GPtrArray *lines = g_ptr_array_new();
    while (*text) {
        char *end = text + strcspn(text, "\r\n");
        char *next = end + strspn(end, "\r");

        next = *next == '\n' ? next + 1 : end + (*end != '\0');
        *end = '\0';
        g_ptr_array_add(lines, text);
        if (!g_utf8_validate(text, -1, NULL)) {
            *cause = g_strdup_printf("line %u is not UTF-8; save it as UTF-8", lines->len);
            g_ptr_array_unref(lines);
            return NULL;
        }
        text = next;
    }
    return lines;
}

size_t text_distance(const char *typed, const char *known)
{
    size_t rows = strnlen(typed, WORD_MAX);
    size_t columns = strnlen(known, WORD_MAX);
    unsigned char cost[WORD_MAX + 1][WORD_MAX + 1] = {0};

    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + (typed[i - 1] != known[j - 1]));
            if (i > 1 && j > 1 && typed[i - 1] == known[j - 2] && typed[i - 2] == known[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}
