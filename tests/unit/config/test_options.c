#include <string.h>

#include "parse.h"

static void reads_every_spelling_of_a_share(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][5] = {
        {"//nas/media", "//nas/media", "nas", "media", ""},
        {"//nas/media/", "//nas/media", "nas", "media", ""},
        {"\\\\nas\\c$\\My Files\\a", "//nas/c$/My Files/a", "nas", "c$", "My Files/a"},
        {"//nas//media/./a//b/", "//nas/media/a/b", "nas", "media", "a/b"},
        {"//nas/50%20off", "//nas/50%20off", "nas", "50%20off", ""},
        {"SMB://nas/My%20Share/a%25", "//nas/My Share/a%", "nas", "My Share", "a%"},
        {"//[fe80::1%eth0]/s", "//[fe80::1%eth0]/s", "fe80::1%eth0", "s", ""},
        {"//::1/s", "//::1/s", "::1", "s", ""},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct config *config = accepted_at(cases[i][0], "mnt", "guest");

        assert_string_equal(config->source, cases[i][1]);
        assert_string_equal(config->server, cases[i][2]);
        assert_string_equal(config->share, cases[i][3]);
        assert_string_equal(config->folder, cases[i][4]);
    }
    const struct config *config = accepted_at("smb://CORP;me@nas:4450/s", "mnt", "pass=x");
    assert_int_equal(config->port, 4450);
    assert_string_equal(config->login.username, "me");
    assert_string_equal(config->login.domain, "CORP");
    assert_string_equal(accepted("prefixpath=/a\\b")->source, "//server/share/a/b");
    config = accepted("prefixpath=a/b,prefixpath=c");
    assert_string_equal(config->source, "//server/share/c");
    assert_string_equal(config->folder, "c");
    assert_string_equal(accepted_at("//nas/s/a", "mnt", "pass=x,prefixpath=b")->folder, "a");
}

static void refuses_what_is_no_share(G_GNUC_UNUSED void **state)
{
    refused_at("nas:/export", "mnt", "", "//server/share");
    refused_at("\\nasmedia", "mnt", "", "shell removes backslashes");
    refused_at("//nas", "mnt", "", "names no share");
    refused_at("//nas/", "mnt", "", "names no share");
    refused_at("//n as/s", "mnt", "", "no valid server");
    refused_at("//nas:99999/s", "mnt", "", "no valid server");
    refused_at("//nas/s/../t", "mnt", "", "'..'");
    refused_at("smb://nas/100%", "mnt", "", "bad escape");
    refused_at("smb://me:SECRET@nas/s", "mnt", "", "credentials file");
    refused_at("smb://me:SECRET/SECRET@nas/s", "mnt", "", "no valid server");
}

static void reads_sizes_and_times(G_GNUC_UNUSED void **state)
{
    static const char *const two_gibibytes[] = {
        "cache_size=2G",    "cache_size=2g",    "cache_size=2GB",        "cache_size=2gib",
        "cache_size=2 GiB", "CACHE_SIZE=2048M", "cache_size=2147483648", " cache_size = 2097152kB ",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(two_gibibytes); i++)
        assert_int_equal(accepted(two_gibibytes[i])->cache_size, UINT64_C(2) << 30);
    assert_int_equal(accepted("journal_size=1.5T")->journal_size, UINT64_C(3) << 39);
    assert_int_equal(accepted("min_free=1K")->min_free_bytes, 1024);
    assert_true(accepted("min_free=1K")->min_free_percent == 0);
    assert_true(accepted("min_free=1K,min_free=2.5%")->min_free_percent == 2.5);
    assert_int_equal(accepted("actimeo=0.5")->dir_actimeo, SECOND / 2);
    assert_int_equal(accepted("acregmax=3")->file_actimeo, 3 * SECOND);
    assert_int_equal(accepted("acregmax=3")->dir_actimeo, ACTIMEO_DEFAULT);
    assert_int_equal(accepted("file_mode=644")->file_mode, 0644);
}

static void names_the_value_that_it_expected(G_GNUC_UNUSED void **state)
{
    static const char *const wrong[] = {
        "cache_size=10",  "cache_size=-1G",   "cache_size=1e9",  "cache_size=9999999T",
        "cache_size=",    "cache_size=5iB",   "journal_size=1K", "min_free=100%",
        "connections=0",  "port=70000",       "timeout=0",       "actimeo=soon",
        "file_mode=0999", "uid=no-such-user", "vers=4",          "sec=lanman",
        "cache=yes",      "loglevel=loud",    "nocache=",        "cache_dir=",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++)
        refused(wrong[i], ": expected ");
    refused("cache_size", "needs a value");
    refused("writeback=no", "takes no value");
    refused("seal,vers=2.1", "seal needs vers=3.0");
}

static void refuses_by_name_and_suggests(G_GNUC_UNUSED void **state)
{
    refused("multiuser", "multiuser is not supported");
    refused("cifsacl", "cifsacl is not supported");
    refused("cachesize=1G", "did you mean 'cache_size'?");
    refused("credentails=x", "did you mean 'credentials'?");
    refused("qqqqqqqq", "--help");
    assert_true(accepted("sloppy,qqqqqqqq,ro")->read_only);
    assert_int_equal(accepted("user,x-a=\"b,c\",,nounix,rsize=1,nofail")->fuse_options->len, 0);
}

static void passes_on_the_last_of_opposite_flags(G_GNUC_UNUSED void **state)
{
    const GPtrArray *flags = accepted("noexec,nodev,exec,nodev,context=\"a:c1,c2\"")->fuse_options;

    assert_int_equal(flags->len, 3);
    assert_string_equal(flags->pdata[0], "exec");
    assert_string_equal(flags->pdata[1], "nodev");
    assert_string_equal(flags->pdata[2], "context=\"a:c1,c2\"");
    assert_false(accepted("ro,rw")->read_only);
    assert_int_equal(accepted("mapchars,nomapposix")->mapping, MAPPING_CHARS);
    assert_int_equal(accepted("nomapposix")->mapping, MAPPING_NONE);
}

static void keeps_passwords_out_of_messages_and_argv(G_GNUC_UNUSED void **state)
{
    char argument[] = "user=me,password=SECRET,ro,PASS=SECRET";

    refused("password=abc,SECRET", "comma");
    refused("password=abc,,SECRET", "comma");
    refused("sloppy,password=abc,SECRET", "comma");
    options_scrub(argument);
    assert_string_equal(argument, "user=me,password=,ro,PASS=");
    assert_null(memmem(argument, sizeof(argument), "RET", 3));
}

static void matches_nocache_globs(G_GNUC_UNUSED void **state)
{
    const struct config *config = accepted("nocache=*.ISO,nocache=/tmp/,nocache=a/*/[x]");

    assert_true(config_is_nocache(config, "deep/down/disk.iso"));
    assert_true(config_is_nocache(config, "unpacked.iso/file"));
    assert_true(config_is_nocache(config, "Tmp/a/b"));
    assert_true(config_is_nocache(config, "a/b/[x]/c"));
    assert_false(config_is_nocache(config, "deep/tmp/a"));
    assert_false(config_is_nocache(config, "tmp2"));
    assert_false(config_is_nocache(config, "disk.iso.txt"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(reads_every_spelling_of_a_share),
        TEST(refuses_what_is_no_share),
        TEST(reads_sizes_and_times),
        TEST(names_the_value_that_it_expected),
        TEST(refuses_by_name_and_suggests),
        TEST(passes_on_the_last_of_opposite_flags),
        TEST(keeps_passwords_out_of_messages_and_argv),
        TEST(matches_nocache_globs),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
