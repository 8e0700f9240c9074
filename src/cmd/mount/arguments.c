#include "arguments.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <sched.h>
#include <unistd.h>

#include "cifscache/control_client.h"
#include "cifscache/options.h"
#include "cifscache/user_text.h"
#include "remount.h"

struct arguments {
    bool is_helper;
    bool flag_f;
    bool verbose;
    const char *namespace;
    struct recipe *recipe;
    const char *folder; /* the working directory */
    const char *source;
    const char *mount_point;
};

static void print_help(void)
{
    fputs("Usage: cifscache-mount //SERVER/SHARE[/FOLDER] MOUNTPOINT [-f] [-o OPTIONS]\n"
          "       mount -t cifscache //SERVER/SHARE[/FOLDER] MOUNTPOINT [-o OPTIONS]\n"
          "\n"
          "Mount an SMB share through a persistent cache. umount ends the mount.\n"
          "\n"
          "  -o, --options OPTIONS      separated by commas; may repeat\n"
          "  -f, --foreground           stay in the foreground, and log to stderr\n"
          "  -r, --read-only            the same as -o ro\n"
          "  -v, --verbose              say what is mounted, and where its files are kept\n"
          "  -h, --help                 show this help\n"
          "  -V, --version              show the version\n"
          "\n"
          "Defaults are in parentheses. Sizes take K, M, G or T, in powers of 1024.\n",
          stdout);
    options_print_help(stdout);
    fputs("\nSee cifscache-mount(8), and cifscachectl(1) for the state of a mount.\n", stdout);
}

static int usage_error(const char *problem)
{
    log_error("%s", problem);
    fputs("Usage: cifscache-mount //SERVER/SHARE MOUNTPOINT [-f] [-o OPTIONS]; see --help\n",
          stderr);
    return EXIT_USAGE;
}

static int read_flag(int flag, struct arguments *arguments)
{
    switch (flag) {
    case 'o':
        recipe_add_list(arguments->recipe, optarg, arguments->folder);
        options_scrub(optarg);
        return GO_ON;
    case 'r':
    case 'w':
        recipe_add_list(arguments->recipe, flag == 'r' ? "ro" : "rw", arguments->folder);
        return GO_ON;
    case 'f':
        arguments->flag_f = true;
        return GO_ON;
    case 's':
        arguments->recipe->sloppy = true;
        return GO_ON;
    case 'v':
        arguments->verbose = true;
        return GO_ON;
    case 'N':
        arguments->namespace = optarg;
        return GO_ON;
    case 'n': /* there is no mtab to leave alone */
    case 't': /* the type is ours, or we would not have been called */
        return GO_ON;
    case 'h':
        print_help();
        return EXIT_SUCCESS;
    case 'V':
        puts("cifscache-mount " CIFSCACHE_VERSION);
        return EXIT_SUCCESS;
    default:
        /* Not getopt's own message, which would repeat a mistyped --password=SECRET. */
        return usage_error(flag == ':' ? "a flag lacks its value"
                                       : "unknown flag; mount options go after -o");
    }
}

static int read_flags(int argc, char **argv, struct arguments *arguments)
{
    static const struct option flags[] = {
        {"options", required_argument, NULL, 'o'},
        {"foreground", no_argument, NULL, 'f'},
        {"read-only", no_argument, NULL, 'r'},
        {"verbose", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    const char *operands[3] = {0};
    size_t count = 0;
    int flag;

    /* The leading dash keeps options after the operands working under POSIXLY_CORRECT. */
    while ((flag = getopt_long(argc, argv, "-:o:fsnvrwt:N:hV", flags, NULL)) >= 0) {
        int verdict = flag == 1 ? GO_ON : read_flag(flag, arguments);

        if (verdict != GO_ON)
            return verdict;
        if (flag == 1 && count < G_N_ELEMENTS(operands))
            operands[count++] = optarg;
    }
    while (optind < argc && count < G_N_ELEMENTS(operands))
        operands[count++] = argv[optind++];
    if (count != 2)
        return usage_error(count < 2 ? "a share and a mount point are needed"
                                     : "too many operands; options go after -o, without spaces");
    arguments->source = operands[0];
    arguments->mount_point = operands[1];
    return GO_ON;
}

static int enter_namespace(const char *path, char **cause)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int error = fd < 0 || setns(fd, CLONE_NEWNS) < 0 ? -errno : 0;

    if (fd >= 0)
        close(fd);
    if (error)
        return fail_with(error, cause, "cannot enter the namespace %s: %s", path,
                         g_strerror(-error));
    return 0;
}

static int configure(const struct arguments *arguments, struct config *config, char **cause)
{
    bool is_fake = arguments->is_helper && arguments->flag_f;
    struct recipe *recipe = arguments->recipe;
    struct options options = {config, .sloppy = recipe->sloppy, .has_password = is_fake};
    /* mount(8) drops a slash from //nas/media if this machine has a folder /nas/media. */
    g_autofree char *source = g_strconcat(
        arguments->is_helper && *arguments->source == '/' ? "/" : "", arguments->source, NULL);
    recipe->source = g_strdup(source + g_str_has_prefix(source, "///"));

    int error = options_set_source(&options, recipe->source, cause);
    for (unsigned i = 0; !error && i < recipe->lists->len; i++)
        error = options_parse(&options, recipe->lists->pdata[i], cause);
    if (!error)
        error = options_finish(&options, arguments->mount_point, cause);
    if (error)
        return error;

    config->foreground = arguments->flag_f && !arguments->is_helper;
    log_set_level(config->log_level);
    if (arguments->is_helper && !options.netdev && fstab_has(config->mount_point))
        log_warning("add _netdev to the fstab line of %s, or a boot can fail without the network",
                    config->mount_point);
    if (arguments->verbose)
        log_info("%s on %s; cache in %s, journal and pins in %s", config->source,
                 config->mount_point, config->cache_dir, config->state_dir);
    return 0;
}

static bool asks_for_remount(const struct recipe *recipe)
{
    for (unsigned i = 0; i < recipe->lists->len; i++) {
        if (options_contain(recipe->lists->pdata[i], "remount"))
            return true;
    }
    return false;
}

int arguments_read(int argc, char **argv, struct config *config, struct recipe *recipe)
{
    g_autofree char *folder = getcwd(NULL, 0);
    g_autofree char *cause = NULL;
    struct arguments arguments = {
        .is_helper = g_str_has_prefix(program_invocation_short_name, "mount."),
        .recipe = recipe,
        .folder = folder ? folder : "/",
    };
    int verdict = read_flags(argc, argv, &arguments);

    if (verdict != GO_ON)
        return verdict;

    bool is_fake = arguments.is_helper && arguments.flag_f;
    int error = arguments.namespace ? enter_namespace(arguments.namespace, &cause) : 0;
    /* Entering one leads to its root. */
    for (unsigned i = 0; arguments.namespace && i < recipe->folders->len; i++)
        g_strlcpy(recipe->folders->pdata[i], "/", 2);
    if (!error && !is_fake && asks_for_remount(recipe))
        return remount(recipe, arguments.mount_point);
    if (!error && !(error = configure(&arguments, config, &cause)))
        return is_fake ? EXIT_SUCCESS : GO_ON;
    log_error("%s", cause);
    if (error == -ENOKEY)
        return EXIT_MOUNT_FAILED;
    return error == -EINVAL ? EXIT_USAGE : EXIT_SYSTEM;
}
