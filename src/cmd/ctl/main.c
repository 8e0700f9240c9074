/* cifscachectl: the command line. */
#include <getopt.h>
#include <string.h>

#include "cifscache/options.h"
#include "cifscache/user_text.h"
#include "commands.h"

#define EXIT_USAGE 2
#define GO_ON (-1)
#define MANY G_MAXINT

static const struct command {
    const char *name;
    const char *operands;
    int least;
    int most;
    const char *flags; /* the short names of those that it takes beyond the common ones */
    bool (*run)(struct invocation *invocation);
    const char *help;
} commands[] = {
    {"status", "[PATH]", 0, 1, "c", run_status, "the state of a mount, or of all"},
    {"ls", "[PATH]", 0, 1, "", run_ls, "how much of each file is cached"},
    {"top", "[PATH]", 0, 1, "dn", run_top, "live rates, latencies and the busiest files"},
    {"metrics", "PATH", 1, 1, "", run_metrics, "the counters, in Prometheus text format"},
    {"check", "FOLDER", 1, 1, "", run_check, "try what the mount relies on against this server"},
    {"warm", "PATH...", 1, MANY, "mF0", run_job, "fetch now, and return when done"},
    {"pin", "PATH...", 1, MANY, "F0", run_job, "warm, never evict, and keep current"},
    {"unpin", "PATH...", 1, MANY, "F0", run_job, "let pinned files be evicted again"},
    {"evict", "PATH...", 1, MANY, "F0", run_job, "drop the cached data"},
    {"refresh", "PATH...", 1, MANY, "F0", run_job, "distrust everything, and fetch again on use"},
    {"verify", "PATH...", 1, MANY, "F0", run_job, "check every checksum, and drop what fails"},
    {"sync", "[PATH]", 0, 1, "", run_job, "wait until the server has every change; retry refused"},
    {"restart", "[PATH]", 0, 1, "oR", run_restart, "hand the mount, or each, to a new daemon"},
    {"export", "PATH DEST", 2, 2, "", run_export, "copy the refused and pending files to DEST"},
    {"discard", "PATH", 1, 1, "", run_job, "give up the changes that the server refuses"},
    {"conflicts", "[PATH]", 0, 1, "", run_conflicts, "list the files that both sides have changed"},
    {"resolve", "PATH...", 1, MANY, "Otb", run_job, "end conflicts: --ours, --theirs or --both"},
    {"snapshots", "PATH", 1, 1, "", run_snapshots, "list the previous versions on the server"},
    {"events", "PATH", 1, 1, "", run_events, "follow a mount, one line for each event"},
    {"caches", "[NAME] [DIR]", 0, MANY, "er", run_caches,
     "list, export or remove what mounts have stored"},
};

static const struct option flags[] = {
    {"json", no_argument, NULL, 'j'},        {"quiet", no_argument, NULL, 'q'},
    {"metadata", no_argument, NULL, 'm'},    {"from", required_argument, NULL, 'F'},
    {"null", no_argument, NULL, '0'},        {"interval", required_argument, NULL, 'd'},
    {"count", required_argument, NULL, 'n'}, {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},     {"check", no_argument, NULL, 'c'},
    {"ours", no_argument, NULL, 'O'},        {"theirs", no_argument, NULL, 't'},
    {"both", no_argument, NULL, 'b'},        {"export", required_argument, NULL, 'e'},
    {"remove", no_argument, NULL, 'r'},      {"options", required_argument, NULL, 'o'},
    {"replace", no_argument, NULL, 'R'},     {0},
};

struct arguments {
    struct invocation invocation;
    GString *special_flags; /* those given that only some commands take */
    GPtrArray *lists;
    bool nul_separated;
};

static int print_help(void)
{
    printf("Usage: cifscachectl COMMAND [OPTIONS] [PATH...]\n\n"
           "Look at cifscache mounts and steer them. PATH is any path inside a mount.\n\n");
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        printf("  %s %-*s%s\n", styled(BOLD, commands[i].name), 20 - (int)strlen(commands[i].name),
               commands[i].operands, commands[i].help);
    fputs("\n"
          "  -j, --json           report in JSON\n"
          "  -q, --quiet          no progress and no summary\n"
          "  -m, --metadata       warm: listings only\n"
          "  -F, --from FILE      more paths, one a line; - is stdin\n"
          "  -0, --null           the paths in FILE end in NUL, as from find -print0\n"
          "  -d, --interval SECS  top: the time between screens (1)\n"
          "  -n, --count N        top: print N screens, and end\n"
          "      --check          status: fail unless all is uploaded and pinned\n"
          "      --ours           resolve: our version replaces theirs\n"
          "      --theirs         resolve: our version is deleted\n"
          "      --both           resolve: both stay\n"
          "      --export DEST    caches: copy the pending files of NAME to DEST\n"
          "      --remove         caches: remove NAME, unless it holds an only copy\n"
          "  -o, --options LIST   restart: mount options to add\n"
          "      --replace        restart: those are the only ones\n"
          "  -h, --help           show this help\n"
          "  -V, --version        show the version\n"
          "\n"
          "Ctrl-C stops the work. See cifscachectl(1).\n",
          stdout);
    return EXIT_SUCCESS;
}

static int usage_error(const char *problem)
{
    complain("%s; see cifscachectl --help", problem);
    return EXIT_USAGE;
}

