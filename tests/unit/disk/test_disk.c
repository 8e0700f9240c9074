#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "cifscache/disk.h"

#define REQUESTS 150 /* more than one ring holds */
#define LENGTH 1000

static void batches_move_every_byte_and_report_each_result(void **state G_GNUC_UNUSED)
{
    g_autofree char *folder = g_dir_make_tmp("cifscache-disk-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(folder, "file", NULL);
    int fd = disk_open(DISK_CACHE, path, O_RDWR | O_CREAT);
    assert_int_equal(disk_unlink(DISK_CACHE, path), 0);
    assert_int_equal(rmdir(folder), 0);

    static uint8_t bytes[REQUESTS][LENGTH];
    struct disk_request requests[REQUESTS];
    for (int i = 0; i < REQUESTS; i++) {
        memset(bytes[i], i, LENGTH);
        requests[i] = (struct disk_request){fd, bytes[i], LENGTH, (uint64_t)i * LENGTH, -1};
        assert_int_equal(disk_write(DISK_CACHE, fd, bytes[i], LENGTH, requests[i].offset), 0);
    }

    assert_int_equal(disk_truncate(DISK_CACHE, fd, (REQUESTS - 2) * LENGTH + 10), 0);
    memset(bytes, 0xff, sizeof(bytes));
    requests[0].fd = -1;
    disk_read_batch(DISK_CACHE, requests, REQUESTS);
    assert_int_equal(requests[0].result, -EBADF);
    for (int i = 1; i < REQUESTS - 2; i++) {
        assert_int_equal(requests[i].result, LENGTH);
        assert_int_equal(bytes[i][0], i);
        assert_int_equal(bytes[i][LENGTH - 1], i);
    }
    assert_int_equal(requests[REQUESTS - 2].result, 10);
    assert_int_equal(requests[REQUESTS - 1].result, 0);
    close(fd);
}

int main(void)
{
    print_message("engine: %s\n", disk_engine());
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(batches_move_every_byte_and_report_each_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
