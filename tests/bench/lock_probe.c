/*
 * For LD_PRELOAD: adds up how long each mutex is held and waited for, in a file that is named by
 * LOCK_PROBE and the process id. Only the holder of a mutex writes its figures.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define MUTEXES_MAX 4096
#define REAL(name)                                                                                 \
    ({                                                                                             \
        static typeof(name) *real;                                                                 \
        real ? real : (real = dlsym(RTLD_NEXT, #name));                                            \
    })

struct figures {
    _Atomic uintptr_t mutex;
    uint64_t taken;
    uint64_t held_ns;
    uint64_t waited_ns;
    uint64_t since;
};

static struct figures *table;

static void open_table(void)
{
    char path[4096];

    snprintf(path, sizeof(path), "%s%d", getenv("LOCK_PROBE"), getpid());

    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    void *memory =
        file < 0 || ftruncate(file, MUTEXES_MAX * sizeof(*table))
            ? MAP_FAILED
            : mmap(NULL, MUTEXES_MAX * sizeof(*table), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    table = memory == MAP_FAILED ? NULL : memory;
    if (file >= 0)
        close(file);
}

__attribute__((constructor)) static void start(void)
{
    open_table();
    pthread_atfork(NULL, NULL, open_table);
}

static uint64_t now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

/* A mutex whose place is taken goes uncounted. Those that live long come first. */
static struct figures *figures_of(const pthread_mutex_t *mutex)
{
    static _Thread_local struct figures uncounted;
    struct figures *place = table ? &table[(uintptr_t)mutex / 8 % (MUTEXES_MAX - 3)] : NULL;
    uintptr_t owner = place ? place->mutex : 1;

    if (!owner && atomic_compare_exchange_strong(&place->mutex, &owner, (uintptr_t)mutex))
        return place;
    return owner == (uintptr_t)mutex ? place : &uncounted;
}

static void end_hold(const pthread_mutex_t *mutex)
{
    struct figures *figures = figures_of(mutex);

    figures->held_ns += figures->since ? now() - figures->since : 0;
    figures->since = 0;
}

static int begin_hold(const pthread_mutex_t *mutex, uint64_t waited_since, int result)
{
    struct figures *figures = figures_of(mutex);

    figures->taken++;
    figures->since = now();
    figures->waited_ns += waited_since ? figures->since - waited_since : 0;
    return result;
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    if (pthread_mutex_trylock(mutex) == 0)
        return begin_hold(mutex, 0, 0);

    uint64_t since = now();
    return begin_hold(mutex, since, REAL(pthread_mutex_lock)(mutex));
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    end_hold(mutex);
    return REAL(pthread_mutex_unlock)(mutex);
}

int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
    end_hold(mutex);
    return begin_hold(mutex, 0, REAL(pthread_cond_wait)(cond, mutex));
}

int pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock_id,
                           const struct timespec *abstime)
{
    end_hold(mutex);
    return begin_hold(mutex, 0, REAL(pthread_cond_clockwait)(cond, mutex, clock_id, abstime));
}
