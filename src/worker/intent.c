/* The steps of a WRITE, in order, on either kind of handle. remote.h says what they mean. */
#include "handle.h"

static enum handle_purpose purpose_of(const struct wire_request *request)
{
    if (request->intent.steps & INTENT_CREATE)
        return OPEN_TO_CREATE;
    if (intent_sets_only_attributes(&request->intent, request->length))
        return OPEN_FOR_ATTRIBUTES;
    if (request->flags & REMOTE_ONCE && !intent_changes_file(&request->intent, request->length))
        return OPEN_TO_CHECK;
    return OPEN_TO_WRITE;
}

static int report_directory(struct call *call)
{
    if (name_stat(call) < 0 || !attr_is_directory(&call->reply.attr))
        call->reply.attr = (struct attr){.flags = ATTR_DIRECTORY};
    return -ESTALE;
}

static int open_and_identify(struct call *call, struct handle *handle)
{
    enum handle_purpose purpose = purpose_of(&call->request);

    *handle = (struct handle){0};

    int error = smb2_handle_ops.open(call, handle, purpose);
    if (error == HANDLE_USE_LIBRARY)
        error = library_handle_ops.open(call, handle, purpose);
    if (error == -EISDIR)
        return purpose == OPEN_TO_CREATE ? -EEXIST : report_directory(call);
    return error;
}

static int identify_again_if_needed(struct call *call, struct handle *handle)
{
    const struct wire_request *request = &call->request;
    /* Such a request would otherwise be answered without a word from the server. */
    bool only_identifies =
        !request->intent.steps && !request->length && !(request->flags & REMOTE_ONCE);

    handle->facts_are_current = false;
    if (only_identifies || request->intent.steps & INTENT_IF_UNCHANGED)
        return handle->ops->identify(call, handle);
    return 0;
}

static int check_expected(struct call *call, const struct file_facts *found)
{
    const struct remote_intent *intent = &call->request.intent;
    const struct attr *expected = &intent->expected;

    call->reply.attr = found->attr;
    if (!attr_same_file(&found->attr, &(struct attr){.id = expected->id}) ||
        (intent->born_by && found->born > intent->born_by))
        return -ESTALE;
    if (intent->steps & INTENT_IF_UNCHANGED &&
        (found->attr.size != expected->size ||
         (expected->mtime && found->attr.mtime != expected->mtime)))
        return -REMOTE_ECHANGED;
    call->reply.born_by = found->born_may_be_derived ? 0 : found->born;
    return 0;
}

static void assert_may_change(const struct call *call, const struct handle *handle)
{
    INVARIANT(handle->identified);
    INVARIANT(shared->committed == call->request.id);
}

static void note_write(const struct call *call, struct handle *handle)
{
    assert_may_change(call, handle);
    handle->written = true;
    handle->facts_are_current = false;
}

static int set_size(struct call *call, struct handle *handle, uint64_t size)
{
    if (size > INT64_MAX)
        return -EFBIG;
    if (handle->facts_are_current && handle->facts.attr.size == size)
        return 0;
    note_write(call, handle);
    return handle->ops->set_size(call, handle, size);
}

static int write_data(struct call *call, struct handle *handle)
{
    if (call->request.offset > INT64_MAX - call->request.length)
        return -EFBIG;
    note_write(call, handle);
    return handle->ops->write(call, handle);
}

static int change_contents(struct call *call, struct handle *handle)
{
    const struct remote_intent *intent = &call->request.intent;
    int error = intent->steps & INTENT_CUT ? set_size(call, handle, intent->cut) : 0;

    if (!error && call->request.length)
        error = write_data(call, handle);
    if (!error && intent->steps & INTENT_RESIZE)
        error = set_size(call, handle, intent->size);
    return error;
}

/* Describes the file that has the path now. -ESTALE if that is not the handle's file. */
static int describe_by_path(struct call *call, const struct handle *handle)
{
    int error = name_describe(call, &call->reply.attr);

    if (error)
        return error;
    return attr_same_file(&call->reply.attr, &handle->facts.attr) ? 0 : -ESTALE;
}

/*
 * Closes the handle, and then does by path whatever the close could not do. If an earlier request
 * opened the handle, another file may have taken the path since.
 */
static int close_and_describe(struct call *call, struct handle *handle, bool was_open)
{
    const struct remote_intent *intent = &call->request.intent;
    unsigned steps = intent->steps & (INTENT_SET_READONLY | INTENT_SET_MTIME);

    if (intent->readonly == !!(handle->facts.attr.flags & ATTR_READONLY))
        steps &= ~INTENT_SET_READONLY;
    if (steps)
        assert_may_change(call, handle);

    int error = handle->ops ? handle->ops->close(call, handle, &steps) : 0;
    if (!error && steps && was_open)
        error = describe_by_path(call, handle);
    if (!error && steps & INTENT_SET_READONLY)
        error = name_set_readonly(call);
    if (!error && steps & INTENT_SET_MTIME)
        error = intent_mtime_error(intent, name_set_mtime(call));
    if (error)
        return error;

    call->reply.attr = handle->facts.attr;
    if (handle->facts_are_current && !steps)
        return 0;
    /* The mtime has moved since the close, and a time of birth that Samba derived moves with it. */
    call->reply.born_by = 0;
    return describe_by_path(call, handle);
}

int intent_run(struct call *call, struct handle *handle)
{
    const struct wire_request *request = &call->request;
    bool closes = request->flags & REMOTE_ONCE;
    bool was_open = handle->ops;

    if (request->length > REMOTE_IO_MAX)
        return -EINVAL;
    if (intent_changes_file(&request->intent, request->length))
        shared->committed = request->id;

    int error = was_open ? identify_again_if_needed(call, handle) : open_and_identify(call, handle);
    if (!error)
        error = check_expected(call, &handle->facts);
    if (error) {
        bool created = request->intent.steps & INTENT_CREATE && handle->ops;

        call->reply.flags |= created ? 0 : REPLY_UNTOUCHED;
        handle_close(call, handle);
        return error;
    }
    error = change_contents(call, handle);
    if (error && closes)
        handle_close(call, handle);
    if (!error && closes)
        error = close_and_describe(call, handle, was_open);
    INVARIANT(!closes || !handle->ops);
    return error;
}
