#include "ntstatus.h"

#include <errno.h>
#include <glib.h>

static const struct status_row {
    uint32_t status;
    int error;
    enum meaning meaning;
} rows[] = {
#define ROW(name, code, error, meaning) {STATUS_##name, error, MEANS_##meaning},
    NT_STATUSES(ROW)
#undef ROW
};

static struct status_row row_of(uint32_t status)
{
    for (size_t i = 0; status && i < G_N_ELEMENTS(rows); i++) {
        if (rows[i].status == status)
            return rows[i];
    }
    return (struct status_row){status, status ? EIO : 0, MEANS_ANSWER};
}

int status_errno(uint32_t status)
{
    return row_of(status).error;
}

enum meaning status_meaning(uint32_t status)
{
    return row_of(status).meaning;
}
