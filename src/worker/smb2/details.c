/* What only a request of its own tells of a file: extended attributes, holes and snapshots. */
#include <string.h>

#include "private.h"

#define RANGES_ROOM (UINT32_C(1) << 20)
/* Only for this size does Windows count the snapshots, which it must do before it lists them. */
#define SNAPSHOT_COUNT_ROOM 16
#define SNAPSHOTS_ROOM (UINT32_C(512) << 10)
/* The daemon keeps whole blocks of this size only, so smaller holes would waste its room. */
#define HOLE_BYTES_MIN (UINT64_C(64) << 10)

static int report_data(struct chain *chain, const void *bytes, size_t length)
{
    struct call *call = chain->call;

    if (length > call->request.length)
        return -E2BIG;
    if (length)
        memcpy(call->data, bytes, length);
    call->reply.value = length;
    call->reply.attr = chain->file->facts.attr;
    return 0;
}

/* The last step of that command and class. */
static const struct step *find_step(const struct chain *chain, enum smb2_command command,
                                    uint32_t class)
{
    const struct step *found = NULL;

    FOR_EACH_STEP(step, chain)
        found = step->command == command && step->class == class ? step : found;
    return found;
}

static int take_xattrs(struct chain *chain)
{
    g_auto(GVariantBuilder) builder = G_VARIANT_BUILDER_INIT(XATTRS_TYPE);

    if (chain->status)
        return chain->status == STATUS_BUFFER_OVERFLOW ? -E2BIG : end_with_status(chain);
    if (!parse_xattrs(find_step(chain, SMB2_QUERY_INFO, FILE_FULL_EA_INFORMATION)->output,
                      &builder))
        return -EIO;

    g_autoptr(GVariant) xattrs = g_variant_ref_sink(g_variant_builder_end(&builder));
    /* A server that gives no size for them here gives none in listings either. */
    if (g_variant_n_children(xattrs))
        reply_note_trait(&chain->call->reply, TRAIT_LISTED_XATTRS,
                         chain->file->facts.attr.has_xattrs == KNOWN_TRUE);
    return report_data(chain, g_variant_get_data(xattrs), g_variant_get_size(xattrs));
}

int start_xattrs(struct chain *chain)
{
    chain_open(chain, (struct opening){.path = chain->call->path, .access = ACCESS_READ_EA});
    chain_add(chain, (struct step){.command = SMB2_QUERY_INFO,
                                   .type = INFO_OF_FILE,
                                   .class = FILE_FULL_EA_INFORMATION,
                                   .room = XATTRS_ROOM});
    chain_identify(chain);
    chain_close(chain);
    return chain_send(chain, take_xattrs);
}

static int take_set_xattr(struct chain *chain)
{
    return chain->status ? end_with_status(chain) : flush_directory(chain);
}

static int set_xattr(struct chain *chain)
{
    const struct call *call = chain->call;
    size_t name_bytes = strnlen((const char *)call->data, call->request.length);
    const struct file_full_ea_information head = {
        .name_bytes = name_bytes,
        .value_bytes = htole16(call->request.length - name_bytes - 1),
    };
    g_autoptr(GByteArray) xattr = g_byte_array_new();

    g_byte_array_append(xattr, (const uint8_t *)&head, sizeof(head));
    g_byte_array_append(xattr, call->data, call->request.length);
    chain_set(chain, FILE_FULL_EA_INFORMATION, (struct bytes){xattr->data, xattr->len});
    chain_close(chain);
    return chain_send(chain, take_set_xattr);
}

int start_set_xattr(struct chain *chain)
{
    return change_expected_file(
        chain, (struct opening){.path = chain->call->path, .access = ACCESS_WRITE_EA}, set_xattr);
}

/* If the server tells no holes, or has too many ranges to tell, all of the file counts as data. */
static int take_ranges(struct chain *chain)
{
    struct wire_request *request = &chain->call->request;
    const struct step *query = find_step(chain, SMB2_IOCTL, FSCTL_QUERY_ALLOCATED_RANGES);
    g_autoptr(GArray) all = NULL;
    g_autoptr(GArray) large = g_array_new(false, false, sizeof(struct byte_range));

    if (chain->status == STATUS_ACCESS_DENIED && request->flags & REMOTE_MARKS_SPARSE) {
        request->flags &= ~REMOTE_MARKS_SPARSE;
        return start_holes(chain);
    }
    if (chain->status)
        return end_with_status(chain);
    if (!query->status && !parse_holes(query->output, chain->file->facts.attr.size, &all))
        return -EIO;
    FOR_EACH_RANGE(hole, all, 0, UINT64_MAX) {
        if (hole->end - hole->start >= HOLE_BYTES_MIN &&
            (large->len + 1) * sizeof(*hole) <= request->length)
            g_array_append_vals(large, hole, 1);
    }
    return report_data(chain, large->data, large->len * sizeof(struct byte_range));
}

int start_holes(struct chain *chain)
{
    const struct file_allocated_range everything = {.length = htole64(INT64_MAX)};
    bool marks = chain->call->request.flags & REMOTE_MARKS_SPARSE;

    chain_open(chain,
               (struct opening){.path = chain->call->path,
                                .access = ACCESS_READ_DATA | (marks ? ACCESS_WRITE_ATTRIBUTES : 0),
                                .options = MUST_BE_FILE});
    if (marks)
        add_sparse_mark(chain);
    chain_add(chain, (struct step){.command = SMB2_IOCTL,
                                   .optional = true,
                                   .class = FSCTL_QUERY_ALLOCATED_RANGES,
                                   .room = RANGES_ROOM,
                                   .input = g_bytes_new(&everything, sizeof(everything))});
    chain_close(chain);
    return chain_send(chain, take_ranges);
}

static int ask_for_snapshots(struct chain *chain, const char *path);

static int take_snapshots(struct chain *chain)
{
    g_autoptr(GArray) times = g_array_new(false, false, sizeof(int64_t));

    /* What has been deleted since may well be in a snapshot. */
    if (chain_error(chain) == -ENOENT && *chain->opening.path)
        return ask_for_snapshots(chain, "");
    if (chain->status)
        return end_with_status(chain);
    if (!parse_snapshots(find_step(chain, SMB2_IOCTL, FSCTL_SRV_ENUMERATE_SNAPSHOTS)->output,
                         times))
        return -EIO;
    return report_data(chain, times->data, times->len * sizeof(int64_t));
}

static int ask_for_snapshots(struct chain *chain, const char *path)
{
    struct step query = {
        .command = SMB2_IOCTL, .class = FSCTL_SRV_ENUMERATE_SNAPSHOTS, .room = SNAPSHOT_COUNT_ROOM};

    chain_open(chain,
               (struct opening){.path = path, .access = ACCESS_READ_DATA, .is_of_today = true});
    chain_add(chain, query);
    query.room = SNAPSHOTS_ROOM;
    chain_add(chain, query);
    chain_close(chain);
    return chain_send(chain, take_snapshots);
}

int start_snapshots(struct chain *chain)
{
    return ask_for_snapshots(chain, chain->call->path);
}
