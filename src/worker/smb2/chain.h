/* Steps on one file, and how they become messages. smb2.h has the invariants. */
#pragma once

#include "parse.h"
#include "samba/samba.h"

/* From an operation or a continuation: a chain is on its way, and the call is not over. */
#define CHAIN_SENT 1
/* For the replies that are never long. */
#define SMALL_ROOM 4096

struct file {
    bool open;
    struct smb2_file_id id;
    struct file_facts facts; /* at the open, or at the last query */
    uint32_t rights;         /* all that we may do to it, if that was asked for and told */
    bool written;            /* so that a failure to close it can lose something */
    bool has_old_facts;      /* we have changed it since they were read */
    bool end_is_locked;

    uint32_t lease;
    struct smb2_lease_key lease_key;
    bool is_broken; /* the lease is, though it may hold until we answer */
    bool owes_acknowledgement;
    /* Until then, the lease shows that `facts` still hold. 0 without one. */
    usec_t exclusive_until;

    struct locks *locks; /* of a lock handle; belongs to lock.c */

    /* These belong to handles.c. */
    uint32_t number;
    GQueue turns;
    unsigned users;
    bool is_used_alone;
};

struct step {
    enum smb2_command command;
    bool optional;   /* its failure does not stop the chain */
    bool waits;      /* it is sent only once the steps before it are done */
    bool bursts;     /* it goes in a message of its own, side by side with its like */
    bool identifies; /* its answer tells the file's facts */
    /* READ and WRITE. After a READ, `length` is what has arrived. */
    uint64_t offset;
    uint32_t length;
    uint8_t *data;
    /* Queries, SET_INFO and IOCTL. */
    uint8_t type;
    uint32_t class; /* or the IOCTL's code, or the filter of a CHANGE_NOTIFY */
    uint32_t room;  /* the most that is wanted; the server's limits may lower it */
    GBytes *input;  /* owned */

    /* The results are good until the chain gets its next step. */
    bool done;
    uint32_t status;
    struct bytes output;

    /* The rest belongs to chain.c, answer.c and message.c. */
    struct chain *chain;
    GList link;
    bool in_compound;
    bool was_last;
    struct packet packet;
    union {
        struct smb2_create create;
        struct smb2_close close;
        struct smb2_read read;
        struct smb2_write write;
        struct smb2_ioctl ioctl;
        struct smb2_query_directory list;
        struct smb2_change_notify notify;
        struct smb2_query_info query;
        struct smb2_set_info set;
        struct smb2_lock lock;
        struct smb2_lease_acknowledgement acknowledgement;
    } body;
};

/* Returns CHAIN_SENT, or the outcome of the call. */
typedef int continuation(struct chain *chain);

/* How the file is opened, if a step needs it and it is not open. */
struct opening {
    const char *path;
    uint32_t access; /* beyond the reading of attributes */
    uint32_t options;
    bool creates;
    uint32_t lease; /* that is asked for, where there are any */
    bool asks_rights;
    bool is_of_today; /* also on a mount of a snapshot */
};

struct chain {
    struct call *call;
    struct file *file; /* a handle of the daemon's, or one of `own` */
    struct file own[2];
    struct opening opening;
    void *state; /* the operation's; freed with the chain */
    /* Runs if a CHANGE_NOTIFY has been accepted, and has nothing to report yet. */
    void (*on_pending)(struct chain *chain);

    /* A WRITE relies on a lock or a lease. It gets STATUS_FILE_INVALID in place of a reopening. */
    bool is_bound_to_handle;

    /* The results. */
    uint32_t status; /* of the first step that failed */
    enum smb2_command failed;
    bool closed_with_facts;
    struct file_facts closed; /* without the id */

    /* The rest belongs to chain.c, answer.c and message.c. */
    struct file *handle;
    void (*on_end)(struct file *handle);
    GQueue steps;
    continuation *then;
    unsigned unanswered;
    bool finished;
    bool in_steps;
    bool reopens;
    unsigned redone;
    usec_t sent_at;
    usec_t declined_since; /* when the server began to say "try again", or 0 */
    usec_t paused_until;
    /* The step that a compound did not serve, until it has been answered alone. */
    const struct step *suspect;
    uint32_t suspect_status;
    bool suspect_was_last;
    GList waiting;
    /* How the call is to end, once its own files are closed. */
    struct {
        int outcome;
        struct file *file;
    } ending;
};

