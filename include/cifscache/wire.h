/*
 * What the daemon and cifscache-worker say to each other. Both come from one build, or from two
 * with the same LEDGER_FORMAT, so messages are plain structures on SOCK_SEQPACKET sockets.
 *
 * The daemon sends the zygote one wire_setup and then wire_commands. A worker first reports its
 * login, then answers wire_requests in any order. It parses what the network sends, so the daemon
 * trusts nothing that it writes, in a message or in the shared memory.
 */
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <stdint.h>

#include "cifscache/remote.h"

#define WIRE_CONTROL_FD 3           /* the zygote's socket */
#define WIRE_SLOTS 512              /* workers of one mount */
#define WIRE_HANDLES 768            /* open files of one worker */
#define WIRE_NO_HANDLE WIRE_HANDLES /* the request opens its file, and closes it again */
#define WIRE_DATA_BYTES (UINT32_C(32) << 20)
#define WIRE_LISTING_MAX 8000000 /* entries */
#define WIRE_TARGETS_MAX 32      /* of a DFS link */
#define WIRE_TEXT_MAX 256        /* libsmbclient's limit for each part of a login, with the NUL */
#define WIRE_MESSAGE_MAX 65536
#define WIRE_BEAT (200 * MILLISECOND)
#define WIRE_PASSWORD_RETRY (900 * SECOND) /* too seldom to lock an account */

/* False if it does not fit. */
#define WIRE_SET_TEXT(field, text) (g_strlcpy(field, text, sizeof(field)) < sizeof(field))

struct wire_setup {
    char version[32];
    char server[WIRE_TEXT_MAX];
    char address[WIRE_TEXT_MAX]; /* what to resolve in place of `server` */
    char ticket_cache[PATH_MAX]; /* a value for KRB5CCNAME, or "" */
    char min_protocol[16];
    char max_protocol[16];
    usec_t timeout;
    int64_t snapshot;
    uint32_t read_max; /* of one SMB request; 0 for the server's limit */
    uint32_t write_max;
    uint32_t uid; /* whom to become, if started as root */
    uint32_t gid;
    uint16_t port;
    uint8_t security; /* enum security */
    bool sign;
    bool seal;
    bool leases;
    bool domain_auto;
    bool copies_tickets; /* `uid` cannot open the ticket cache itself */
};

struct wire_login {
    char username[WIRE_TEXT_MAX];
    char password[WIRE_TEXT_MAX];
    char domain[WIRE_TEXT_MAX];
    /* The mount's own, or the target of a DFS link. */
    char server[WIRE_TEXT_MAX];
    char share[4 * WIRE_TEXT_MAX];
    uint8_t backend;      /* enum backend */
    bool share_is_direct; /* an earlier login found that it is no proxy for another */
    bool probes;          /* the login counts only if the server also answers a request */
};

/* The descriptors that come with a spawn. The last is optional. */
enum wire_descriptor {
    WIRE_FD_SOCKET,
    WIRE_FD_SHARED,
    WIRE_FD_TICKETS,
    WIRE_FD_COUNT,
};

/*
 * Kills the worker in `slot`, if there is one. If `login` and the descriptors are sent too, it
 * starts another there.
 */
struct wire_command {
    uint32_t slot;
    struct wire_login login;
};

struct wire_shared {
    _Atomic int64_t alive_at;   /* renewed every WIRE_BEAT while the process runs */
    _Atomic int64_t heard_at;   /* when the server last sent data, or took some of a long write */
    _Atomic int64_t cpu_time;   /* that the process had used at its last beat */
    _Atomic uint32_t committed; /* no request with a higher id has changed the share */
    _Atomic bool checking;      /* it is trying out Samba's private calls */
    _Alignas(4096) uint8_t data[WIRE_DATA_BYTES]; /* the daemon gives each request a part */
};

/* Operations beyond enum remote_op. */
#define WIRE_CLOSE (REMOTE_LOCK + 1) /* closes `handle` */
#define WIRE_YIELD (REMOTE_LOCK + 2) /* sends the locks of `handle`, and gives up its lease */
#define WIRE_WATCH (REMOTE_LOCK + 3) /* answered only if it fails */
#define WIRE_OP_COUNT (WIRE_WATCH + 1)

/* Beside enum remote_flag: each SMB request goes in a message of its own. */
#define WIRE_IN_STEPS (1U << 16)
/* In place of REMOTE_ONCE, on a lock handle: all that a close would do, but for closing. */
#define WIRE_FINISH (1U << 17)
#define WIRE_READ_ONLY (1U << 18) /* LOCK: the mount never writes */

#define INTENT_TIME_STEPS (INTENT_SET_MTIME | INTENT_SET_ATIME)
#define INTENT_ATTRIBUTE_STEPS (INTENT_SET_READONLY | INTENT_TIME_STEPS | INTENT_MTIME_IF_ALLOWED)
#define INTENT_DATA_STEPS (INTENT_CREATE | INTENT_CUT | INTENT_RESIZE | INTENT_ZERO)

/* Whether a WRITE of `length` bytes may change the file, which makes it unsafe to repeat. */
static inline bool intent_changes_file(const struct remote_intent *intent, uint64_t length)
{
    return length || intent->steps & ~(INTENT_IF_UNCHANGED | INTENT_BY_NAME | INTENT_APPEND);
}

