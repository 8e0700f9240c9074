/* Whatever a server answers in a compound, only its own bytes are read. */
#include <stdlib.h>

#include "../../src/worker/smb2.h"
#include "../../src/worker/smb2_parse.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct chain_link reply_of(const uint8_t *data, size_t size, size_t body_bytes)
{
    size_t body = MIN(size, body_bytes);

    return (struct chain_link){.reply_body = {data, body},
                               .reply_tail = {data + body, size - body}};
}

static void check_within(struct bytes part, struct bytes whole)
{
    if (part.start < whole.start || part.start + part.length > whole.start + whole.length)
        abort();
}

static void check_facts(const struct file_facts *facts)
{
    if (facts->attr.size > INT64_MAX || facts->born < 0 ||
        facts->odd_mtime != !smb2_time_from_ticks(facts->attr.mtime))
        abort();
}

static void check_handle_replies(const uint8_t *data, size_t size)
{
    const struct chain_link link = reply_of(data, size, size);
    const uint32_t sent = 65536;
    struct smb2_file_id file;
    struct file_facts facts;
    uint32_t taken;

    parse_create_reply(&link, &file);
    if (parse_write_reply(&link, sent, &taken) && (!taken || taken > sent))
        abort();
    if (parse_close_reply(&link, &facts))
        check_facts(&facts);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct chain_link read = reply_of(data, size, sizeof(struct smb2_read_reply));
    struct chain_link query = reply_of(data, size, sizeof(struct smb2_query_reply));
    g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(struct remote_entry));
    struct bytes part;
    struct file_facts facts;

    if (parse_read_reply(&read, &part))
        check_within(part, read.reply_tail);
    if (parse_query_reply(&query, &part))
        check_within(part, query.reply_tail);
    if (parse_file_information((struct bytes){data, size}, &facts))
        check_facts(&facts);
    check_handle_replies(data, size);
    parse_directory_information((struct bytes){data, size}, entries);
    for (unsigned i = 0; i < entries->len; i++) {
        g_autofree char *name = g_array_index(entries, struct remote_entry, i).name;

        if (!*name || !g_utf8_validate(name, -1, NULL))
            abort();
    }
    return 0;
}
