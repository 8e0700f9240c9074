/* The FUSE device, for the parts of the kernel's protocol that libfuse does not offer. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "cifscache/mount.h"
#include "session.h"

/* FUSE_DIRECT_IO_ALLOW_MMAP, of Linux 6.6. */
#define FLAG2_MAPS_DIRECT_FILES (1U << 4)
/* FUSE_NOTIFY_RESEND and FUSE_UNIQUE_RESEND, of Linux 6.9. */
#define NOTIFY_RESEND 7
#define UNIQUE_RESENT (UINT64_C(1) << 63)
/* FUSE_STATX, of Linux 6.6. */
#define OPCODE_STATX 52
#define REPLAYERS_KEPT 8
#define SMALLEST_PAGE 4096

struct init_request {
    struct fuse_in_header head;
    struct fuse_init_in init;
};

struct session_record {
    struct init_request init;
    uint32_t max_write;
    _Atomic uint32_t largest_request;
    struct {
        _Atomic pid_t process;
        _Atomic pid_t thread;
    } replayers[REPLAYERS_KEPT]; /* ours, then those of predecessors */
};

static _Thread_local struct {
    const struct fuse_buf *request;
    bool is_parked;
    bool is_statx;
    bool may_have_acted;
    bool interrupted;
    size_t resident; /* bytes of the buffer that need no touch */
} serving;

static const struct fuse_in_header *served_header(void)
{
    return serving.request ? serving.request->mem : NULL;
}

void device_begin_reading(bool spares_memory)
{
    serving.resident = spares_memory ? SIZE_MAX : 0;
}

/*
 * The kernel takes no page fault for a process that is being killed. It would fail the request that
 * it is handing over, which then could not be sent again. So the pages are touched beforehand.
 */
static ssize_t read_request(G_GNUC_UNUSED int device, void *buffer, size_t size, void *context)
{
    const struct session *session = context;
    size_t wanted = MIN(size, session->record->largest_request + 3 * (size_t)SMALLEST_PAGE);

    for (; serving.resident < wanted; serving.resident += SMALLEST_PAGE)
        ((volatile char *)buffer)[serving.resident] = 0;

    ssize_t length = read(session->requests_fd, buffer, size);
    if (length > session->record->largest_request)
        session->record->largest_request = length;
    return length;
}

static void amend_init(const struct session *session, struct fuse_init_out *init)
{
    /* Or the kernel would ask for security.capability before every write. */
    init->flags |= FUSE_HANDLE_KILLPRIV_V2;
    init->flags |= session->maps_direct_files ? FUSE_INIT_EXT : 0;
    init->flags2 |= session->maps_direct_files ? FLAG2_MAPS_DIRECT_FILES : 0;
}

static void park(const struct session *session, const struct fuse_buf *request)
{
    struct ledger *ledger = fs_ledger(session->fs);
    struct request_record *record = ledger_reserve(ledger, sizeof(*record) + request->size);

    record->length = request->size;
    record->may_have_acted = serving.may_have_acted;
    record->interrupted = serving.interrupted;
    memcpy(record->bytes, request->mem, request->size);
    if (serving.is_statx)
        ((struct fuse_in_header *)record->bytes)->opcode = OPCODE_STATX;
    ledger_publish(ledger, record, LEDGER_REQUEST, NULL);
}

/* A notification goes to the device itself, since a thread blocked in one keeps that open. */
static ssize_t write_reply(int device, struct iovec *parts, int count, void *context)
{
    const struct session *session = context;
    const struct fuse_out_header *head = parts[0].iov_base;
    const struct fuse_in_header *request = served_header();
    bool answers = request && head->unique == request->unique;

    if (answers && request->opcode == FUSE_INIT && serving.is_parked)
        return head->len;
    if (answers && request->opcode == FUSE_INIT && count == 2 &&
        parts[1].iov_len >= sizeof(struct fuse_init_out))
        amend_init(session, parts[1].iov_base);
    if (answers && head->error == -ENOTCONN && session->is_pausing) {
        park(session, serving.request);
        return head->len;
    }
    return writev(head->unique ? session->requests_fd : device, parts, count);
}

static bool is_of_former_replayer(const struct session *session, pid_t thread)
{
    for (size_t i = 1; thread && i < REPLAYERS_KEPT; i++) {
        if (session->record->replayers[i].thread == thread &&
            tgkill(session->record->replayers[i].process, thread, 0) == 0)
            return true;
    }
    return false;
}

