/* The calls of programs, with POSIX's rules. */
#include "core/process.h"
#include "private.h"

/* A server cannot tell us when a lock is free without our taking it, so a wait asks again. */
#define POLL_MIN (2 * MILLISECOND)
#define POLL_MAX (200 * MILLISECOND)
#define RELEASE_LAG (20 * MILLISECOND)
#define DEADLOCK_DEPTH_MAX 10
#define LOCKED_FILES_MAX 65536

/* An owner of fcntl() locks waits for another on this machine. */
struct wait {
    uint64_t owner;
    uint64_t blocker;
};

static struct owner wish_of(const struct fs_call *call, const struct fs_file_lock *lock)
{
    return (struct owner){
        .id = lock->owner,
        .is_flock = lock->is_flock,
        .pid = lock->pid,
        .group = lock->is_flock ? thread_group(call->pid) : 0,
        .handle = call->handle,
        .request = call->request,
        .may_be_closed = lock->closes_silently,
    };
}

/* A lock that reaches into the reserved bytes takes the last one before them. */
static struct lock_range range_of(const struct fs_file_lock *lock)
{
    if (lock->is_flock)
        return (struct lock_range){LOCK_FLOCK, LOCK_FLOCK + 1, lock->range.type};
    return (struct lock_range){MIN(lock->range.start, LOCK_RESERVED - 1),
                               MIN(lock->range.end, LOCK_RESERVED), lock->range.type};
}

static int await_release(struct locked_file *file, struct fs_call *call)
{
    uint64_t goal = file->releases_asked;
    int error = 0;

    while (file->releases_done < goal && !error)
        error = sleep_on(file->fs, call, file);
    return error;
}

/* Hands the attempt to the keeper. No other may be under way. */
static int run_attempt(struct locked_file *file, struct fs_call *call, struct attempt wanted)
{
    struct attempt *attempt = g_memdup2(&wanted, sizeof(wanted));
    int error = 0;

    file->attempt = attempt;
    keeper_start(file);
    while (!attempt->done && !error)
        error = sleep_on(file->fs, call, file);
    if (!attempt->done) {
        attempt->abandoned = true;
        return error;
    }
    error = attempt->error;
    g_free(attempt);
    return error;
}

/* The kernel reports the end of a handle only after close() has returned. May sleep. */
static const struct owner *find_blocker(struct locked_file *file, struct fs_call *call,
                                        const struct owner *wish, struct lock_range range)
{
    usec_t deadline = clock_now() + RELEASE_LAG;
    const struct owner *blocker;

    locked_file_check_tenure(file);
    if (file->fs->kernel.hides_opens && owner_in_the_way(file, wish, range) && holders_check(file))
        keeper_release(file);
    while ((blocker = owner_in_the_way(file, wish, range)) && blocker->may_be_closed &&
           clock_now() < deadline && !sleep_until(file->fs, call, file, deadline))
        continue;
    return blocker;
}

/* Sleeps until either `*blocker` is in the way, or the keeper is free for an attempt. */
static int await_turn(struct locked_file *file, struct fs_call *call, const struct owner *wish,
                      struct lock_range range, const struct owner **blocker)
{
    int error = 0;

    while (!error && !(*blocker = find_blocker(file, call, wish, range)) && file->attempt)
        error = sleep_on(file->fs, call, file);
    return error;
}

static int test_once(struct locked_file *file, struct fs_call *call, struct fs_file_lock *lock)
{
    struct attempt attempt = {wish_of(call, lock), range_of(lock), REMOTE_TEST,
                              .may_be_offline = true};
    const struct owner *blocker = NULL;
    int error = await_turn(file, call, &attempt.wish, attempt.range, &blocker);

    if (error || !blocker)
        return error ? error : run_attempt(file, call, attempt);
    lock->range = *lock_ranges_conflict(blocker->ranges, attempt.range);
    lock->range.end = lock->range.end == LOCK_RESERVED ? LOCK_TO_END : lock->range.end;
    lock->pid = blocker->pid;
    return -EBUSY;
}

