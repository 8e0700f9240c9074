#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <unistd.h>

#include <cmocka.h>

#include "../../../src/control/protocol.h"
#include "../../../src/control/request.h"

static void takes_only_paths_within_the_mount(G_GNUC_UNUSED void **state)
{
    static const char *const malformed[] = {
        "",
        "[]",
        "{\"command\":7}",
        "{\"command\":\"ls\"}",
        "{\"command\":\"ls\",\"paths\":[\"a\",\"b\"]}",
        "{\"command\":\"warm\",\"paths\":[7]}",
        "{\"command\":\"warm\",\"paths\":[\"/a\"]}",
        "{\"command\":\"warm\",\"paths\":[\"a/../..\"]}",
        "{\"command\":\"warm\",\"paths\":[\"a\\u0000b\"]}",
    };
    struct request request;

    for (size_t i = 0; i < G_N_ELEMENTS(malformed); i++)
        assert_int_equal(request_parse(malformed[i], &request), -EBADMSG);
    assert_int_equal(request_parse("{\"command\":\"dance\"}", &request), -EOPNOTSUPP);
    assert_int_equal(request_parse("{\"command\":\"pin\",\"paths\":[\"\",\"a/b\"]}", &request), 0);
    assert_int_equal(request.command, COMMAND_PIN);
    assert_string_equal(request.paths[1], "a/b");
    g_strfreev(request.paths);
}

static void bounds_a_line_in_length_and_time(G_GNUC_UNUSED void **state)
{
    g_autofree char *line = NULL;
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    struct wire wire = wire_open(ends[0]);

    assert_int_equal(write(ends[1], "one\nunfinished", 14), 14);
    assert_int_equal(wire_receive_line(&wire, 100, NEVER, &line), 0);
    assert_string_equal(line, "one");
    assert_int_equal(wire_receive_line(&wire, 5, NEVER, &line), -EMSGSIZE);
    assert_int_equal(wire_receive_line(&wire, 100, clock_now(), &line), -ETIMEDOUT);
    close(ends[1]);
    assert_int_equal(wire_receive_line(&wire, 100, NEVER, &line), -ECONNRESET);
    wire_close(&wire);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(takes_only_paths_within_the_mount),
        cmocka_unit_test(bounds_a_line_in_length_and_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
