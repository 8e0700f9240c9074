/*
 * The guardian is the process that the user has started. It runs one daemon after another, and
 * between them holds all that keeps the mount alive. A daemon can be of a later version, so these
 * messages never change their meaning.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* In the environment of a successor: the number of its socket to the guardian. */
#define GUARDIAN_VARIABLE "CIFSCACHE_GUARDIAN"

/* What one daemon leaves to the next. The last may be missing. */
enum estate {
    ESTATE_DEVICE,
    ESTATE_LISTENER,
    ESTATE_LEDGER,
    ESTATE_RECIPE,
    ESTATE_REQUESTS,
    ESTATE_COUNT,
};

enum note_kind {
    /* From a daemon to the guardian. */
    NOTE_SERVING = 1,    /* with its estate */
    NOTE_NOTIFY,         /* `text` is for systemd */
    NOTE_STOPPING,       /* the mount ends */
    NOTE_CALL_SUCCESSOR, /* with a socket for it */
    NOTE_DISMISS_SUCCESSOR,
    NOTE_LEAVING, /* it has handed over, and is about to exit */
    /* From the guardian to a successor. */
    NOTE_STAND_BY,  /* with the ledger, the recipe, and the socket of a predecessor that lives */
    NOTE_TAKE_OVER, /* with the estate */
    /* Between a daemon and its successor. */
    NOTE_ORDER, /* with a struct restart_order in a file */
    NOTE_READY,
    NOTE_REFUSAL, /* `text` is the cause */
    NOTE_BEQUEST, /* with a struct bequest */
};

struct note {
    uint32_t kind; /* 0 once the peer is gone */
    uint32_t is_orderly;
    uint32_t restarts;
    uint32_t crashes;
    uint64_t device;
    char text[1024];
};

int note_send(int socket, struct note note, const int *fds, size_t count);
int note_send_text(int socket, enum note_kind kind, const char *text);
struct note note_receive(int socket, int *fds, size_t count);

/*
 * Forks the first daemon, in which it returns GO_ON and the socket to the guardian. In the guardian
 * it returns the exit code, once the mount has ended. Call it with the ending signals blocked.
 */
int guardian_run(const char *source, const char *mount_point, bool foreground, int *socket);
