/* Any file is read safely, and any target comes back from the file that is made for it. */
#include <stdlib.h>
#include <string.h>

#include "../../src/fs/tree/symlink_format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void parse(const uint8_t *bytes, size_t length)
{
    g_autofree char *target = symlink_parse(bytes, length);

    if (target && (!*target || strlen(target) > SYMLINK_TARGET_MAX))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *target = g_strndup((const char *)data, MIN(size, SYMLINK_TARGET_MAX));
    uint8_t file[SYMLINK_FILE_BYTES];

    parse(data, size);
    if (!size || !*target)
        return 0;
    symlink_format(target, file);

    g_autofree char *again = symlink_parse(file, sizeof(file));
    if (g_strcmp0(target, again) != 0)
        abort();

    /* Few inputs have the one size that is looked at, so each is also laid over a good file. */
    memcpy(file, data, MIN(size, sizeof(file)));
    parse(file, sizeof(file));
    return 0;
}
