/* What /proc tells about the thread behind a request. Both say false when it tells nothing. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether a signal that asks it to end is pending. */
bool process_is_told_to_end(pid_t pid);

/* Whether it is renaming something to `name`, from the same name in another letter case. */
bool process_is_changing_case(pid_t pid, const char *name);
