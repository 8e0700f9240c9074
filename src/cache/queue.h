/*
 * The changes that wait for the writer thread, and the state of their tickets. Jobs are finished
 * in the order in which they were added. Any thread may call; the lock inside is a leaf.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "cifscache/cache.h"
#include "cifscache/clock.h"

enum job_kind {
    JOB_SAVE_ENTRY,
    JOB_REMOVE_ENTRY,
    JOB_BEGIN_LISTING,
    JOB_END_LISTING,
    JOB_USE_LISTING,
    JOB_PUT,
    JOB_DROP_RANGE,
    JOB_DROP,
    JOB_TOUCH,
    JOB_PIN,
    JOB_UNPIN,
    JOB_CHECK_READ,  /* a range did not read back: forget what is really damaged */
    JOB_CHECK_WRITE, /* the same after a failed write, which is not counted as damage */
    JOB_MARK_VERIFIED,
    JOB_RELEASE, /* passthrough no longer holds this content */
    JOB_SYNC,
    JOB_NOTHING,
};

struct job {
    GList link;
    enum job_kind kind;
    ticket_t ticket;
    uint64_t number; /* a content, an inode or a directory */
    uint64_t size;
    union {
        uint64_t offset;
        uint64_t file;       /* whose hard links may keep a content from being dropped */
        uint64_t file_inode; /* JOB_MARK_VERIFIED: of the data file that was verified */
    };
    uint64_t length;
    struct buffer *data;
    struct cache_entry *entry; /* one allocation, with its strings */
    size_t weight;             /* its memory, without the data */
};

enum queue_state {
    QUEUE_WORKING,
    QUEUE_FAILING, /* jobs wait for a retry, and puts are refused */
    QUEUE_OFF,     /* jobs are lost at once */
};

struct queue {
    _Atomic ticket_t done;
    pthread_mutex_t lock; /* guards what follows */
    pthread_cond_t work;
    pthread_cond_t progress;
    enum queue_state state;
    GQueue jobs;
    usec_t oldest; /* when the first of `jobs` came */
    ticket_t last;
    GArray *lost;        /* ranges of tickets, in order */
    uint64_t data_bytes; /* these two count the jobs that have been taken, too */
    uint64_t job_bytes;
    bool hurried;
    bool closing;
    bool needs_reset;
};

void queue_init(struct queue *queue);
void queue_clear(struct queue *queue);

/* Copies the job, and takes over its entry. Gives 0 for a put that is refused. */
ticket_t queue_add(struct queue *queue, const struct job *job);

int queue_wait(struct queue *queue, ticket_t ticket);
bool queue_is_behind(struct queue *queue);
bool queue_is_working(struct queue *queue);
void queue_request_reset(struct queue *queue);
void queue_close(struct queue *queue);

/* The rest is for the writer thread. */

struct queue_news {
    bool closing;
    bool needs_reset;
};

/*
 * Takes the queued jobs once a batch is due, or at `deadline`. A failing queue always waits for
 * `deadline`, unless it is closed or needs a reset.
 */
struct queue_news queue_take(struct queue *queue, usec_t deadline, GQueue *jobs);

/* Frees `jobs`, which are the oldest, and makes their tickets done. The queue then works. */
void queue_finish(struct queue *queue, GQueue *jobs);

/* Puts `jobs` back in front for a retry. The queue is then failing. */
void queue_return(struct queue *queue, GQueue *jobs);

void queue_lose(struct queue *queue, ticket_t ticket);

/*
 * Marks all changes as lost, and new ones too until the next queue_finish(). The writer thread must
 * not be holding any jobs.
 */
void queue_turn_off(struct queue *queue);
