/* What /proc tells about the thread behind a request. Each gives false or -1 when it tells nothing.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Whether a signal that asks it to end is pending. */
bool process_is_told_to_end(pid_t pid);

/* Whether it is renaming something to `name`, from the same name in another letter case. */
bool process_is_changing_case(pid_t pid, const char *name);

pid_t thread_process(pid_t thread);
pid_t thread_group(pid_t thread);
/* These two take one system call each. */
bool thread_is_in_process(pid_t thread, pid_t process);
bool thread_is_in_group(pid_t thread, pid_t group);

/* A descriptor under which the process has that file open. It tries `likely` first. */
int process_find_file(pid_t pid, dev_t device, uint64_t ino, int likely);
/* Its parent, if that has the same open file under `fd`. */
pid_t process_parent_sharing(pid_t pid, int fd);