/* The server tells neither whose lock is in the way nor how far that reaches. */
int locks_test(struct fs *fs, struct fs_call *call, struct node *node, struct fs_file_lock *lock)
{
    g_autoptr(LockedFile) file = locked_file_enter(fs, node);
    int error = test_once(file, call, lock);

    if (error == -EAGAIN && lock->range.type == LOCK_TYPE_EXCLUSIVE) {
        lock->range.type = LOCK_TYPE_SHARED;
        if (!(error = test_once(file, call, lock))) {
            lock->pid = 0;
            return 0;
        }
    }
    if (error == -EAGAIN)
        lock->pid = 0;
    if (!error || error == -EAGAIN)
        lock->range.type = error ? LOCK_TYPE_EXCLUSIVE : LOCK_TYPE_NONE;
    return error == -EAGAIN || error == -EBUSY ? 0 : public_error(error);
}

static bool would_deadlock(const struct locks *locks, struct wait wait)
{
    const GList *link = locks->waits.head;

    for (unsigned depth = 0; link && depth < DEADLOCK_DEPTH_MAX;) {
        const struct wait *other = link->data;

        link = link->next;
        if (other->owner != wait.blocker)
            continue;
        if (other->blocker == wait.owner)
            return true;
        wait.blocker = other->blocker;
        link = locks->waits.head;
        depth++;
    }
    return false;
}

static int await_owner(struct locked_file *file, struct fs_call *call, const struct owner *wish,
                       const struct owner *blocker)
{
    struct locks *locks = file->fs->locks;
    struct wait wait = {wish->id, blocker->id};
    GList link = {.data = &wait};

    if (!wish->is_flock && would_deadlock(locks, wait))
        return -EDEADLK;
    if (!wish->is_flock)
        g_queue_push_head_link(&locks->waits, &link);

    int error = sleep_on(file->fs, call, file);
    if (!wish->is_flock)
        g_queue_unlink(&locks->waits, &link);
    return error;
}

/* Rivals pause for different times, so that they do not meet again. */
static int pause_between_polls(struct fs *fs, struct fs_call *call, usec_t waited)
{
    usec_t longest = CLAMP(waited / 4, POLL_MIN, POLL_MAX);

    return sleep_until(fs, call, call, clock_now() + g_random_int_range(0, (int)longest));
}

static bool is_lost(const struct locked_file *file, const struct owner *wish)
{
    const struct owner *owner = owner_find(file, wish->id, wish->is_flock);

    return owner && owner->standing == STANDING_LOST;
}

/* As in Linux, a flock() that cannot be converted is gone, or two who try would wait for ever. */
static void drop_flock(struct locked_file *file, const struct owner *wish)
{
    struct owner *owner = wish->is_flock ? owner_find(file, wish->id, true) : NULL;

    if (owner && owner->standing != STANDING_LOST) {
        owner_remove(file, owner);
        keeper_release(file);
    }
}

static int gain(struct locked_file *file, struct fs_call *call, struct attempt attempt, bool waits)
{
    struct fs *fs = file->fs;
    usec_t began = clock_now();
    int error = 0;

    attempt.flags = waits ? REMOTE_POLLS : 0;
    attempt.may_be_offline = !fs->config->hard;
    while (!error) {
        const struct owner *blocker = NULL;

        if ((error = await_turn(file, call, &attempt.wish, attempt.range, &blocker)))
            break;
        if (is_lost(file, &attempt.wish))
            return -EIO;
        error = blocker ? -EAGAIN : run_attempt(file, call, attempt);
        /* The locks of other owners are lost, and the next try goes without them. */
        if (error == -REMOTE_ELOST && clock_now() - began < fs->config->timeout) {
            error = 0;
            continue;
        }
        /* One who knows that another machine has the lock goes on waiting through an outage. */
        bool is_away = error == -EHOSTDOWN && (fs->config->hard || !attempt.may_be_offline);
        if (error == -EAGAIN)
            drop_flock(file, &attempt.wish);
        if (!is_away && (error != -EAGAIN || !waits))
            break;
        call->is_impatient = true;
        attempt.may_be_offline &= blocker != NULL;
        error = blocker ? await_owner(file, call, &attempt.wish, blocker)
                        : pause_between_polls(fs, call, clock_now() - began);
    }
    call->is_impatient = false;
    return error;
}

/* Whether the file would still be within the limit. A lock can split another in two. */
static bool has_room(const struct locked_file *file, const struct owner *owner,
                     struct lock_range range)
{
    g_autoptr(GArray) after = owner ? g_array_copy(owner->ranges) : lock_ranges_new();
    unsigned count = 0;

    lock_ranges_set(after, range);
    FOR_EACH_OWNER(other, file)
        count += other == owner ? 0 : other->ranges->len;
    return count + after->len <= REMOTE_LOCKS_MAX || (owner && after->len <= owner->ranges->len);
}

