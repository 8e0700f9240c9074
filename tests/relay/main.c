/*
 * relay SERVER_PORT [ADDRESS [PORT]]
 *
 * Listens on a loopback address and forwards to 127.0.0.1:SERVER_PORT over a simulated link. It
 * prints its port, then answers each line on stdin with its counters as one line of JSON, and exits
 * when stdin ends.
 *
 *   stats                      nothing more
 *   link MBIT RTT_MS QUEUE_MS  0 Mbit/s is no limit
 *   silent                     deliver nothing, on old and new connections
 *   stall COMMAND COUNT        withhold the replies to the next COUNT such requests
 *   hold NUMBER                withhold all that the server sends on one connection
 *   refuse                     stop listening
 *   fatal COMMAND              reset every connection that sends such a request
 *   trap FATE COMMAND SKIP COUNT  after SKIP such requests, COUNT meet a fate of habits.h
 *   resume                     end those six
 *   reset NUMBER               reset one connection, or all for 0
 *   spare                      from now on the server gets an end of file in place of a reset
 *   cut up|down BYTES          reset the connection that carries the last of so many more bytes
 *   compounds cut|unrelate     reset a connection that sends one, or make its later parts fail
 *   limit login|reset COUNT    how to turn away connections beyond COUNT; 0 is no limit
 *   status NUMBER              what the trap "fail" answers
 *   replace refuse|allow       whether a rename may replace its target
 *   qfid ignore|answer         whether the server seems to know that create context
 *   buffer BYTES               lose what follows so many bytes of a compound reply; 0 is no limit
 *   corrupt ONE_IN SEED        damage the structure of replies; 0 is never
 *   seed NUMBER                start the chances afresh
 *   stop ONE_IN                fail the parts of compounds that may have to wait; 0 is never
 *   interim ONE_IN             send an interim reply before the final one; 0 is never
 *   failover GAP MS            after about GAP requests, fail some for so long; 0 is never
 *   watch refuse|allow         whether the server seems to have change notifications
 *   logins STATUS COUNT        fail the next logins
 *   accounts                   record the domain and user of each login from now on
 *   track                      follow handles from now on; all below imply it
 *   lag                        listings keep the size and mtime of a file while a writer has it
 *   ids LISTED HANDLES         add these to the ids in listings, and to those of handles
 *   times STEP at-once|late    round times down to so many 100 ns; 0 is not at all
 *   hide PATH                  leave it out of listings; a path is escaped as in a URL
 *   surrogate PATH             list it with an unpaired surrogate
 *   freeze PATH SIZE MTIME     list it with these
 *   reparse PATH TAG TARGET    make it a reparse point
 *   plain PATH                 end those four
 *   peak                       measure the peaks afresh
 */
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "relay.h"

static struct relay relay;
static int listener;
static int timer;
static int control = STDIN_FILENO;

static int must(int result, const char *what)
{
    if (result < 0) {
        perror(what);
        exit(EXIT_FAILURE);
    }
    return result;
}

static int bound_socket(const struct addrinfo *address)
{
    int fd = must(socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");
    int on = 1;

    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    must(bind(fd, address->ai_addr, address->ai_addrlen), "bind");
    return fd;
}

/* The port is bound again by number, because only such a socket keeps it while not listening. */
static void open_listener(const char *host, const char *port)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    struct addrinfo *address;
    char chosen[NI_MAXSERV];

    if (getaddrinfo(host, port, &hints, &address))
        g_error("bad address: %s", host);

    int probe = bound_socket(address);

    must(getsockname(probe, address->ai_addr, &address->ai_addrlen), "getsockname");
    listener = bound_socket(address);
    close(probe);
    must(listen(listener, SOMAXCONN), "listen");
    getnameinfo(address->ai_addr, address->ai_addrlen, NULL, 0, chosen, sizeof chosen,
                NI_NUMERICSERV);
    freeaddrinfo(address);
    puts(chosen);
}

static bool is(char **words, const char *name, unsigned arguments)
{
    return g_strv_length(words) == arguments + 1 && g_str_equal(words[0], name);
}

static uint64_t number(const char *word)
{
    return g_ascii_strtoull(word, NULL, 10);
}