static void note_init(struct session *session, const struct fuse_buf *request)
{
    const struct fuse_init_in *init = &session->record->init.init;

    memmove(&session->record->init, request->mem, MIN(request->size, sizeof(struct init_request)));
    session->record->init.head.len = sizeof(struct init_request);
    session->maps_direct_files = session->config->cache == CACHE_NONE &&
                                 init->flags & FUSE_INIT_EXT &&
                                 init->flags2 & FLAG2_MAPS_DIRECT_FILES;
}

static void serve(struct session *session, const struct fuse_buf *request,
                  const struct request_record *parked)
{
    struct fuse_in_header *head = request->mem;

    if (is_of_former_replayer(session, (pid_t)head->pid)) {
        const struct fuse_out_header refusal = {sizeof(refusal), -EINTR, head->unique};

        if (write(session->requests_fd, &refusal, sizeof(refusal)) > 0)
            return;
    }
    if (head->opcode == FUSE_INIT)
        note_init(session, request);
    /* Some builds of libfuse never answer a statx. Its arguments begin as those of a getattr. */
    serving.is_statx = head->opcode == OPCODE_STATX;
    if (serving.is_statx)
        head->opcode = FUSE_GETATTR;
    serving.request = request;
    serving.is_parked = parked;
    serving.may_have_acted = parked ? parked->may_have_acted : head->unique & UNIQUE_RESENT;
    serving.interrupted = parked && parked->interrupted;
    fuse_session_process_buf(session->fuse, request);
    serving.request = NULL;
}

void device_serve(struct session *session, const struct fuse_buf *request)
{
    serve(session, request, NULL);
}

void device_serve_parked(struct session *session, struct request_record *record)
{
    serve(session, &(struct fuse_buf){.size = record->length, .mem = record->bytes}, record);
}

bool device_serves_statx(void)
{
    return serving.is_statx;
}

void device_note_end(const struct fs_call *call)
{
    serving.may_have_acted = call->may_have_acted;
    serving.interrupted = call->interrupted;
}

void device_describe_request(struct fs_call *call)
{
    call->may_have_acted = serving.may_have_acted;
    call->interrupted = serving.interrupted;
    call->request = served_header()->unique & ~UNIQUE_RESENT;
    call->is_repeat = serving.is_parked || served_header()->unique & UNIQUE_RESENT;
}

uint32_t device_fix_max_write(struct session *session, uint32_t wanted)
{
    if (!session->record->max_write)
        session->record->max_write = wanted;
    return session->record->max_write;
}

void device_note_replayer(struct session *session)
{
    session->record->replayers[0].process = getpid();
    session->record->replayers[0].thread = gettid();
}

static int clone_device(int device)
{
    int clone = open("/dev/fuse", O_RDWR | O_CLOEXEC);

    if (clone >= 0 && ioctl(clone, FUSE_DEV_IOC_CLONE, &(uint32_t){device}) == 0)
        return clone;
    if (clone >= 0)
        close(clone);
    return device;
}

int device_attach(struct session *session, int device_fd)
{
    static const struct fuse_custom_io calls = {.writev = write_reply, .read = read_request};
    struct ledger *ledger = fs_ledger(session->fs);

    if (session->requests_fd < 0)
        session->requests_fd = clone_device(device_fd);
    session->record = ledger_publish(ledger, ledger_reserve(ledger, sizeof(*session->record)),
                                     LEDGER_SESSION, NULL);
    return fuse_session_custom_io(session->fuse, &calls, device_fd);
}

void device_inherit(struct session *session, const struct ledger *ledger)
{
    const struct session_record *former = ledger_find(ledger, LEDGER_SESSION);
    struct init_request init = former->init;

    session->record->max_write = former->max_write;
    session->record->largest_request = former->largest_request;
    for (size_t i = 1; i < REPLAYERS_KEPT; i++) {
        session->record->replayers[i].process = former->replayers[i - 1].process;
        session->record->replayers[i].thread = former->replayers[i - 1].thread;
    }
    serve(session, &(struct fuse_buf){.size = sizeof(init), .mem = &init},
          &(struct request_record){0});
}

bool mount_resend_requests(int device_fd)
{
    const struct fuse_out_header resend = {.len = sizeof(resend), .error = NOTIFY_RESEND};

#ifdef CIFSCACHE_FAULTS
    if (g_getenv("CIFSCACHE_NO_RESEND"))
        return false;
#endif
    return write(device_fd, &resend, sizeof(resend)) > 0;
}
