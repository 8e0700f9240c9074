/* What the answer to one step means for the step, its file and its chain. */
#include <string.h>

#include "chain.h"

static bool lacks_file_ids;

bool server_lacks_file_ids(void)
{
    return lacks_file_ids;
}

void step_fail(struct step *step, uint32_t status)
{
    struct chain *chain = step->chain;

    step->status = status;
    if (step->optional || chain->status)
        return;
    chain->status = status;
    chain->failed = step->command;
}

static void take_facts(struct step *step, struct file_facts facts)
{
    struct file *file = step->chain->file;

    if (!step->chain->reopens)
        file->facts = facts;
    else if (!attr_same_file(&facts.attr, &file->facts.attr))
        step_fail(step, STATUS_FILE_INVALID);
}

static void take_open(struct step *step)
{
    struct chain *chain = step->chain;
    struct file *file = chain->file;
    struct opened opened;
    usec_t now = clock_now();

    /* Only the end of the connection can close a handle whose id is unknown. */
    if (!parse_create_reply(&step->packet.answer, &opened))
        ipc_report_loss();
    file->open = true;
    file->id = opened.file;
    file->rights = opened.rights;
    file->written = chain->reopens ? file->written : chain->opening.creates;
    file->has_old_facts = false;
    file->lease = opened.lease & chain->opening.lease;
    /* A program on the server itself breaks no lease, so it counts for one round trip only. */
    file->exclusive_until =
        file->lease & LEASE_WRITE && !file->is_broken ? now + (now - chain->sent_at) : 0;
    lacks_file_ids |= !opened.tells_id;
    take_facts(step, opened.facts);
}

static void take_close(struct step *step)
{
    struct chain *chain = step->chain;

    /* Only the end of the connection can close a handle that the server will not. */
    if (status_is_transient(step->status))
        ipc_report_loss();
    chain->file->open = false;
    if (!step->status)
        chain->closed_with_facts = parse_close_reply(&step->packet.answer, &chain->closed);
    if (!step->status || !chain->file->written)
        return;
    if (chain->call->request.op != REMOTE_MKDIR)
        chain->call->reply.flags |= REPLY_CLOSE_FAILED;
    step_fail(step, step->status);
}

/* False if the reply makes no sense. */
static bool take_output(struct step *step)
{
    const struct answer *answer = &step->packet.answer;
    struct file_facts facts;
    uint32_t taken;

    if (step->command == SMB2_WRITE) {
        if (!parse_write_reply(answer, step->length, &taken))
            return false;
        if (taken < step->length)
            step_split(step, taken);
        return true;
    }
    if (!step->packet.room)
        return true;
    if (!parse_output(step->command, answer, &step->output) ||
        step->output.length > step->packet.room)
        return false;
    if (step->command == SMB2_READ) {
        step->length = step->output.length;
        if (step->length)
            memcpy(step->data, step->output.start, step->length);
    } else if (step->identifies) {
        if (!parse_file_information(step->output, &facts))
            return false;
        take_facts(step, facts);
    }
    return true;
}

bool step_is_end(const struct step *step)
{
    if (step->command == SMB2_QUERY_DIRECTORY)
        return step->status == STATUS_NO_MORE_FILES || step->status == STATUS_NO_SUCH_FILE;
    if (step->command == SMB2_QUERY_INFO)
        return step->status == STATUS_NO_EAS_ON_FILE || step->status == STATUS_NO_MORE_EAS;
    return step->command == SMB2_READ && step->status == STATUS_END_OF_FILE;
}

static void note_ability(const struct step *step, enum trait trait)
{
    if (!step->status || status_errno(step->status) == EOPNOTSUPP)
        reply_note_trait(&step->chain->call->reply, trait, !step->status);
}

void step_take_answer(struct step *step)
{
    bool zeroes = step->command == SMB2_IOCTL && step->class == FSCTL_SET_ZERO_DATA;
    bool copies = step->command == SMB2_IOCTL && step->class == FSCTL_SRV_COPYCHUNK_WRITE;
    bool sets = step->command == SMB2_SET_INFO;
    /* The name at the end of FileAllInformation may not fit, and is not needed. */
    if (step->identifies && step->status == STATUS_BUFFER_OVERFLOW)
        step->status = 0;
    step->done = true;
    if (step->command == SMB2_WRITE || zeroes || copies ||
        (sets && step->class == FILE_END_OF_FILE_INFORMATION))
        step->chain->file->written = step->chain->file->has_old_facts = true;
    if (step->command == SMB2_FLUSH && !attr_is_directory(&step->chain->file->facts.attr))
        note_ability(step, TRAIT_FLUSH);
    if (zeroes)
        note_ability(step, TRAIT_ZEROING);
    if (sets && step->class == FILE_LINK_INFORMATION)
        note_ability(step, TRAIT_HARD_LINKS);
    if (sets && step->class == FILE_FULL_EA_INFORMATION)
        note_ability(step, TRAIT_XATTRS);
    if (step->command == SMB2_CLOSE)
        take_close(step);
    else if (step_is_end(step))
        step->length = 0;
    else if (step->status)
        step_fail(step, step->status);
    else if (step->command == SMB2_CREATE)
        take_open(step);
    else if (!take_output(step))
        step_fail(step, STATUS_INTERNAL_ERROR);
}
