/* How many steps go into one message: by the server's credits, its sizes, and what it refuses. */
#include "chain.h"

/*
 * ksmbd has one buffer of MaxTransactSize for all the replies to a compound, and leaves unanswered
 * whatever follows one that fills it. This is kept free for their headers and the short ones.
 */
#define REPLY_RESERVE (4 * SMALL_ROOM)
/* One request may take this share of the credits, so that a few always run at once. */
#define CREDIT_SHARES 4
/* Every listing asks for a large reply, and few need it. */
#define LISTING_CREDIT_SHARES 128
#define REFUSALS_MAX 3

static unsigned most_credits; /* that the server has granted at one time */
/* In a row: for each command, with other steps behind it; and of whole compounds. */
static unsigned refusals[SMB2_COMMAND_COUNT];
static unsigned compound_refusals;

static unsigned credits(void)
{
    unsigned now = transport_credits();

    most_credits = MAX(most_credits, now);
    return now;
}

void message_note_shortage(void)
{
    most_credits = transport_credits();
}

static uint32_t share_of_credits(unsigned shares)
{
    credits();
    return MAX(most_credits / shares, 1) * SMB2_CREDIT_BYTES;
}

uint32_t step_fit(struct step *step)
{
    uint32_t most = step->command == SMB2_READ ? transport.read_max : transport.write_max;
    bool guesses = step->command == SMB2_QUERY_DIRECTORY && !step->chain->file->open;
    uint32_t room_max = transport.transact_max - MIN(transport.transact_max / 2, REPLY_RESERVE);

    step->room = MIN(step->room, room_max);
    step->room = MIN(step->room, share_of_credits(guesses ? LISTING_CREDIT_SHARES : CREDIT_SHARES));
    return MIN(step->length, MIN(most, share_of_credits(CREDIT_SHARES)));
}

static unsigned charge_of(const struct packet *packet)
{
    size_t bytes = MAX(MAX(packet->tail.length, packet->room), 1);

    return transport.charges_by_size ? (bytes - 1) / SMB2_CREDIT_BYTES + 1 : 1;
}

void message_note_refusal(struct wire_reply *reply, enum smb2_command command, bool was_last)
{
    if (!was_last)
        refusals[command]++;
    else if (++compound_refusals == REFUSALS_MAX)
        reply_note_trait(reply, TRAIT_COMPOUNDS, false);
}

void message_note_success(const struct step *step)
{
    if (!step->in_compound)
        return;
    if (!step->was_last && refusals[step->command] < REFUSALS_MAX)
        refusals[step->command] = 0;
    if (step->was_last && compound_refusals < REFUSALS_MAX)
        compound_refusals = 0;
}

/* Whether `next` may go behind `step`, in a message that has a transfer already or not. */
static bool may_follow(const struct step *step, const struct step *next, bool has_transfer)
{
    if (!next || next->waits || step->bursts || next->bursts || step->chain->in_steps ||
        compound_refusals >= REFUSALS_MAX || refusals[step->command] >= REFUSALS_MAX)
        return false;
    /* The parts of a long transfer go side by side, and what follows waits for all of them. */
    if (step_is_transfer(next))
        return !has_transfer;
    const struct step *before = step->link.prev ? step->link.prev->data : NULL;
    return !step_is_transfer(step) || !before || before->done || !step_is_transfer(before);
}

unsigned message_send(struct step *first, bool must, void (*answered)(struct packet *packet))
{
    const struct file *file = first->chain->file;
    struct packet *packets[COMPOUND_PARTS_MAX];
    uint64_t reply_bytes = SMALL_ROOM;
    unsigned available = credits();
    unsigned count = 0;
    bool has_transfer = false;

    for (struct step *step = first; count < COMPOUND_PARTS_MAX; step = step_next(step)) {
        step_encode(step, file->open ? file->id : NO_FILE_ID);
        step->packet.answered = answered;
        reply_bytes += step->packet.room;
        if (count && reply_bytes > transport.transact_max)
            break;
        if (charge_of(&step->packet) > available && !must)
            return 0;
        if (charge_of(&step->packet) > available)
            break;
        available -= charge_of(&step->packet);
        packets[count++] = &step->packet;
        has_transfer |= step_is_transfer(step);
        if (!may_follow(step, step_next(step), has_transfer))
            break;
    }

    struct step *step = first;
    for (unsigned i = 0; i < count; i++, step = step_next(step)) {
        step->in_compound = count > 1;
        step->was_last = i == count - 1;
    }
    if (count)
        transport_send(packets, count);
    return count;
}
