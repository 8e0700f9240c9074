#include <string.h>

#include "ipc/message.h"
#include "testing.h"

static GByteArray *begin(enum wire_kind kind)
{
    const struct wire_reply reply = {.kind = kind};

    return g_byte_array_append(g_byte_array_new(), (const uint8_t *)&reply, sizeof(reply));
}

static void add(GByteArray *bytes, uint32_t action, const char *name)
{
    const struct wire_record record = {.action = action, .name_size = strlen(name) + 1};

    g_byte_array_append(bytes, (const uint8_t *)&record, sizeof(record));
    g_byte_array_append(bytes, (const uint8_t *)name, record.name_size);
}

static bool parses(const void *bytes, size_t size)
{
    /* A copy of the exact size lets the sanitizer see a read beyond it. */
    g_autofree void *copy = g_memdup2(bytes, size);
    struct message message;
    bool sensible = message_parse(copy, size, MAPPING_POSIX, &message);

    message_clear(&message);
    return sensible;
}

static void hostile_entries_are_dropped(void **state G_GNUC_UNUSED)
{
    static const char *const names[] = {"..", ".", "", "a/b", "a\\b", "\xff", "12\uf02230"};
    g_autoptr(GByteArray) bytes = begin(WIRE_ENTRIES);
    struct message message;

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        add(bytes, 0, names[i]);
    assert_true(message_parse(bytes->data, bytes->len, MAPPING_POSIX, &message));
    assert_int_equal(message.entries->len, 1);
    assert_string_equal(g_array_index(message.entries, struct remote_entry, 0).name, "12:30");
    message_clear(&message);
}

static void assert_change(const struct message *message, unsigned index, enum remote_change kind,
                          const char *path)
{
    const struct change *change = &g_array_index(message->changes, struct change, index);

    assert_int_equal(change->kind, kind);
    assert_string_equal(change->path, path);
}

static void only_neighbours_make_a_rename(void **state G_GNUC_UNUSED)
{
    g_autoptr(GByteArray) bytes = begin(WIRE_CHANGES);
    struct message message;

    add(bytes, ACTION_NEW_NAME, "alone");
    add(bytes, ACTION_OLD_NAME, "dir\\old");
    add(bytes, ACTION_NEW_NAME, "dir\\new");
    add(bytes, ACTION_OLD_NAME, "gone");
    add(bytes, ACTION_OLD_NAME, "..\\outside");
    add(bytes, ACTION_NEW_NAME, "inside");
    assert_true(message_parse(bytes->data, bytes->len, MAPPING_POSIX, &message));
    assert_int_equal(message.changes->len, 4);
    assert_change(&message, 0, CHANGED_ADDED, "alone");
    assert_change(&message, 1, CHANGED_RENAMED, "dir/old");
    assert_string_equal(g_array_index(message.changes, struct change, 1).to, "dir/new");
    assert_change(&message, 2, CHANGED_REMOVED, "gone");
    assert_change(&message, 3, CHANGED_ADDED, "inside");
    message_clear(&message);
}

static void senseless_targets_are_left_out_of_a_referral(void **state G_GNUC_UNUSED)
{
    static const char *const names[] = {"dir/link",          "",
                                        "\\server",          "\\server\\share\\..",
                                        "\\ser\nver\\share", "\\far\\data\\a\\b\\"};
    g_autoptr(GByteArray) bytes = begin(WIRE_REFERRAL);
    struct message message;

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        add(bytes, 0, names[i]);
    assert_true(message_parse(bytes->data, bytes->len, MAPPING_POSIX, &message));
    assert_string_equal(message.link, "dir/link");
    assert_int_equal(message.targets->len, 1);

    const struct target *target = &g_array_index(message.targets, struct target, 0);
    assert_string_equal(target->server, "far");
    assert_string_equal(target->share, "data");
    assert_string_equal(target->folder, "a/b");
    message_clear(&message);
}

static void a_message_cut_anywhere_is_nonsense(void **state G_GNUC_UNUSED)
{
    g_autoptr(GByteArray) bytes = begin(WIRE_ENTRIES);

    add(bytes, 0, "name");
    for (size_t size = 0; size <= bytes->len; size++)
        assert_int_equal(parses(bytes->data, size),
                         size == bytes->len || size == sizeof(struct wire_reply));
    bytes->data[bytes->len - 1] = 'x';
    assert_false(parses(bytes->data, bytes->len));
}

static void impossible_values_are_nonsense(void **state G_GNUC_UNUSED)
{
    static const struct wire_reply replies[] = {
        {.kind = WIRE_KIND_COUNT},
        {.kind = WIRE_DONE, .error = 1},
        {.kind = WIRE_DONE, .error = -100000},
        {.kind = WIRE_DONE, .value = REMOTE_IO_MAX + 1},
        {.kind = WIRE_DONE, .attr.size = UINT64_MAX},
        {.kind = WIRE_DONE, .attr.flags = 0x80},
        {.kind = WIRE_DONE, .flags = REPLY_ALL_FLAGS + 1},
        {.kind = WIRE_DONE, .born_by = -1},
        {.kind = WIRE_LOGIN, .value = LOGIN_OUTCOME_COUNT},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(replies); i++)
        assert_false(parses(&replies[i], sizeof(replies[i])));
    assert_true(parses(&(struct wire_reply){.kind = WIRE_DONE}, sizeof(struct wire_reply)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hostile_entries_are_dropped),
        cmocka_unit_test(only_neighbours_make_a_rename),
        cmocka_unit_test(senseless_targets_are_left_out_of_a_referral),
        cmocka_unit_test(a_message_cut_anywhere_is_nonsense),
        cmocka_unit_test(impossible_values_are_nonsense),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
