/*
 * While a habit is on, each frame is gathered whole, edited, and passed on.
 *
 * A request that must not reach the server becomes an ECHO, which keeps message ids and credits
 * in step. Its reply is then turned into an error of the original command.
 */
#include "habits.h"

#include <string.h>

#include "accounts.h"
#include "attributes.h"
#include "corrupt.h"
#include "reparse.h"

#define ECHO_BODY 4
#define ERROR_BODY 9
#define AT_CREATE_CONTEXTS (SMB2_HEADER + 48)
#define AT_SET_INFO_CLASS (SMB2_HEADER + 3)
#define AT_SET_INFO_OFFSET (SMB2_HEADER + 8)
#define AT_DIALECT (SMB2_HEADER + 4)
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
    habits->trapped++;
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

static bool by_chance(struct habits *habits, unsigned one_in)
{
    return one_in && !g_rand_int_range(habits->random, 0, (int)one_in);
}

static bool may_wait(unsigned command)
{
    return command == CREATE || command == FLUSH || command == READ || command == WRITE ||
           command == QUERY_DIRECTORY;
}

/* A spell fails the request that starts it, and half of those that come while it lasts. */
static bool fails_over(struct habits *habits, unsigned command)
{
    if (!habits->failover.gap || !is_about_files(command) || command == CLOSE)
        return false;
    if (g_get_monotonic_time() < habits->failover.end)
        return by_chance(habits, 2);
    if (!habits->failover.left)
        habits->failover.left = habits->failover.gap / 2 + 1 +
                                g_rand_int_range(habits->random, 0, (int)habits->failover.gap);
    if (--habits->failover.left)
        return false;
    habits->failover.end = g_get_monotonic_time() + habits->failover.length;
    habits->failover.status =
        by_chance(habits, 2) ? STATUS_FILE_NOT_AVAILABLE : STATUS_SERVER_UNAVAILABLE;
    return true;
}

/* The status with which a habit answers this request in the server's place, or 0. */
static uint32_t refusal_of(struct habits *habits, const struct request *request,
                           const uint8_t *message, size_t size)
{
    unsigned command = command_of(message);
    const char *rest;

    if (command == SESSION_SETUP && habits->failing_logins.left) {
        habits->failing_logins.left--;
        return habits->failing_logins.status;
    }
    if (command == CHANGE_NOTIFY && habits->refuses_watch)
        return STATUS_NOT_SUPPORTED;
    if (habits->refuses_replacing && is_replacing_rename(message, size))
        return STATUS_ACCESS_DENIED;
    if (command == CREATE && request && reparse_stop(&habits->files, request->file, &rest))
        return STATUS_STOPPED_ON_SYMLINK;
    if (may_wait(command) && field(message, AT_NEXT) && by_chance(habits, habits->stop_one_in))
        return STATUS_INTERNAL_ERROR;
    return fails_over(habits, command) ? habits->failover.status : 0;
}

