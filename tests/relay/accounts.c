/* The layout is that of [MS-NLMP] 2.2.1.3. A search for its signature saves parsing SPNEGO. */
#include "accounts.h"

#include <string.h>

#include "files.h"

#define AT_DOMAIN 28
#define AT_USER 36
#define FIELDS_END 44

static char *escaped_field(const uint8_t *token, size_t size, size_t at)
{
    g_autofree char *text = text_at(token, size, field(token, at + 4), get_field(token, at, 2));

    return g_uri_escape_string(text, NULL, false);
}

void accounts_record(GString *list, const uint8_t *message, size_t size)
{
    static const uint8_t signature[] = {'N', 'T', 'L', 'M', 'S', 'S', 'P', 0, 3, 0, 0, 0};
    const uint8_t *token = memmem(message, size, signature, sizeof signature);
    size_t left = token ? size - (token - message) : 0;

    if (left < FIELDS_END)
        return;

    g_autofree char *domain = escaped_field(token, left, AT_DOMAIN);
    g_autofree char *user = escaped_field(token, left, AT_USER);

    g_string_append_printf(list, "%s[\"%s\",\"%s\"]", list->len ? "," : "", domain, user);
}