/* chain.c */
/* Starts a call. It ends when `first` or a later continuation returns anything but CHAIN_SENT. */
void chain_begin(struct call *call, continuation *first);
/* The same on a handle of the daemon's. `on_end` runs after the reply. */
void chain_begin_on(struct call *call, struct file *handle, continuation *first,
                    void (*on_end)(struct file *handle));
struct step *chain_add(struct chain *chain, struct step step);
/* Adds a CREATE unless the file is open. */
void chain_open(struct chain *chain, struct opening opening);
/* The file is closed even if an earlier step fails. */
struct step *chain_close(struct chain *chain);
/* Adds a query that brings the file's facts up to date. */
void chain_identify(struct chain *chain);
struct step *chain_set(struct chain *chain, uint8_t class, struct bytes value);
/* Returns CHAIN_SENT. */
int chain_send(struct chain *chain, continuation *then);
/* Returns CHAIN_SENT, and runs `then` after a pause. */
int chain_pause(struct chain *chain, continuation *then, usec_t duration);
/* The same, for a pause that grows with the time already `waited`. */
int chain_retry(struct chain *chain, continuation *then, usec_t waited);
/* The errno of the first step that failed, or 0. */
int chain_error(const struct chain *chain);
/* Adds up what the chain's READs have brought, as far as it has no gap. */
uint32_t chain_bytes_read(const struct chain *chain);
/* The Nth step of that kind, or NULL. */
const struct step *chain_find(const struct chain *chain, enum smb2_command command, unsigned n);
/* Keeps `length` bytes in a transfer, and puts the rest into a step behind it. */
void step_split(struct step *step, uint32_t length);
/* Sends what the credits allow. Call it after every event. */
void chains_pump(void);

/* answer.c */
/* For a step that the server has served, well or not. */
void step_take_answer(struct step *step);
/* Fails the chain too, unless the step is optional. */
void step_fail(struct step *step, uint32_t status);
/* Whether its status only says that there is nothing more. */
bool step_is_end(const struct step *step);
/* Whether a reply to a CREATE has come without the file's id. */
bool server_lacks_file_ids(void);

/* pause.c: chains that the server has told to try again. */
void pauses_start(void);
/* False if the chain has been trying for too long. If so for the whole server, does not return. */
bool pause_is_allowed(struct chain *chain, uint32_t status);
void pause_begin(struct chain *chain);
void pause_for(struct chain *chain, usec_t duration);
/* A chain whose pause is over, or NULL. */
struct chain *pause_take_due(void);

/* message.c: what this server takes in one message. */
/* Lowers the sizes of a step that is about to be sent. Returns how much of a transfer fits. */
uint32_t step_fit(struct step *step);
/*
 * Sends the message that begins with `first`, and returns how many steps it has, or 0 if it has to
 * wait for credits. With `must`, no answer is on its way that could bring any.
 */
unsigned message_send(struct step *first, bool must, void (*answered)(struct packet *packet));
/* The step has worked alone, after it had failed in a compound. */
void message_note_refusal(struct wire_reply *reply, enum smb2_command command, bool was_last);
void message_note_success(const struct step *step);
/* Tells the sizes to follow the credits that are left. */
void message_note_shortage(void);

/* encode.c: fills in the step's packet. `file` is ignored by a CREATE. */
void step_encode(struct step *step, struct smb2_file_id file);
/* What follows the body of a CREATE, or NULL if the path cannot be spelled. */
GBytes *encode_create_input(const struct opening *opening, const struct smb2_lease_key *key,
                            uint32_t *name_bytes);
GBytes *encode_lock_input(const struct lock_range *ranges, unsigned count, bool unlocks);

#define FOR_EACH_STEP(each, chain)                                                                 \
    for (struct step * (each) = (chain)->steps.head ? (chain)->steps.head->data : NULL; (each);    \
         (each) = step_next(each))

/* Tells the daemon about one of its handles. */
static inline void file_report(const struct file *handle, enum wire_kind kind)
{
    ipc_send(&(struct wire_reply){.kind = kind, .value = handle->number});
}

static inline struct step *step_next(const struct step *step)
{
    return step->link.next ? step->link.next->data : NULL;
}

static inline bool step_is_transfer(const struct step *step)
{
    return step->command == SMB2_READ || step->command == SMB2_WRITE;
}

/* Stands for the file that the compound opens, or for none. */
#define NO_FILE_ID ((struct smb2_file_id){{UINT64_MAX, UINT64_MAX}})