/* Whether attributes are all that it changes, so that it needs no right to write data. */
static inline bool intent_sets_only_attributes(const struct remote_intent *intent, uint64_t length)
{
    return !length && intent->steps & INTENT_ATTRIBUTE_STEPS &&
           !(intent->steps & INTENT_DATA_STEPS);
}

/* Followed by two paths within the share, in the server's names, each with its NUL. */
struct wire_request {
    uint32_t id; /* rises */
    uint32_t op;
    uint32_t flags;  /* enum remote_flag */
    uint32_t handle; /* opened first, unless it is open */
    uint32_t data;   /* where its data is, or goes, in the shared memory */
    uint64_t offset;
    uint64_t to_offset;
    uint64_t length;
    uint64_t source_id; /* of a COPY */
    struct remote_intent intent;
};

enum wire_kind {
    WIRE_LOGIN,    /* `value` is an enum wire_outcome */
    WIRE_DONE,     /* `value` is the count of bytes read */
    WIRE_ENTRIES,  /* records, with more to come */
    WIRE_CHANGES,  /* records */
    WIRE_ARMED,    /* the watch is armed: for the first time, or after it lost events */
    WIRE_PROGRESS, /* a long request has come a step further */
    /* Records: the path of a DFS link, then its targets. `value` is their lifetime in seconds. */
    WIRE_REFERRAL,
    WIRE_LOST, /* the connection is gone, and the worker ends */
    /* About the handle whose number is `value`. */
    WIRE_BREAK, /* another client waits for its lease, or has written */
    WIRE_LOCKS_LOST,
    WIRE_KIND_COUNT,
};

enum wire_outcome {
    LOGIN_OK,
    LOGIN_UNKNOWN_HOST,
    LOGIN_UNREACHABLE,
    LOGIN_CROWDED,     /* the server has no session to spare */
    LOGIN_UNAVAILABLE, /* it has failed the login, and not for anything about the account */
    LOGIN_REFUSED,
    LOGIN_LOCKED,
    LOGIN_EXPIRED,
    LOGIN_RESTRICTED,
    LOGIN_NO_TICKET,
    LOGIN_DENIED, /* the login is good, but not for this share */
    LOGIN_NO_SHARE,
    LOGIN_NO_DIALECT,
    LOGIN_NO_ENCRYPTION,
    LOGIN_NO_SMB2,   /* backend=smb2, and the server speaks SMB1 */
    LOGIN_BAD_SAMBA, /* its private calls have misbehaved */
    LOGIN_NO_WORKER, /* a fault of this machine */
    LOGIN_OUTCOME_COUNT,
};

enum wire_reply_flag {
    REPLY_HANDLE_OPEN = 1 << 0, /* the request's handle is open now */
    REPLY_SHARE_IS_DIRECT = 1 << 1,
    REPLY_SMB2 = 1 << 2, /* of a login: that is the worker's backend */
    REPLY_WAS_COMPOUND = 1 << 3,
    REPLY_CLOSE_FAILED = 1 << 4, /* or a flush: the server may lose what it has accepted */
    REPLY_UNTOUCHED = 1 << 5,    /* a WRITE failed before its first change */
    REPLY_UNSENT = 1 << 6,       /* the server was not asked */
    REPLY_HIT_LOCK = 1 << 7,
    /* Of a LOCK or a YIELD. */
    REPLY_HOLDS_LOCKS = 1 << 8,
    REPLY_LEASED = 1 << 9,
    REPLY_UNDISTURBED = 1 << 10,
    REPLY_READ_ONLY = 1 << 11, /* the handle that it has opened cannot write */
    REPLY_WRITE_PROTECTED = 1 << 12,
    REPLY_DELETE_PENDING = 1 << 13,
    REPLY_ALL_FLAGS = (1 << 14) - 1,
};

struct wire_reply {
    uint32_t kind;
    uint32_t id;
    int32_t error;
    uint32_t value;
    uint32_t trips;  /* the fewest round trips that the request can have taken */
    uint32_t flags;  /* enum wire_reply_flag */
    uint32_t status; /* the NT status of a failed login */
    /* What the server has shown of itself: a bit for each enum trait. */
    uint16_t has_traits;
    uint16_t lacks_traits;
    uint64_t total_bytes;
    uint64_t free_bytes;
    int64_t born_by;
    struct attr attr;
};

static inline void reply_note_trait(struct wire_reply *reply, enum trait trait, bool value)
{
    *(value ? &reply->has_traits : &reply->lacks_traits) |= 1U << trait;
}

/* The actions of a change. All but the last are numbered as in SMB. */
enum wire_action {
    ACTION_ADDED = 1,
    ACTION_REMOVED,
    ACTION_MODIFIED,
    ACTION_OLD_NAME,
    ACTION_NEW_NAME,
    ACTION_ATTRIBUTES,
};

/* Records follow a wire_reply without padding. Each is followed by a name and its NUL. */
struct wire_record {
    struct attr attr; /* of an entry */
    uint32_t action;  /* of a change */
    uint32_t name_size;
};
