/*
 * Threads for work that blocks. Tasks start in order; a thread is made when none is free, and ends
 * when it has been idle for a while. Its lock is a leaf, so tasks_add() may be called under any.
 */
#pragma once

#include <stdbool.h>

struct tasks;

struct tasks *tasks_new(const char *name, unsigned most_threads);
/* Threads above a lower limit end after their present task. */
void tasks_set_limit(struct tasks *tasks, unsigned most_threads);
void tasks_add(struct tasks *tasks, void (*run)(void *argument), void *argument);
/* The same, but false, and nothing is queued, if no thread can take it now. */
bool tasks_start(struct tasks *tasks, void (*run)(void *argument), void *argument);

/* Blocks until every task has run, those added meanwhile included. */
void tasks_free(struct tasks *tasks);
