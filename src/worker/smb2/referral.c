/* Asks where a DFS link leads. The daemon then connects there, and sends the request again. */
#include <string.h>

#include "private.h"

#define REFERRAL_ROOM (UINT32_C(32) << 10)

/* The path as a referral counts it. */
static char *whole_path(const struct chain *chain)
{
    const char *path = chain->opening.path;

    return g_strconcat("\\", transport.dfs_prefix, *path ? "\\" : "", path, NULL);
}

/* The first components of the chain's path, which are the link. NULL if it ends in mid-name. */
static char *find_link(const struct chain *chain, size_t consumed)
{
    g_autofree char *whole = whole_path(chain);
    const char *start = whole + strlen(whole) - strlen(chain->opening.path);
    const char *end = whole;

    for (size_t units = 0; *end && units < consumed; end = g_utf8_next_char(end))
        units += g_utf8_get_char(end) > UINT16_MAX ? 2 : 1;
    if (end > start && end[-1] == '/')
        end--;
    return end > start && (!*end || *end == '/') ? g_strndup(start, end - start) : NULL;
}

static int take_referral(struct chain *chain)
{
    struct call *call = chain->call;
    g_autoptr(GPtrArray) targets = g_ptr_array_new_with_free_func(g_free);
    struct referral referral = {.targets = targets};

    if (chain_error(chain) || !parse_referral(chain_find(chain, SMB2_IOCTL, 0)->output, &referral))
        return -EHOSTUNREACH;

    g_autofree char *link = find_link(chain, referral.consumed);
    if (!link)
        return -EHOSTUNREACH;
    call->reply.value = MIN(referral.lifetime, REMOTE_IO_MAX);
    call_add_record(call, WIRE_REFERRAL, (struct wire_record){0}, link);
    for (unsigned i = 0; i < targets->len; i++)
        call_add_record(call, WIRE_REFERRAL, (struct wire_record){0}, targets->pdata[i]);
    ipc_flush_records();
    call->reply.value = 0;
    return -EREMOTE;
}

int ask_for_referral(struct chain *chain)
{
    const uint16_t version = htole16(REFERRAL_VERSION_MAX);

    if (!transport.dfs_prefix || chain->file->open)
        return -EHOSTUNREACH;

    g_autofree char *whole = whole_path(chain);
    g_autoptr(GBytes) path = path_encode(whole);
    GByteArray *input = g_byte_array_new();
    g_byte_array_append(input, (const uint8_t *)&version, sizeof(version));
    g_byte_array_append(input, g_bytes_get_data(path, NULL),
                        g_bytes_get_size(path) + sizeof(gunichar2));
    chain_add(chain, (struct step){.command = SMB2_IOCTL,
                                   .class = FSCTL_DFS_GET_REFERRALS,
                                   .room = REFERRAL_ROOM,
                                   .input = g_byte_array_free_to_bytes(input)});
    return chain_send(chain, take_referral);
}
