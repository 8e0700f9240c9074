#include <stdlib.h>
#include <string.h>

#include "cifscache/options.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    g_autofree char *lower = g_ascii_strdown(text, -1);
    g_autofree char *cause = NULL;
    struct options options = {.config = config_new()};

    log_set_level(LEVEL_ERROR);
    options_set_source(&options, "//server/share", &cause);
    /* credentials= would open whatever file the fuzzer thinks of. */
    if (!strstr(lower, "cred") && (options_parse(&options, text, &cause) < 0) != (cause != NULL))
        abort();
    config_is_nocache(options.config, "some/folder/file.iso");
    config_free(options.config);

    options_scrub(text);
    if (strlen(text) > strlen(lower))
        abort();
    return 0;
}
