#include "challenge.h"

#include <glib.h>
#include <string.h>

#define TARGET_INFO_LENGTH_AT 40
#define TARGET_INFO_OFFSET_AT 44
#define CHALLENGE_BYTES_MIN 48
#define PAIR_HEAD_BYTES 4
#define PAIR_END 0
#define PAIR_NETBIOS_DOMAIN 2

static size_t number_at(const uint8_t *place)
{
    return place[0] | (size_t)place[1] << 8;
}

char *challenge_domain(struct bytes token)
{
    static const uint8_t signature[] = "NTLMSSP\0\2\0\0";
    const uint8_t *start = memmem(token.start, token.length, signature, sizeof(signature));
    size_t length = start ? token.length - (start - token.start) : 0;

    if (length < CHALLENGE_BYTES_MIN)
        return NULL;

    size_t place = number_at(start + TARGET_INFO_OFFSET_AT);
    size_t end = MIN(length, place + number_at(start + TARGET_INFO_LENGTH_AT));
    while (place + PAIR_HEAD_BYTES <= end && number_at(start + place) != PAIR_END) {
        size_t kind = number_at(start + place);
        size_t bytes = number_at(start + place + 2);

        place += PAIR_HEAD_BYTES;
        if (kind == PAIR_NETBIOS_DOMAIN && bytes <= end - place)
            return g_convert((const char *)start + place, (gssize)bytes, "UTF-8", "UTF-16LE", NULL,
                             NULL, NULL);
        place += bytes;
    }
    return NULL;
}
