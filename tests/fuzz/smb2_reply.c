/* Whatever a server answers, only its own bytes are read, and what is taken from them is sane. */
#include <stdlib.h>

#include "samba/challenge.h"
#include "smb2/parse.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
    if (!condition)
        abort();
}

/* Samba's lower layer divides a reply where its fixed part ends. */
static struct answer answer_of(struct bytes reply, size_t body_bytes)
{
    size_t body = MIN(reply.length, body_bytes);

    return (struct answer){.body = {reply.start, body},
                           .tail = {reply.start + body, reply.length - body}};
}

static void check_output(enum smb2_command command, struct bytes reply, size_t body_bytes)
{
    const struct answer answer = answer_of(reply, body_bytes);
    struct bytes part;

    if (parse_output(command, &answer, &part))
        require(part.start >= answer.tail.start &&
                part.start + part.length <= answer.tail.start + answer.tail.length);
}

static void check_facts(const struct file_facts *facts)
{
    require(facts->attr.size <= INT64_MAX);
    require(!attr_is_directory(&facts->attr) || !facts->attr.size);
}

static void check_handle_replies(struct bytes reply)
{
    const struct answer create = answer_of(reply, sizeof(struct smb2_create_reply));
    const struct answer whole = answer_of(reply, reply.length);
    const uint32_t sent = 65536;
    struct lease_break lease;
    struct file_facts facts;
    struct opened opened;
    uint32_t taken;

    if (parse_create_reply(&create, &opened))
        check_facts(&opened.facts);
    if (parse_write_reply(&whole, sent, &taken))
        require(taken && taken <= sent);
    if (parse_close_reply(&whole, &facts))
        check_facts(&facts);
    if (parse_lease_break(&whole, &lease))
        require(reply.length == sizeof(struct smb2_lease_break));
}

static void check_entry(void *context G_GNUC_UNUSED, struct wire_record record, const char *name)
{
    require(*name && g_utf8_validate(name, -1, NULL) && record.attr.size <= INT64_MAX);
}

static void check_change(void *context, struct wire_record record, const char *path)
{
    check_entry(context, record, path);
    require(record.action >= ACTION_ADDED && record.action <= ACTION_NEW_NAME);
}

static void check_referral(struct bytes data)
{
    g_autoptr(GPtrArray) targets = g_ptr_array_new_with_free_func(g_free);
    struct referral referral = {.targets = targets};

    if (!parse_referral(data, &referral))
        return;
    require(targets->len && targets->len <= WIRE_TARGETS_MAX);
    for (unsigned i = 0; i < targets->len; i++)
        require(g_utf8_validate(targets->pdata[i], -1, NULL));
}

static void check_details(struct bytes data)
{
    const uint64_t size = UINT64_C(1) << 40;
    g_auto(GVariantBuilder) xattrs = G_VARIANT_BUILDER_INIT(XATTRS_TYPE);
    g_autoptr(GArray) times = g_array_new(false, false, sizeof(int64_t));
    g_autoptr(GArray) holes = NULL;
    uint32_t links;

    parse_link_count(data, &links);
    parse_xattrs(data, &xattrs);
    parse_snapshots(data, times);
    parse_holes(data, size, &holes);
    FOR_EACH_RANGE(hole, holes, 0, UINT64_MAX)
        require(hole->start < hole->end && hole->end <= size);
}

static void check_information(struct bytes data)
{
    struct file_facts facts;
    uint64_t total_bytes;
    uint64_t free_bytes;
    uint32_t copied;

    if (parse_file_information(data, &facts))
        check_facts(&facts);
    parse_space(data, &total_bytes, &free_bytes);
    parse_copied_bytes(data, &copied);
    parse_directory_information(data, check_entry, NULL);
    parse_changes(data, check_change, NULL);
    check_referral(data);
    g_free(parse_symlink(data));
    g_free(parse_symlink_error(&(struct answer){.tail = data}));
    g_free(challenge_domain(data));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct bytes input = {data, size};

    check_output(SMB2_READ, input, sizeof(struct smb2_read_reply));
    check_output(SMB2_IOCTL, input, sizeof(struct smb2_ioctl_reply));
    check_output(SMB2_QUERY_INFO, input, sizeof(struct smb2_query_reply));
    check_handle_replies(input);
    check_information(input);
    check_details(input);
    return 0;
}