/* False if the words name no disguise. */
static bool set_disguise(struct files *files, char **words)
{
    g_autofree char *path = words[0] && words[1] ? g_uri_unescape_string(words[1], NULL) : NULL;

    if (!path)
        return false;

    struct disguise *disguise = disguise_add(files, path);

    if (is(words, "hide", 1)) {
        disguise->hidden = true;
    } else if (is(words, "surrogate", 1)) {
        disguise->surrogate = true;
    } else if (is(words, "freeze", 3)) {
        disguise->frozen = true;
        disguise->size = number(words[2]);
        disguise->mtime = number(words[3]);
    } else if (is(words, "reparse", 3)) {
        disguise->tag = number(words[2]);
        g_free(disguise->target);
        disguise->target = g_uri_unescape_string(words[3], NULL);
    } else if (is(words, "plain", 1)) {
        disguise->hidden = disguise->surrogate = disguise->frozen = false;
        disguise->tag = 0;
    } else {
        return false;
    }
    return true;
}

/* False if the words name no habit about files. */
static bool set_file_habit(struct files *files, char **words)
{
    files->tracks = true;
    if (is(words, "lag", 0)) {
        files->listings_lag = true;
    } else if (is(words, "ids", 2)) {
        files->listed_id_shift = number(words[1]);
        files->handle_id_shift = number(words[2]);
    } else if (is(words, "times", 2)) {
        files->time_step = number(words[1]);
        files->rounds_late = g_str_equal(words[2], "late");
    } else {
        return is(words, "track", 0) || set_disguise(files, words);
    }
    return true;
}

/* False if the words name no habit. */
static bool set_habit(struct habits *habits, char **words)
{
    if (is(words, "trap", 4) && fate_named(words[1]) >= 0 &&
        (smb2_command_named(words[2]) >= 0 || g_str_equal(words[2], "ANY"))) {
        habits->trap.fate = fate_named(words[1]);
        habits->trap.command =
            g_str_equal(words[2], "ANY") ? ANY_REQUEST : smb2_command_named(words[2]);
        habits->trap.skip = number(words[3]);
        habits->trap.left = number(words[4]);
    } else if (is(words, "status", 1)) {
        habits->trap.status = number(words[1]);
    } else if (is(words, "replace", 1)) {
        habits->refuses_replacing = g_str_equal(words[1], "refuse");
    } else if (is(words, "qfid", 1)) {
        habits->ignores_qfid = g_str_equal(words[1], "ignore");
    } else if (is(words, "buffer", 1)) {
        habits->reply_buffer = number(words[1]);
    } else if (is(words, "corrupt", 2)) {
        habits->corrupt_one_in = number(words[1]);
        g_rand_set_seed(habits->random, number(words[2]));
    } else if (is(words, "seed", 1)) {
        g_rand_set_seed(habits->random, number(words[1]));
    } else if (is(words, "stop", 1)) {
        habits->stop_one_in = number(words[1]);
    } else if (is(words, "interim", 1)) {
        habits->interim_one_in = number(words[1]);
    } else if (is(words, "failover", 2)) {
        habits->failover.gap = number(words[1]);
        habits->failover.length = (int64_t)number(words[2]) * 1000;
    } else if (is(words, "watch", 1)) {
        habits->refuses_watch = g_str_equal(words[1], "refuse");
    } else if (is(words, "logins", 2)) {
        habits->failing_logins.status = number(words[1]);
        habits->failing_logins.left = number(words[2]);
    } else if (is(words, "accounts", 0)) {
        if (!habits->accounts)
            habits->accounts = g_string_new(NULL);
    } else {
        return set_file_habit(&habits->files, words);
    }
    return true;
}

