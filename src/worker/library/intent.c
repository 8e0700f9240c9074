/* The steps of a WRITE, in order. remote.h says what they mean. */
#include "private.h"

static int open_and_identify(struct task *task, struct handle *handle)
{
    const struct wire_request *request = task->request;
    bool creates = request->intent.steps & INTENT_CREATE;

    *handle = (struct handle){0};
    /* The library sets attributes only by path, so nothing is opened for that. */
    if (intent_sets_only_attributes(&request->intent, request->length))
        return name_describe(task, &handle->attr);

    int error = handle_open(task, handle, task->url, creates ? O_RDWR | O_CREAT | O_EXCL : O_RDWR);
    if (error != -EISDIR)
        return error ? error : handle_identify(task, handle);
    if (creates)
        return -EEXIST;
    if (name_stat(task) < 0 || !attr_is_directory(&task->reply->attr))
        task->reply->attr = (struct attr){.flags = ATTR_DIRECTORY};
    return -ESTALE;
}

static int identify_again_if_needed(struct task *task, struct handle *handle)
{
    const struct wire_request *request = task->request;
    /* Such a request would otherwise be answered without a word from the server. */
    bool only_identifies = !request->intent.steps && !request->length;

    if (only_identifies || request->intent.steps & INTENT_IF_UNCHANGED)
        return handle_identify(task, handle);
    return 0;
}

static int set_size(struct task *task, struct handle *handle, uint64_t size)
{
    if (size > INT64_MAX)
        return -EFBIG;
    handle->written = true;
    task->reply->trips++;
    return SMB(Ftruncate, handle->file, (off_t)size) < 0 ? session_error() : 0;
}

static int write_data(struct task *task, struct handle *handle)
{
    const struct wire_request *request = task->request;
    size_t most = transfer_limit(setup->write_max);

    if (request->offset > INT64_MAX - request->length || handle_seek(handle, request->offset))
        return -EFBIG;
    handle->written = true;
    for (size_t done = 0; done < request->length; done += most) {
        size_t length = MIN(request->length - done, most);

        task->reply->trips++;
        if (SMB(Write, handle->file, task->call->data + done, length) != (ssize_t)length)
            return session_error();
    }
    return 0;
}

static int change_contents(struct task *task, struct handle *handle)
{
    const struct remote_intent *intent = &task->request->intent;
    bool cuts = intent->steps & INTENT_CUT && (intent->cut || !(intent->steps & INTENT_CREATE));
    int error = cuts ? set_size(task, handle, intent->cut) : 0;

    if (!error && task->request->length)
        error = write_data(task, handle);
    if (!error && intent->steps & INTENT_RESIZE)
        error = set_size(task, handle, intent->size);
    return error;
}

/* Describes the file that has the path now. -ESTALE if that is not the handle's file. */
static int describe_by_path(struct task *task, const struct handle *handle)
{
    int error = name_describe(task, &task->reply->attr);

    if (error)
        return error;
    return attr_same_file(&task->reply->attr, &handle->attr) ? 0 : -ESTALE;
}

/* If an earlier request opened the handle, another file may have taken the path since. */
static int close_and_describe(struct task *task, struct handle *handle, bool was_open)
{
    const struct remote_intent *intent = &task->request->intent;
    unsigned steps = intent->steps & (INTENT_SET_READONLY | INTENT_TIME_STEPS);

    if (intent->readonly == !!(handle->attr.flags & ATTR_READONLY))
        steps &= ~INTENT_SET_READONLY;

    int error = handle_close(task, handle);
    if (!error && steps && was_open)
        error = describe_by_path(task, handle);
    if (!error && steps & INTENT_SET_READONLY)
        error = name_set_readonly(task);
    if (!error && steps & INTENT_TIME_STEPS)
        error = intent_mtime_error(intent, name_set_mtime(task));
    if (error || (!was_open && !handle->written && !steps))
        return error;
    /* The server may have set the mtime of a written file only at the close. */
    return describe_by_path(task, handle);
}

int file_write(struct task *task)
{
    const struct wire_request *request = task->request;
    struct handle *handle = task->handle;
    bool was_open = handle->file;

    if (intent_changes_file(&request->intent, request->length))
        shared->committed = request->id;

    int error = was_open ? identify_again_if_needed(task, handle) : open_and_identify(task, handle);
    if (!error)
        error = call_check_expected(task->call, &handle->attr, 0);
    if (!error && request->intent.steps & INTENT_ZERO)
        error = -EOPNOTSUPP;
    if (error) {
        bool created = request->intent.steps & INTENT_CREATE && handle->file;

        task->reply->flags |= created ? 0 : REPLY_UNTOUCHED;
        handle_close(task, handle);
        return error;
    }
    error = change_contents(task, handle);
    if (!call_closes_file(task->call))
        return error;
    if (error)
        handle_close(task, handle);
    return error ? error : close_and_describe(task, handle, was_open);
}