static void edit_requests(struct editor *editor, struct habits *habits, GByteArray *frame)
{
    enum fate fate = habits->trap.fate;
    bool sprung = false;
    uint32_t inherited = 0; /* what the related parts behind a failed one fail with */
    bool may_close = false;

    for (size_t at = FRAME_PREFIX, size; (size = message_size(frame, at)); at += size) {
        uint8_t *message = frame->data + at;
        unsigned command = command_of(message);
        const struct request *request =
            habits->files.tracks ? track_request(&editor->tracker, message, size) : NULL;
        uint32_t status;

        if (!(field(message, AT_FLAGS) & FLAG_RELATED))
            inherited = 0;
        if (habits->accounts && command == SESSION_SETUP)
            accounts_record(habits->accounts, message, size);
        if (habits->ignores_qfid)
            habits->strikes += hide_qfid(message, size);
        if (sprung && fate != FAIL_PART && fate != FAIL_WITH) {
            doom_request(editor, message, fate == BREAK_AFTER ? BREAK_BEFORE : fate, 0);
        } else if (inherited && !(may_close && command == CLOSE)) {
            doom_request(editor, message, FAIL_WITH, inherited);
        } else if (!sprung && springs_trap(habits, message)) {
            sprung = true;
            doom_request(editor, message, fate, habits->trap.status);
            inherited = fate == FAIL_WITH && command == CREATE ? habits->trap.status : 0;
            may_close = false;
        } else if ((status = refusal_of(habits, request, message, size))) {
            habits->strikes++;
            doom_request(editor, message, FAIL_WITH, status);
            inherited = status == STATUS_ACCESS_DENIED ? 0 : status;
            may_close = command != CREATE && status != STATUS_INTERNAL_ERROR;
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

/* Edits the last reply of a frame, which starts at `at`, by what its request was about. */
static void disguise_reply(struct editor *editor, struct habits *habits, GByteArray *frame,
                           size_t at)
{
    size_t size = frame->len - at;
    struct request *request = track_reply(&editor->tracker, &habits->files, frame->data + at, size);

    if (!request)
        return;
    if (command_of(frame->data + at) != READ) {
        g_autoptr(GByteArray) reply =
            g_byte_array_append(g_byte_array_new(), frame->data + at, size);

        if (!reparse_answer(&habits->files, request, editor->tracker.dialect, reply))
            attributes_edit(&habits->files, request, reply);
        habits->strikes += reply->len != size || memcmp(reply->data, frame->data + at, size) != 0;
        g_byte_array_set_size(frame, at);
        g_byte_array_append(frame, reply->data, reply->len);
    }
    request_free(request);
}

static void set_frame_length(GByteArray *frame)
{
    set_field(frame->data, 0, FRAME_PREFIX, GUINT32_SWAP_LE_BE(frame->len - FRAME_PREFIX));
}

/*
 * May put an interim reply in the place of the last one of a frame, which starts at `at`. Returns
 * the frame that then has the final reply, or NULL. The interim reply grants the credits.
 */
static GByteArray *defer_reply(struct habits *habits, GByteArray *frame, size_t at)
{
    uint8_t *reply = frame->data + at;
    uint32_t flags = field(reply, AT_FLAGS);

    if (!may_wait(command_of(reply)) || flags & FLAG_ASYNC ||
        !by_chance(habits, habits->interim_one_in))
        return NULL;
    habits->strikes++;
    set_field(reply, AT_FLAGS, 4, flags | FLAG_ASYNC);
    set_field(reply, AT_ASYNC_ID, 8, get_field(reply, AT_MESSAGE_ID, 8));

    GByteArray *final = g_byte_array_append(g_byte_array_new(), frame->data, FRAME_PREFIX);

    g_byte_array_append(final, reply, frame->len - at);
    set_frame_length(final);
    reply = final->data + FRAME_PREFIX;
    g_byte_array_set_size(frame, at);
    append_error(frame, reply, command_of(reply), STATUS_PENDING);
    set_field(reply, AT_CREDITS, 2, 0);
    return final;
}

/* Appends one reply as its fate has it. Returns whether the frame is to be withheld. */
static bool append_reply(struct editor *editor, struct habits *habits, GByteArray *frame,
                         uint8_t *reply, size_t size)
{
    uint64_t id = get_field(reply, AT_MESSAGE_ID, 8);
    struct doom *doom = editor->doomed ? g_hash_table_lookup(editor->doomed, &id) : NULL;
    enum fate fate = doom ? doom->fate : FATES;
    size_t start = frame->len;

    /* Interim replies come by chance, and must not use up the seed's numbers. */
    if (field(reply, AT_STATUS) != STATUS_PENDING && by_chance(habits, habits->corrupt_one_in))
        habits->strikes += corrupt_reply(habits->random, reply, size);
    if (fate == FAIL_PART || fate == FAIL_REST)
        append_error(frame, reply, doom->command, STATUS_INTERNAL_ERROR);
    else if (fate == FAIL_WITH)
        append_error(frame, reply, doom->command, doom->status);
    else
        g_byte_array_append(frame, reply, size);
    if (field(reply, AT_STATUS) != STATUS_PENDING)
        disguise_reply(editor, habits, frame, start);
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

    g_autoptr(GByteArray) final = defer_reply(habits, edited, last);

    set_frame_length(edited);
    if (final)
        g_byte_array_append(edited, final->data, final->len);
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
    return habits->files.tracks || habits->failing_logins.left || habits->failover.gap ||
           habits->accounts || habits->stop_one_in || habits->interim_one_in ||
           habits->refuses_watch || habits->trap.left || habits->ignores_qfid ||
           habits->refuses_replacing || habits->reply_buffer || habits->corrupt_one_in ||
           editor->withheld || editor->broken ||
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

/* A habit may begin later, so the dialect is noted on every connection. */
static void note_dialect(struct editor *editor, const uint8_t *data, size_t size)
{
    if (!editor->replies.collected && size >= FRAME_PREFIX + AT_DIALECT + 2 &&
        data[FRAME_PREFIX] == MAGIC_SMB2 && command_of(data + FRAME_PREFIX) == NEGOTIATE)
        editor->tracker.dialect = get_field(data + FRAME_PREFIX, AT_DIALECT, 2);
}

GByteArray *editor_pass(struct editor *editor, struct habits *habits, bool from_client,
                        const uint8_t *data, size_t size)
{
    struct framer *framer = from_client ? &editor->requests : &editor->replies;
    bool gathers = has_work(editor, habits);
    GByteArray *output = gathers || framer->frame ? g_byte_array_new() : NULL;

    if (!from_client)
        note_dialect(editor, data, size);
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
    tracker_clear(&editor->tracker);
    g_clear_pointer(&editor->doomed, g_hash_table_unref);
}
