/* The name that goes into the mount table must itself name the same share. */
#include <stdlib.h>

#include "cifscache/options.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    g_autofree char *cause = NULL;
    struct config *first = config_new();
    struct config *again = config_new();

    if (options_set_source(&(struct options){.config = first}, text, &cause) == 0 &&
        (options_set_source(&(struct options){.config = again}, first->source, &cause) != 0 ||
         !g_str_equal(first->server, again->server) || !g_str_equal(first->share, again->share) ||
         !g_str_equal(first->folder, again->folder) || first->port != again->port))
        abort();
    config_free(first);
    config_free(again);
    return 0;
}
