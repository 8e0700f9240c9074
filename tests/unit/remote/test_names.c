#include "ipc/names.h"
#include "testing.h"

static void assert_maps(enum name_mapping mapping, const char *local, const char *on_server)
{
    g_autofree char *mapped = NULL;

    assert_int_equal(path_to_server(mapping, local, &mapped), 0);
    assert_string_equal(mapped, on_server);

    g_autofree char *back = path_from_server(mapping, g_strdelimit(mapped, "/", '\\'));
    assert_string_equal(back, local);
}

static int error_of(enum name_mapping mapping, const char *path)
{
    g_autofree char *mapped = NULL;

    return path_to_server(mapping, path, &mapped);
}

static void mapposix_follows_the_kernel_client(void **state G_GNUC_UNUSED)
{
    assert_maps(MAPPING_POSIX, "\"*:<>?|", "\uf020\uf021\uf022\uf023\uf024\uf025\uf027");
    assert_maps(MAPPING_POSIX, "a. b./c /d\n", "a. b\uf029/c\uf028/d\uf00a");
    assert_maps(MAPPING_POSIX, "...", "..\uf029");
    assert_maps(MAPPING_POSIX, "50% off #1; a@b", "50% off #1; a@b");
}

static void mapchars_follows_the_kernel_client(void **state G_GNUC_UNUSED)
{
    assert_maps(MAPPING_CHARS, ":*?<>|.", "\uf03a\uf02a\uf03f\uf03c\uf03e\uf07c.");
    assert_maps(MAPPING_CHARS, "\uf022", "\uf022");
}

static void private_characters_stay_unless_they_map_back(void **state G_GNUC_UNUSED)
{
    assert_maps(MAPPING_POSIX, "a\uf029b:", "a\uf029b\uf022");
    assert_maps(MAPPING_POSIX, "\uf026", "\uf026");
    assert_maps(MAPPING_POSIX, ".\uf029", ".\uf029"); /* not ".." */
    assert_maps(MAPPING_POSIX, "\uf029", "\uf029");
    assert_maps(MAPPING_NONE, "\uf022", "\uf022");
    assert_int_equal(error_of(MAPPING_POSIX, "a\uf022b"), -EINVAL); /* it would be "a:b" too */
}

static void what_the_server_would_misread_is_refused(void **state G_GNUC_UNUSED)
{
    static const char *const paths[] = {"a\\b", "..", "a/../b", "a//b", "/a", "a/", "."};

    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        assert_int_equal(error_of(MAPPING_POSIX, paths[i]), -EINVAL);
    assert_int_equal(error_of(MAPPING_NONE, "file:stream"), -EINVAL);
    assert_int_equal(error_of(MAPPING_NONE, "*"), -EINVAL);
    assert_int_equal(error_of(MAPPING_POSIX, "caf\xe9"), -EILSEQ);
    assert_int_equal(error_of(MAPPING_POSIX, ""), 0);
}

static int error_of_repeated(const char *text, unsigned count)
{
    g_autoptr(GString) path = g_string_new(NULL);

    while (count--)
        g_string_append(path, text);
    return error_of(MAPPING_POSIX, g_string_append_c(path, 'x')->str);
}

static void lengths_count_as_on_the_server(void **state G_GNUC_UNUSED)
{
    assert_int_equal(error_of_repeated("\u20ac", 254), 0);
    assert_int_equal(error_of_repeated("a", 255), -ENAMETOOLONG);
    assert_int_equal(error_of_repeated("\U0001f600", 127), 0);
    assert_int_equal(error_of_repeated("\U0001f600", 128), -ENAMETOOLONG);
    assert_int_equal(error_of_repeated("::/", 4000), -ENAMETOOLONG);
}

static void assert_link(const char *target, const char *path, const char *top, const char *expected)
{
    g_autofree char *local = link_from_server(MAPPING_NONE, target, path, top);

    assert_string_equal(local, expected);
}

static void rooted_links_stay_within_the_mount(void **state G_GNUC_UNUSED)
{
    assert_link("\\a\\f", "a/b/link", "", "../../a/f");
    assert_link("\\Proj\\f", "proj/b/link", "proj", "../f");
    assert_link("\\other\\f", "proj/link", "proj",
                "/?"
                "?/other/f");
    assert_link("\\\\host\\share", "link", "",
                "/?"
                "?//host/share");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rooted_links_stay_within_the_mount),
        cmocka_unit_test(mapposix_follows_the_kernel_client),
        cmocka_unit_test(mapchars_follows_the_kernel_client),
        cmocka_unit_test(private_characters_stay_unless_they_map_back),
        cmocka_unit_test(what_the_server_would_misread_is_refused),
        cmocka_unit_test(lengths_count_as_on_the_server),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