static int read_flag(int flag, struct arguments *arguments)
{
    struct invocation *invocation = &arguments->invocation;
    uint64_t count;
    char *end;

    if (strchr("mF0dncOtberoR", flag))
        g_string_append_c(arguments->special_flags, (char)flag);
    switch (flag) {
    case 'j':
        invocation->json = true;
        return GO_ON;
    case 'q':
        invocation->quiet = true;
        return GO_ON;
    case 'm':
        invocation->metadata = true;
        return GO_ON;
    case 'F':
        g_ptr_array_add(arguments->lists, optarg);
        return GO_ON;
    case '0':
        arguments->nul_separated = true;
        return GO_ON;
    case 'd':
        invocation->interval = g_ascii_strtod(optarg, &end);
        if (*end || !(invocation->interval >= 0.1 && invocation->interval <= 3600))
            return usage_error("--interval takes seconds, from 0.1 to 3600");
        return GO_ON;
    case 'n':
        if (!g_ascii_string_to_unsigned(optarg, 10, 1, G_MAXINT, &count, NULL))
            return usage_error("--count takes a number from 1 up");
        invocation->count = count;
        return GO_ON;
    case 'c':
        invocation->checks = true;
        return GO_ON;
    case 'o':
        if (invocation->options)
            return usage_error("give all options in one list");
        invocation->options = g_strdup(optarg);
        options_scrub(optarg);
        return GO_ON;
    case 'R':
        invocation->replaces = true;
        return GO_ON;
    case 'O':
    case 't':
    case 'b':
        if (invocation->side)
            return usage_error("only one of --ours, --theirs and --both can be given");
        invocation->side = flag == 'O' ? "ours" : flag == 't' ? "theirs" : "both";
        return GO_ON;
    case 'e':
        invocation->destination = optarg;
        return GO_ON;
    case 'r':
        invocation->removes = true;
        return GO_ON;
    case 'h':
        return print_help();
    case 'V':
        puts("cifscachectl " CIFSCACHE_VERSION);
        return EXIT_SUCCESS;
    default:
        return EXIT_USAGE; /* getopt has said why */
    }
}

static const struct command *find_command(const char *name)
{
    const struct command *nearest = commands;

    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (text_distance(name, commands[i].name) < text_distance(name, nearest->name))
            nearest = &commands[i];
    }
    if (g_str_equal(name, nearest->name))
        return nearest;
    if (text_distance(name, nearest->name) <= TEXT_NEAR(name))
        complain("unknown command '%s'; did you mean '%s'?", name, nearest->name);
    else
        usage_error(format("unknown command '%s'", name));
    return NULL;
}

static int check_usage(const struct command *command, const struct arguments *arguments, int count)
{
    for (const struct option *flag = flags; flag->name; flag++) {
        if (strchr(arguments->special_flags->str, flag->val) && !strchr(command->flags, flag->val))
            return usage_error(format("%s does not take --%s", command->name, flag->name));
    }
    if (strchr(command->flags, 'O') && !arguments->invocation.side)
        return usage_error("resolve needs --ours, --theirs or --both");
    if (arguments->invocation.replaces && !arguments->invocation.options)
        return usage_error("--replace needs -o");
    if (arguments->invocation.options && !count)
        return usage_error("-o needs the path of a mount");
    if ((count < command->least && !arguments->lists->len) || count > command->most) {
        complain("usage: cifscachectl %s %s", command->name, command->operands);
        return EXIT_USAGE;
    }
    return GO_ON;
}

static bool run(const struct command *command, struct arguments *arguments, char **paths, int count)
{
    struct invocation *invocation = &arguments->invocation;
    struct targets *targets = &invocation->targets;
    bool went_well = true;

    invocation->command = command->name;
    invocation->operands = paths;
    if (command->run == run_caches)
        return run_caches(invocation);
    if (command->run == run_export)
        invocation->destination = paths[--count];
    targets->unlisted_too = g_str_equal(command->name, "sync") || invocation->checks;
    targets->unmounted_too = targets->unlisted_too || command->run == run_status;
    invocation->names_paths = count || arguments->lists->len || command->run == run_ls;

    for (int i = 0; i < count; i++)
        went_well &= targets_add(targets, paths[i], "");
    for (unsigned i = 0; i < arguments->lists->len; i++)
        went_well &=
            targets_add_list(targets, arguments->lists->pdata[i], arguments->nul_separated);
    if (!count && command->run == run_ls)
        went_well = targets_add(targets, ".", "");
    if (!invocation->names_paths)
        targets_add_all(targets);
    if (went_well || targets->list->len)
        went_well &= command->run(invocation);
    return went_well;
}

static void forget_options(struct invocation **invocation)
{
    secret_free((*invocation)->options);
}

int main(int argc, char **argv)
{
    g_autoptr(GString) special_flags = g_string_new(NULL);
    g_autoptr(GPtrArray) lists = g_ptr_array_new();
    struct arguments arguments = {{.interval = 1}, special_flags, lists, false};
    __attribute__((cleanup(forget_options))) struct invocation *invocation = &arguments.invocation;
    int verdict = GO_ON;

    screen_init();
    for (int flag;
         verdict == GO_ON && (flag = getopt_long(argc, argv, "jqmF:0d:n:o:hV", flags, NULL)) >= 0;)
        verdict = read_flag(flag, &arguments);
    if (verdict != GO_ON)
        return verdict;
    if (optind == argc)
        return usage_error("a command is needed, such as status");
    if (g_str_equal(argv[optind], "help"))
        return print_help();

    const struct command *command = find_command(argv[optind++]);
    verdict = command ? check_usage(command, &arguments, argc - optind) : EXIT_USAGE;
    if (verdict != GO_ON)
        return verdict;

    bool went_well = targets_init(&arguments.invocation.targets) &&
                     run(command, &arguments, argv + optind, argc - optind);
    targets_clear(&invocation->targets);
    if (fflush(stdout) != 0 || ferror(stdout))
        went_well = complain("cannot write the report");
    return went_well ? EXIT_SUCCESS : EXIT_FAILURE;
}
