/*
 * While a habit is on, each frame is gathered whole, edited, and passed on.
 *
 * A request that must not reach the server becomes an ECHO, which keeps message ids and credits
 * in step. Its reply is then turned into an error of the original command.
 */
#include "habits.h"

#include <string.h>

#include "corrupt.h"

#define ECHO_BODY 4
#define ERROR_BODY 9
#define AT_CREATE_CONTEXTS (SMB2_HEADER + 48)
#define CONTEXT_HEADER 16
#define AT_SET_INFO_CLASS (SMB2_HEADER + 3)
#define AT_SET_INFO_OFFSET (SMB2_HEADER + 8)
#define FILE_RENAME_INFORMATION 10
/* A reply buffer with less room than this is full: a listing never fits it exactly. */
#define BUFFER_SLACK 1024

struct doom {
    uint64_t message_id;
    enum fate fate;
    unsigned command;
    uint32_t status; /* of FAIL_WITH */
};

int fate_named(const char *name)
{
    static const char *const names[FATES] = {"part", "rest", "before", "after", "withhold", "fail"};

    for (int i = 0; i < FATES; i++)
        if (g_str_equal(name, names[i]))
            return i;
    return -1;
}

/* The size of the message at this place in a frame, or 0 if there is none that can be edited. */
static size_t message_size(const GByteArray *frame, size_t at)
{
    if (at + SMB2_HEADER + ECHO_BODY > frame->len || frame->data[at] != MAGIC_SMB2 ||
        field(frame->data + at, AT_FLAGS) & FLAG_SIGNED)
        return 0;

    size_t next = field(frame->data + at, AT_NEXT);

    return next >= SMB2_HEADER + ECHO_BODY && next < frame->len - at ? next : frame->len - at;
}

/* Gives the context a name that no server knows. */
static bool hide_qfid(uint8_t *message, size_t size)
{
    if (command_of(message) != CREATE || size < AT_CREATE_CONTEXTS + 8)
        return false;
    for (size_t at = field(message, AT_CREATE_CONTEXTS), next = at;
         next && at + CONTEXT_HEADER <= size; at += next) {
        size_t name = at + get_field(message, at + 4, 2);

        if (name + 4 <= size && memcmp(message + name, "QFid", 4) == 0) {
            message[name] = 'X';
            return true;
        }
        next = field(message, at);
    }
    return false;
}

static bool is_replacing_rename(const uint8_t *message, size_t size)
{
    if (command_of(message) != SET_INFO || size <= AT_SET_INFO_OFFSET + 2 ||
        message[AT_SET_INFO_CLASS] != FILE_RENAME_INFORMATION)
        return false;

    size_t at = get_field(message, AT_SET_INFO_OFFSET, 2);
    return at < size && message[at];
}

static bool springs_trap(struct habits *habits, const uint8_t *message)
{
    int command = (int)command_of(message);
    bool needs_more = habits->trap.fate == FAIL_PART || habits->trap.fate == FAIL_REST;
    bool matches = habits->trap.command == ANY_REQUEST ? is_about_files(command)
                                                       : habits->trap.command == command;

    if (!habits->trap.left || !matches || (needs_more && !field(message, AT_NEXT)))
        return false;
    if (habits->trap.skip) {
        habits->trap.skip--;
        return false;
    }
    habits->trap.left--;
    habits->strikes++;
    return true;
}

static void doom_request(struct editor *editor, uint8_t *message, enum fate fate, uint32_t status)
{
    struct doom *doom = g_new(struct doom, 1);

    *doom = (struct doom){get_field(message, AT_MESSAGE_ID, 8), fate, command_of(message), status};
    if (!editor->doomed)
        editor->doomed = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    g_hash_table_replace(editor->doomed, &doom->message_id, doom);
    if (fate != BREAK_AFTER && fate != WITHHOLD) {
        set_field(message, AT_COMMAND, 2, ECHO);
        set_field(message, SMB2_HEADER, ECHO_BODY, ECHO_BODY);
    }
}

static void edit_requests(struct editor *editor, struct habits *habits, GByteArray *frame)
{
    enum fate fate = habits->trap.fate;
    bool sprung = false;

    for (size_t at = FRAME_PREFIX, size; (size = message_size(frame, at)); at += size) {
        uint8_t *message = frame->data + at;

        if (habits->ignores_qfid)
            habits->strikes += hide_qfid(message, size);
        if (sprung && fate != FAIL_PART && fate != FAIL_WITH) {
            doom_request(editor, message, fate == BREAK_AFTER ? BREAK_BEFORE : fate, 0);
        } else if (!sprung && springs_trap(habits, message)) {
            sprung = true;
            doom_request(editor, message, fate, habits->trap.status);
        } else if (habits->refuses_replacing && is_replacing_rename(message, size)) {
            habits->strikes++;
            doom_request(editor, message, FAIL_WITH, STATUS_ACCESS_DENIED);
        }
    }
}

static void append_error(GByteArray *frame, const uint8_t *reply, unsigned command, uint32_t status)
{
    uint8_t error[SMB2_HEADER + ERROR_BODY] = {[SMB2_HEADER] = ERROR_BODY};

    memcpy(error, reply, SMB2_HEADER);
    set_field(error, AT_STATUS, 4, status);
    set_field(error, AT_COMMAND, 2, command);
    g_byte_array_append(frame, error, sizeof error);
}

