#include "cifscache/tasks.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#include "cifscache/clock.h"
#include "cifscache/log.h"

#define IDLE_LIFETIME (10 * SECOND)

struct task {
    void (*run)(void *argument);
    void *argument;
};

/* Not a GThreadPool: ThreadSanitizer cannot see GLib's own locks. */
struct tasks {
    const char *name;
    unsigned most_threads;
    pthread_mutex_t lock; /* guards what follows */
    pthread_cond_t work;
    pthread_cond_t ended;
    GQueue queue;
    unsigned threads;
    unsigned idle;
    bool ending;
};

struct tasks *tasks_new(const char *name, unsigned most_threads)
{
    struct tasks *tasks = g_new0(struct tasks, 1);

    tasks->name = name;
    tasks->most_threads = most_threads;
    pthread_mutex_init(&tasks->lock, NULL);
    pthread_cond_init(&tasks->work, NULL);
    pthread_cond_init(&tasks->ended, NULL);
    return tasks;
}

void tasks_set_limit(struct tasks *tasks, unsigned most_threads)
{
    pthread_mutex_lock(&tasks->lock);
    tasks->most_threads = most_threads;
    pthread_mutex_unlock(&tasks->lock);
}

static struct task *next_task(struct tasks *tasks)
{
    usec_t deadline = clock_now() + IDLE_LIFETIME;

    tasks->idle++;
    while (!tasks->queue.length && !tasks->ending && clock_now() < deadline)
        clock_wait(&tasks->work, &tasks->lock, deadline);
    tasks->idle--;
    return g_queue_pop_head(&tasks->queue);
}

static void *run_tasks(void *argument)
{
    struct tasks *tasks = argument;
    struct task *task;

    pthread_setname_np(pthread_self(), tasks->name);
    pthread_mutex_lock(&tasks->lock);
    while (tasks->threads <= tasks->most_threads && (task = next_task(tasks))) {
        pthread_mutex_unlock(&tasks->lock);
        task->run(task->argument);
        g_free(task);
        pthread_mutex_lock(&tasks->lock);
    }
    tasks->threads--;
    pthread_cond_signal(&tasks->ended);
    pthread_mutex_unlock(&tasks->lock);
    return NULL;
}

static bool add_thread(struct tasks *tasks)
{
    pthread_t thread;
    int error = pthread_create(&thread, NULL, run_tasks, tasks);

    if (error) {
        log_seldom("cannot start a thread: %s", g_strerror(error));
        return false;
    }
    pthread_detach(thread);
    tasks->threads++;
    return true;
}

static bool add(struct tasks *tasks, struct task task, bool may_wait)
{
    pthread_mutex_lock(&tasks->lock);
    bool has_thread = tasks->queue.length < tasks->idle ||
                      (tasks->threads < tasks->most_threads && add_thread(tasks));
    if (has_thread || may_wait) {
        g_queue_push_tail(&tasks->queue, g_memdup2(&task, sizeof(task)));
        pthread_cond_signal(&tasks->work);
    }
    pthread_mutex_unlock(&tasks->lock);
    return has_thread;
}

void tasks_add(struct tasks *tasks, void (*run)(void *argument), void *argument)
{
    add(tasks, (struct task){run, argument}, true);
}

bool tasks_start(struct tasks *tasks, void (*run)(void *argument), void *argument)
{
    return add(tasks, (struct task){run, argument}, false);
}

void tasks_free(struct tasks *tasks)
{
    if (!tasks)
        return;
    pthread_mutex_lock(&tasks->lock);
    tasks->ending = true;
    pthread_cond_broadcast(&tasks->work);
    while (tasks->threads)
        pthread_cond_wait(&tasks->ended, &tasks->lock);
    pthread_mutex_unlock(&tasks->lock);
    g_queue_clear_full(&tasks->queue, g_free);
    g_free(tasks);
}