static void obey(const char *line)
{
    g_auto(GStrv) words = g_strsplit(line, " ", 0);

    if (is(words, "link", 3)) {
        relay.bytes_per_ns = g_ascii_strtod(words[1], NULL) / 8000;
        relay.round_trip = (int64_t)(g_ascii_strtod(words[2], NULL) * 1e6);
        relay.queue_time = (int64_t)(g_ascii_strtod(words[3], NULL) * 1e6);
    } else if (is(words, "silent", 0)) {
        relay.silent = true;
    } else if (is(words, "stall", 2) && smb2_command_named(words[1]) >= 0) {
        relay.stall_command = smb2_command_named(words[1]);
        relay.stalls_left = number(words[2]);
    } else if (is(words, "fatal", 1) && smb2_command_named(words[1]) >= 0) {
        relay.fatal_commands |= 1U << smb2_command_named(words[1]);
    } else if (is(words, "hold", 1)) {
        relay_stall(&relay, number(words[1]));
    } else if (is(words, "refuse", 0)) {
        shutdown(listener, SHUT_RD);
    } else if (is(words, "resume", 0)) {
        must(listen(listener, SOMAXCONN), "listen");
        relay_resume(&relay);
    } else if (is(words, "reset", 1)) {
        relay_reset(&relay, number(words[1]));
    } else if (is(words, "spare", 0)) {
        relay.spares_server = true;
    } else if (is(words, "cut", 2)) {
        relay.lanes[g_str_equal(words[1], "up") ? CLIENT : SERVER].cut_after = number(words[2]);
    } else if (is(words, "compounds", 1)) {
        relay.cuts_compounds = g_str_equal(words[1], "cut");
        relay.unrelates_compounds = g_str_equal(words[1], "unrelate");
    } else if (is(words, "limit", 2)) {
        relay.reset_extra = g_str_equal(words[1], "reset");
        relay.session_limit = number(words[2]);
    } else if (is(words, "peak", 0)) {
        relay.peak_sessions = relay.sessions;
        relay.peak_in_flight = 0;
    } else if (!is(words, "stats", 0) && !set_habit(&relay.habits, words)) {
        g_error("bad command: %s", line);
    }
}

/* False at the end of the input. Unbuffered, so that epoll sees every line. */
static bool serve_control(void)
{
    char line[4096];

    if (!fgets(line, sizeof line, stdin))
        return false;
    obey(g_strchomp(line));

    g_autoptr(GString) json = g_string_new(NULL);

    relay_describe(&relay, json);
    printf("{%s}\n", json->str);
    return true;
}

static void watch(int *fd, uint32_t events)
{
    struct epoll_event event = {events, {.ptr = fd}};

    must(epoll_ctl(relay.epoll, EPOLL_CTL_ADD, *fd, &event), "epoll_ctl");
}

static void set_timer(int64_t deadline)
{
    struct itimerspec time = {.it_value = {deadline / 1000000000, deadline % 1000000000}};

    timerfd_settime(timer, TFD_TIMER_ABSTIME, &time, NULL);
}

static void serve(void)
{
    struct epoll_event events[128];
    int64_t armed = 0;

    for (;;) {
        int count = epoll_wait(relay.epoll, events, G_N_ELEMENTS(events), -1);

        for (int i = 0; i < count; i++) {
            void *source = events[i].data.ptr;

            if (source == &listener) {
                for (int fd; (fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0;)
                    relay_add(&relay, fd);
            } else if (source == &timer) {
                armed = 0;
            } else if (source != &control) {
                relay_handle(&relay, source, events[i].events);
            } else if (!serve_control()) {
                return;
            }
        }

        int64_t deadline = relay_advance(&relay);

        if (deadline != armed)
            set_timer(deadline);
        armed = deadline;
    }
}

int main(int argc, char **argv)
{
    struct rlimit files;

    if (argc < 2) {
        fputs("usage: relay SERVER_PORT [ADDRESS [PORT]]\n", stderr);
        return EXIT_FAILURE;
    }
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    /* A real link does not wait for a CPU. Without the right to this, it is only less precise. */
    setpriority(PRIO_PROCESS, 0, -15);
    setvbuf(stdin, NULL, _IONBF, 0);
    setvbuf(stdout, NULL, _IOLBF, 0);

    relay.server_port = number(argv[1]);
    relay.habits.random = g_rand_new_with_seed(0);
    relay.epoll = must(epoll_create1(0), "epoll_create1");
    timer = must(timerfd_create(CLOCK_MONOTONIC, 0), "timerfd_create");
    obey("link 0 0 10");
    open_listener(argc > 2 ? argv[2] : "127.0.0.1", argc > 3 ? argv[3] : "0");
    watch(&control, EPOLLIN);
    watch(&listener, EPOLLIN | EPOLLET);
    watch(&timer, EPOLLIN | EPOLLET);
    serve();
    return EXIT_SUCCESS;
}
