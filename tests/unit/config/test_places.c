#include <sys/stat.h>
#include <unistd.h>

#include "cifscache/local_path.h"
#include "parse.h"

static char *subfolder(const char *source, const char *options)
{
    return g_path_get_basename(accepted_at(source, "mnt", options)->state_dir);
}

/* Another name would strand the pending writes of every existing mount. */
static void the_subfolder_keeps_its_name(G_GNUC_UNUSED void **state)
{
    g_autofree char *name = subfolder("//NAS.local/My Media/a", "user=CORP\\me,pass=");

    assert_string_equal(name, "nas.local_my_media_f5248408bee10c47");
}

static void each_share_and_login_has_its_subfolder(G_GNUC_UNUSED void **state)
{
    static const char *const others[][2] = {
        {"//nas2/media/ä", "user=me,pass=a"},
        {"//nas/media2/ä", "user=me,pass=a"},
        {"//nas/media", "user=me,pass=a"},
        {"//nas/media/ä", "user=you,pass=a"},
        {"//nas/media/ä", "user=me,pass=a,dom=CORP"},
        {"//nas/media/ä", "user=me,pass=a,port=446"},
        {"//nas/media/ä", "guest"},
    };
    g_autofree char *name = subfolder("//nas/media/ä", "user=me,pass=a");
    g_autofree char *same = subfolder("\\\\NAS\\Media\\Ä\\", "user=ME,pass=b,port=445,ro");

    assert_string_equal(name, same);
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        g_autofree char *other = subfolder(others[i][0], others[i][1]);

        assert_string_not_equal(name, other);
    }
}

static void refuses_to_cover_its_own_files(G_GNUC_UNUSED void **state)
{
    assert_int_equal(symlink("mnt/inside", "link"), 0);
    refused("cache_dir=mnt", "cache_dir=");
    refused("cache_dir=link/cache", "would cover");
    refused("state_dir=x/../mnt/state", "state_dir=");
    refused("metrics_file=mnt/metrics", "metrics_file=");
    refused("metrics_file=missing/metrics", "cannot write");
    refused("metrics_file=.", "not a regular file");
    refused("cache_dir=c,state_dir=c", "outside cache_dir");
    refused("cache_dir=c,state_dir=c/s", "outside cache_dir");
    refused_at("//server/share", "/", "guest", "would cover");
    assert_true(g_path_is_absolute(accepted("cache_dir=mnt2,state_dir=mnt2-state")->cache_dir));
}

static void resolves_without_entering_mounts(G_GNUC_UNUSED void **state)
{
    g_autofree char *mount = local_path_resolve("mount", NULL);
    char *opaque[] = {mount, NULL};

    assert_int_equal(mkdir("mount", 0700), 0);
    assert_int_equal(symlink("/elsewhere", "mount/link"), 0);
    assert_int_equal(symlink("mount", "way"), 0);
    assert_int_equal(symlink("loop", "loop"), 0);

    g_autofree char *followed = local_path_resolve("way//./link/a/../b/", NULL);
    g_autofree char *stopped = local_path_resolve("way//./link/a/../b/", opaque);
    assert_string_equal(followed, "/elsewhere/b");
    assert_string_equal(local_path_below(stopped, mount), "link/b");
    assert_null(local_path_resolve("loop/x", NULL));
    assert_null(local_path_below("/mnt2", "/mnt"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_subfolder_keeps_its_name),
        TEST(each_share_and_login_has_its_subfolder),
        TEST(refuses_to_cover_its_own_files),
        TEST(resolves_without_entering_mounts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
