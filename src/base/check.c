#include "cifscache/check.h"

#include <stdlib.h>

#include "cifscache/log.h"

_Thread_local bool check_lock_is_held;

void check_fail(const char *condition, const char *file, int line)
{
    log_error("%s:%d: assertion '%s' failed", file, line, condition);
    abort();
}
