/*
 * One mount, served by one daemon after another. Each keeps a ledger of what the kernel knows: its
 * inodes, its open files and their locks. All of these calls block.
 */
#pragma once

#include "cifscache/fs.h"
#include "cifscache/ledger.h"

struct ledger *fs_ledger(struct fs *fs);
/* The journal that a successor has to take, or NULL. */
const char *fs_journal_folder(struct fs *fs);

/* The successor */

/*
 * The first half of fs_new(), which a predecessor does not notice. It fails only if the server
 * `must_answer`.
 */
int fs_log_in(const struct config *config, bool must_answer, struct fs **result, char **cause);

struct fs_legacy {
    const struct ledger *ledger;
    bool is_orderly;        /* the predecessor has called fs_hand_over() */
    const GArray *bequests; /* which has returned these */
};

/* The second half, once the predecessor is gone. fs_attach() then corrects the kernel's caches. */
int fs_take_over(struct fs *fs, const struct fs_legacy *legacy, char **cause);

/* The predecessor, in this order */

/* Sends what waits in memory, while programs go on. -EHOSTDOWN if it waits out an outage. */
int fs_prepare_to_leave(struct fs *fs, bool *is_online);
/* Calls that wait for long now end with -ENOTCONN, and are for the successor to repeat. */
void fs_pause(struct fs *fs);
/*
 * Once no call is left. Returns an array of struct bequest. The filesystem stays locked, and the
 * process must exit: a thread may be blocked on a request that only the successor will answer.
 */
GArray *fs_hand_over(struct fs *fs);
