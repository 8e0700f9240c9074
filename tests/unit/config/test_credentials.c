#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "parse.h"

static void assert_login(const struct login *login, const char *domain, const char *username,
                         const char *password)
{
    assert_string_equal(login->domain, domain);
    assert_string_equal(login->username, username);
    assert_string_equal(login->password, password);
}

static const struct login *login_of(const char *options)
{
    return &accepted_at("//server/share", "mnt", options)->login;
}

static void reads_files_as_people_save_them(G_GNUC_UNUSED void **state)
{
    static const char *const files[] = {
        "username=me\npassword=a,b=\"#%c d\ndomain=CORP\n",
        "\xef\xbb\xbfusername=me\r\npassword=a,b=\"#%c d\r\ndomain=CORP",
        "user=me\rpass=a,b=\"#%c d\rdom=CORP\r",
        "# NAS\n\n  Username = me \n\tPASSWORD = a,b=\"#%c d \nWorkgroup\t=\tCORP\n#password=old\n",
        "username=CORP\\me\npassword=a,b=\"#%c d\npassword2=other\ndomain=\n",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        put_file("login", files[i]);
        assert_login(login_of("credentials=login"), "CORP", "me", "a,b=\"#%c d");
    }
    put_file("login", "username=me@corp.example\npassword= 'spaced' \n");
    assert_login(login_of("cred=login"), "", "me@corp.example", " 'spaced' ");
}

static void names_what_is_wrong_with_a_file(G_GNUC_UNUSED void **state)
{
    g_autofree char *huge = g_strnfill(100000, 'x');

    refused("credentials=missing", "No such file");
    refused("credentials=/dev/zero", "too large");
    assert_true(g_file_set_contents("login", "\xff\xfeu\0s\0", 6, NULL));
    refused("credentials=login", "UTF-16");
    put_file("login", "username=me\npassword=SECRET\xe4\n");
    refused("credentials=login", "line 2 is not UTF-8");
    put_file("login", "me:SECRET\n");
    refused("credentials=login", "no line with username=");
    put_file("login", huge);
    refused("credentials=login", "too large");

    g_autofree char *noted = g_strdup_printf("# note=%.2000s\npass=%.255s\n", huge, huge);
    g_autofree char *overlong = g_strdup_printf("pass=%.256s", huge);
    put_file("login", noted);
    assert_int_equal(strlen(login_of("credentials=login")->password), 255);
    put_file("login", overlong);
    refused("credentials=login", "line 1 has a value of more than 255 bytes");
    refused(overlong, "at most 255 bytes");
}

static void combines_file_and_options_as_mount_cifs(G_GNUC_UNUSED void **state)
{
    put_file("login", "username=file\npassword=filed\n");
    assert_login(login_of("user=early,credentials=login,dom=D"), "D", "file", "filed");
    assert_login(login_of("credentials=login,user=late,pass=other"), "", "late", "filed");
    assert_login(login_of("user=D\\\\me,pass="), "D", "me", "");
    assert_int_equal(accepted("")->security, SECURITY_ANONYMOUS);
    assert_int_equal(accepted("user=me")->security, SECURITY_NTLM);
    assert_login(login_of("sec=none,credentials=login"), "", "", "");
}

static void reads_the_file_again(G_GNUC_UNUSED void **state)
{
    struct login login;

    put_file("login", "username=me\npassword=old\ndomain=FILE\n");
    const struct config *config = accepted("credentials=login,domain=OPTION");
    put_file("login", "username=me\npassword=new\ndomain=FILE\n");
    config_current_login(config, &login);
    assert_login(&login, "OPTION", "me", "new");
    login_clear(&login);

    remove("login");
    config_current_login(config, &login);
    assert_login(&login, "OPTION", "me", "old");
    login_clear(&login);

    assert_int_equal(g_mkdir_with_parents("mnt", 0700), 0);
    assert_int_equal(symlink("mnt", "link"), 0);
    put_file("mnt/login", "username=me\npassword=covered\n");
    assert_null(accepted("credentials=mnt/login")->credentials_file);
    assert_null(accepted("credentials=link/login")->credentials_file);
}

static void falls_back_on_the_environment(G_GNUC_UNUSED void **state)
{
    put_file("password", "filed\r\nmore\n");
    setenv("PASSWD_FILE", "password", 1);
    setenv("PASSWD", "direct", 1);
    assert_login(login_of(""), "", "local", "direct");
    assert_null(getenv("PASSWD"));
    assert_login(login_of("user=me"), "", "me", "filed");

    setenv("USER", "both%50%", 1);
    assert_login(login_of(""), "", "both", "50%");
    assert_string_equal(getenv("USER"), "both");

    setenv("PASSWD_FD", "three", 1);
    refused_at("//server/share", "mnt", "", "PASSWD_FD");
    setenv("KRB5CCNAME", "FILE:missing", 1);
    refused("sec=krb5", "kinit");
}

static void reads_only_the_first_line_of_a_password(G_GNUC_UNUSED void **state)
{
    g_autofree char *notes = g_strnfill(5000, '\xe4');
    g_autofree char *text = g_strconcat("filed\n", notes, NULL);
    int ends[2];

    setenv("PASSWD_FILE", "password", 1);
    put_file("password", text);
    assert_login(login_of(""), "", "local", "filed");
    put_file("password", notes);
    refused_at("//server/share", "mnt", "", "too long");

    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], "piped\n", 6), 6);
    g_autofree char *number = g_strdup_printf("%d", ends[0]);
    setenv("PASSWD_FD", number, 1);
    assert_login(login_of(""), "", "local", "piped");
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(reads_files_as_people_save_them),
        TEST(names_what_is_wrong_with_a_file),
        TEST(combines_file_and_options_as_mount_cifs),
        TEST(reads_the_file_again),
        TEST(falls_back_on_the_environment),
        TEST(reads_only_the_first_line_of_a_password),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