/* Appends one reply as its fate has it. Returns whether the frame is to be withheld. */
static bool append_reply(struct editor *editor, struct habits *habits, GByteArray *frame,
                         uint8_t *reply, size_t size)
{
    uint64_t id = get_field(reply, AT_MESSAGE_ID, 8);
    struct doom *doom = editor->doomed ? g_hash_table_lookup(editor->doomed, &id) : NULL;
    enum fate fate = doom ? doom->fate : FATES;

    /* Interim replies come by chance, and must not use up the seed's numbers. */
    if (habits->corrupt_one_in && field(reply, AT_STATUS) != STATUS_PENDING &&
        !g_rand_int_range(habits->random, 0, (int)habits->corrupt_one_in))
        habits->strikes += corrupt_reply(habits->random, reply, size);
    if (fate == FAIL_PART || fate == FAIL_REST)
        append_error(frame, reply, doom->command, STATUS_INTERNAL_ERROR);
    else if (fate == FAIL_WITH)
        append_error(frame, reply, doom->command, doom->status);
    else
        g_byte_array_append(frame, reply, size);
    if (doom && field(reply, AT_STATUS) != STATUS_PENDING) {
        editor->broken |= fate == BREAK_BEFORE || fate == BREAK_AFTER;
        g_hash_table_remove(editor->doomed, &id);
    }
    return fate == WITHHOLD;
}

static void edit_replies(struct editor *editor, struct habits *habits, GByteArray *frame,
                         GByteArray *output)
{
    static const uint8_t zeros[8];
    g_autoptr(GByteArray) edited = g_byte_array_append(g_byte_array_new(), zeros, FRAME_PREFIX);
    bool withhold = false;
    size_t last = 0;

    for (size_t at = FRAME_PREFIX, size; (size = message_size(frame, at)); at += size) {
        if (last && habits->reply_buffer && at + BUFFER_SLACK >= habits->reply_buffer) {
            habits->strikes++;
            break;
        }
        if (last) {
            g_byte_array_append(edited, zeros, -(edited->len - last) % 8);
            set_field(edited->data + last, AT_NEXT, 4, edited->len - last);
        }
        last = edited->len;
        withhold |= append_reply(editor, habits, edited, frame->data + at, size);
        set_field(edited->data + last, AT_NEXT, 4, 0);
    }
    set_field(edited->data, 0, FRAME_PREFIX, GUINT32_SWAP_LE_BE(edited->len - FRAME_PREFIX));
    if (withhold && !editor->withheld)
        editor->withheld = g_byte_array_new();
    if (!editor->broken)
        g_byte_array_append(withhold ? editor->withheld : output, edited->data, edited->len);
}

static void finish_frame(struct editor *editor, struct habits *habits, struct framer *framer,
                         GByteArray *output)
{
    g_autoptr(GByteArray) frame = g_steal_pointer(&framer->frame);

    if (framer == &editor->requests)
        edit_requests(editor, habits, frame);
    if (framer == &editor->replies && message_size(frame, FRAME_PREFIX))
        edit_replies(editor, habits, frame, output);
    else
        g_byte_array_append(output, frame->data, frame->len);
}

/* While replies are withheld no frame passes in pieces, so they can be released at any time. */
static bool has_work(const struct editor *editor, const struct habits *habits)
{
    return habits->trap.left || habits->ignores_qfid || habits->refuses_replacing ||
           habits->reply_buffer || habits->corrupt_one_in || editor->withheld || editor->broken ||
           (editor->doomed && g_hash_table_size(editor->doomed));
}

/* Returns how many of these bytes belong to the present prefix, or to the rest of its frame. */
static size_t framer_advance(struct framer *framer, const uint8_t *data, size_t size)
{
    if (framer->collected < FRAME_PREFIX) {
        size = MIN(size, FRAME_PREFIX - framer->collected);
        memcpy(framer->prefix + framer->collected, data, size);
        framer->collected += size;
        framer->left = frame_length(framer->prefix);
    } else {
        size = MIN(size, framer->left);
        framer->left -= size;
    }
    if (framer->collected == FRAME_PREFIX && !framer->left)
        framer->collected = 0;
    return size;
}

GByteArray *editor_pass(struct editor *editor, struct habits *habits, bool from_client,
                        const uint8_t *data, size_t size)
{
    struct framer *framer = from_client ? &editor->requests : &editor->replies;
    bool gathers = has_work(editor, habits);
    GByteArray *output = gathers || framer->frame ? g_byte_array_new() : NULL;

    for (size_t taken; size; data += taken, size -= taken) {
        if (gathers && !framer->collected)
            framer->frame = g_byte_array_new();
        taken = framer_advance(framer, data, size);
        if (output)
            g_byte_array_append(framer->frame ? framer->frame : output, data, taken);
        if (framer->frame && !framer->collected)
            finish_frame(editor, habits, framer, output);
    }
    return output;
}

static gboolean is_withheld(G_GNUC_UNUSED void *key, void *doom, G_GNUC_UNUSED void *unused)
{
    return ((struct doom *)doom)->fate == WITHHOLD;
}

GByteArray *editor_release(struct editor *editor)
{
    if (editor->doomed)
        g_hash_table_foreach_remove(editor->doomed, is_withheld, NULL);
    return g_steal_pointer(&editor->withheld);
}

void editor_clear(struct editor *editor)
{
    g_clear_pointer(&editor->requests.frame, g_byte_array_unref);
    g_clear_pointer(&editor->replies.frame, g_byte_array_unref);
    g_clear_pointer(&editor->withheld, g_byte_array_unref);
    g_clear_pointer(&editor->doomed, g_hash_table_unref);
}