/* A call that fails must not leave a lock behind that its program will never give up. */
static int finish_gain(struct locked_file *file, struct fs_call *call, const struct owner *wish,
                       bool is_first)
{
    struct fs_call patient;
    fs_call_init(&patient, call->pid);

    struct fs_call *waiter = is_first ? call : &patient;
    int error = await_release(file, waiter) ?: kernel_await_fence(file->fs, waiter, file->node);
    struct owner *owner = error ? owner_find(file, wish->id, wish->is_flock) : NULL;

    if (owner && is_first) {
        owner_remove(file, owner);
        keeper_release(file);
    }
    return error;
}

static int set_lock(struct locked_file *file, struct fs_call *call, struct attempt attempt,
                    bool waits)
{
    struct fs *fs = file->fs;
    bool unlocks = attempt.range.type == LOCK_TYPE_NONE;
    int error = fs->kernel.hides_opens && !unlocks ? holders_find(fs, file->ino, &attempt.wish) : 0;
    struct owner *owner = owner_find(file, attempt.wish.id, attempt.wish.is_flock);

    ASSERT_LOCKED();
    if (error || !has_room(file, owner, attempt.range))
        return error ? error : -ENOLCK;
    /* Its program has never heard of the lock, so it has lost nothing. */
    if (owner && owner->standing == STANDING_LOST && call->is_repeat &&
        owner->request == call->request)
        owner_remove(file, g_steal_pointer(&owner));
    if (owner && !unlocks && owner->standing == STANDING_LOST)
        return -EIO;
    if (!unlocks && !(owner && lock_ranges_cover(owner->ranges, attempt.range)))
        return gain(file, call, attempt, waits) ?: finish_gain(file, call, &attempt.wish, !owner);
    /* The lock passes to this handle, since the end of its last one may yet be reported. */
    if (owner) {
        attempt.wish.standing = owner->standing;
        owner_set(file, unlocks ? owner : &attempt.wish, attempt.range);
    }
    keeper_release(file);
    return await_release(file, call)
               ?: call->is_repeat ? kernel_await_fence(fs, call, file->node)
                                  : 0;
}

int locks_set(struct fs *fs, struct fs_call *call, struct node *node,
              const struct fs_file_lock *lock, bool waits)
{
    bool is_new = !locked_file_find(fs, node->ino);

    if (is_new && lock->range.type == LOCK_TYPE_NONE)
        return 0;
    if (is_new && g_hash_table_size(fs->locks->files) >= LOCKED_FILES_MAX)
        return -ENOLCK;

    g_autoptr(LockedFile) file = locked_file_enter(fs, node);
    locked_file_check_tenure(file);

    int error = set_lock(
        file, call, (struct attempt){.wish = wish_of(call, lock), .range = range_of(lock)}, waits);
    return error == -EAGAIN ? error : public_error(error);
}

int locks_note_close(struct fs *fs, struct fs_call *call, struct node *node, uint64_t owner)
{
    const struct fs_file_lock all = {.owner = owner, .range = {0, LOCK_TO_END, LOCK_TYPE_NONE}};
    const struct locked_file *file = locked_file_find(fs, node->ino);

    if (!file)
        return 0;
    FOR_EACH_OWNER(each, file)
        each->may_be_closed |= each->handle == call->handle;
    return owner_find(file, owner, false) ? locks_set(fs, call, node, &all, false) : 0;
}

void locks_note_release(struct fs *fs, struct node *node, const struct fs_handle *handle)
{
    struct locked_file *file = locked_file_find(fs, node->ino);

    if (!file)
        return;
    FOR_EACH_OWNER(owner, file) {
        if (owner->handle == handle)
            owner_remove(file, owner);
    }
    file->used_at = clock_now();
    keeper_release(file);
}

static struct locked_file *find_release(const struct fs *fs, const struct node *node)
{
    GHashTableIter files;
    void *each;

    g_hash_table_iter_init(&files, fs->locks->files);
    while (node && g_hash_table_iter_next(&files, NULL, &each)) {
        struct locked_file *file = each;

        if (!file->owners.length && file->releases_done < file->releases_asked &&
            node_is_within(file->node, node))
            return file;
    }
    return NULL;
}

int locks_await_releases(struct fs *fs, struct fs_call *call, const struct node *node)
{
    int error = 0;

    for (struct locked_file *found; !error && (found = find_release(fs, node));) {
        g_autoptr(LockedFile) file = found;

        file->users++;
        error = await_release(file, call);
    }
    return error;
}
