/* No request that passes may hold a path that leaves the mount. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "../../src/control/request.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *line = g_strndup((const char *)data, size);
    struct request request;

    if (request_parse(line, &request) < 0)
        return 0;
    if (request.command >= COMMAND_LS && !request.paths[0])
        abort();
    for (char **path = request.paths; *path; path++) {
        g_autofree char *enclosed = g_strconcat("/", *path, "/", NULL);

        if (**path && (strstr(enclosed, "/../") || strstr(enclosed, "//")))
            abort();
    }
    g_strfreev(request.paths);
    return 0;
}
