#include <stdlib.h>
#include <string.h>

#include "../../src/config/credentials.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) text = g_string_new_len((const char *)data, (gssize)size);
    g_autofree char *cause = NULL;
    struct login login = {0};

    if ((credentials_parse(text->str, size, &login, &cause) < 0) != (cause != NULL))
        abort();
    if (login.password &&
        (strpbrk(login.password, "\r\n") || strlen(login.password) > LOGIN_FIELD_MAX))
        abort();
    login_clear(&login);
    return 0;
}
