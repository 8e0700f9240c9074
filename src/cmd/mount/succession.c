/*
 * From one daemon to the next. For a restart the successor first reads the options and logs in,
 * while its predecessor serves, so that little is left to fail once that has let go.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "arguments.h"
#include "cifscache/journal.h"
#include "cifscache/remote.h"
#include "cifscache/seqpacket.h"
#include "cifscache/user_text.h"
#include "daemon.h"
#include "service.h"

/* The options, their folder, whether they replace the others, and whether the server must answer.
 */
#define ORDER_TYPE "(mssbb)"
/* Beyond `timeout`, for a successor to start. */
#define START_TIME (30 * SECOND)

static int await_readiness(const struct daemon *daemon, int successor, char **cause)
{
    int patience = (int)MIN((daemon->config->timeout + START_TIME) / MILLISECOND, INT_MAX);

    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){successor, POLLIN, 0}, 1, patience)) <= 0)
        return fail_with(-ETIMEDOUT, cause, "the new daemon does not answer");

    struct note answer = note_receive(successor, NULL, 0);
    if (answer.kind == NOTE_READY)
        return 0;
    return fail_with(-EINVAL, cause, "%s",
                     answer.kind ? answer.text : "the new daemon has ended while it was starting");
}

static int prepare_to_leave(const struct daemon *daemon, bool *is_online, char **cause)
{
    int error = fs_prepare_to_leave(mount_fs(daemon->mount), is_online);

    return error ? fail_with(error, cause, "writes are waiting for the server, and would be lost")
                 : 0;
}

int daemon_call_successor(void *context, const struct restart_order *order, char **cause)
{
    struct daemon *daemon = context;
    int ends[2];

    if (atomic_exchange(&daemon->is_restarting, true))
        return -EALREADY;

    bool is_online;
    int error = prepare_to_leave(daemon, &is_online, cause);
    if (!error && !(error = seqpacket_open(ends))) {
        int file = variant_to_descriptor(
            g_variant_new(ORDER_TYPE, order->options, order->folder, order->replaces, is_online));

        note_send(ends[0], (struct note){.kind = NOTE_ORDER}, &file, 1);
        note_send(daemon->guardian, (struct note){.kind = NOTE_CALL_SUCCESSOR}, &ends[1], 1);
        descriptors_close((int[]){file, ends[1]}, 2);
        /* A start can be slow, and programs go on writing meanwhile. */
        error =
            await_readiness(daemon, ends[0], cause) ?: prepare_to_leave(daemon, &is_online, cause);
        if (error)
            close(ends[0]);
    }
    if (error) {
        note_send(daemon->guardian, (struct note){.kind = NOTE_DISMISS_SUCCESSOR}, NULL, 0);
        daemon->is_restarting = false;
        return error;
    }
    daemon->successor = ends[0];
    eventfd_write(daemon->successor_ready, 1);
    return 0;
}

void daemon_hand_over(struct daemon *daemon)
{
    const GArray *bequests = mount_hand_over(daemon->mount);

    for (unsigned i = 0; i < bequests->len; i++) {
        const struct bequest *bequest = &g_array_index(bequests, struct bequest, i);

        note_send(daemon->successor, (struct note){.kind = NOTE_BEQUEST}, bequest->fds,
                  G_N_ELEMENTS(bequest->fds));
    }
    note_send(daemon->guardian, (struct note){.kind = NOTE_LEAVING}, NULL, 0);
    _exit(EXIT_SUCCESS);
}

struct heir {
    struct daemon daemon;
    struct config *config;
    struct ledger *ledger;
    struct fs *fs;
    int predecessor; /* -1 after a crash */
};

static int follow_order(struct heir *heir, bool *must_answer, char **cause)
{
    struct restart_order order = {0};
    struct config *former = config_new();
    gboolean replaces;
    gboolean is_online;
    int file;

    note_receive(heir->predecessor, &file, 1);

    g_autoptr(GVariant) wish = variant_from_descriptor(file, ORDER_TYPE);
    descriptors_close(&file, 1);
    g_variant_get(wish, "(m&s&sbb)", &order.options, &order.folder, &replaces, &is_online);
    order.replaces = replaces;
    *must_answer = is_online;

    int error = recipe_follow(heir->daemon.recipe, NULL, former, cause)
                    ?: recipe_follow(heir->daemon.recipe, &order, heir->config, cause);
    const char *fixed = error ? NULL : config_find_fixed_change(former, heir->config);
    if (fixed)
        error = fail_with(-EINVAL, cause, "%s cannot change while the share is mounted", fixed);
    config_free(former);
    return error;
}

/* A mount without `writeback` may have gone on without a usable journal. */
static int try_journal(const struct config *config, char **cause)
{
    struct journal *journal;

    if (!config->writeback || config->journal_dir)
        return 0;

    int error = journal_open(config, &journal, cause);
    if (!error)
        journal_close(journal);
    return error;
}

/* All that does not disturb a predecessor. */
static int stand_by(struct heir *heir, char **cause)
{
    enum {
        LEDGER,
        RECIPE,
        PREDECESSOR,
        COUNT
    };
    bool must_answer = false;
    int fds[COUNT];

    note_receive(heir->daemon.guardian, fds, COUNT);
    heir->predecessor = fds[PREDECESSOR];
    heir->daemon.recipe = recipe_load(fds[RECIPE]);

    int error = ledger_open(fds[LEDGER], &heir->ledger);
    descriptors_close(fds, PREDECESSOR);
    if (error)
        return fail_with(error, cause,
                         "version " CIFSCACHE_VERSION " cannot take this mount over: %s",
                         error == -EPROTO ? "its daemon is of too different a version"
                                          : "its daemon has run out of shared memory");
    error = heir->predecessor < 0 ? recipe_follow(heir->daemon.recipe, NULL, heir->config, cause)
                                  : follow_order(heir, &must_answer, cause);
    if (heir->config->foreground)
        service_choose_log();
    else
        log_to_system(false);
    log_set_level(heir->config->log_level);
    if (!error)
        error = try_journal(heir->config, cause);
    return error ? error : fs_log_in(heir->config, must_answer, &heir->fs, cause);
}

/* Ends when the predecessor does. */
static GArray *receive_bequests(int predecessor)
{
    GArray *bequests = g_array_new(false, false, sizeof(struct bequest));
    struct bequest bequest;

    while (predecessor >= 0 &&
           note_receive(predecessor, bequest.fds, G_N_ELEMENTS(bequest.fds)).kind == NOTE_BEQUEST)
        g_array_append_val(bequests, bequest);
    return bequests;
}

static int take_over(struct heir *heir, char **cause)
{
    g_autoptr(GArray) bequests = receive_bequests(heir->predecessor);
    struct daemon *daemon = &heir->daemon;
    int estate[ESTATE_COUNT];

    descriptors_close(&heir->predecessor, 1);
    daemon->succession = note_receive(daemon->guardian, estate, ESTATE_COUNT);
    if (daemon->succession.kind != NOTE_TAKE_OVER)
        return fail_with(-ECANCELED, cause, "the restart is called off");

    /* Anew, since it may have grown. */
    g_clear_pointer(&heir->ledger, ledger_free);
    int error = ledger_open(estate[ESTATE_LEDGER], &heir->ledger);
    if (error)
        return fail_with(error, cause, "cannot read what the last daemon has left: %s",
                         g_strerror(-error));
    descriptors_close(&estate[ESTATE_LEDGER], 2);
    daemon->listener = estate[ESTATE_LISTENER];

    const struct fs_legacy legacy = {heir->ledger, daemon->succession.is_orderly, bequests};
    const struct mount_device device = {estate[ESTATE_DEVICE], estate[ESTATE_REQUESTS],
                                        daemon->succession.device};
    if ((error = mount_inherit(heir->config, heir->fs, device, &legacy, &daemon->mount, cause)))
        return error;
    if ((error = daemon_announce(daemon)))
        return fail_with(error, cause, "%s", g_strerror(-error));
    return mount_resume(daemon->mount, &legacy, cause);
}

int daemon_run_successor(int guardian)
{
    struct heir heir = {.config = config_new(), .predecessor = -1};
    char *cause = NULL;

    fcntl(guardian, F_SETFD, FD_CLOEXEC);
    daemon_begin(&heir.daemon, guardian);
    heir.daemon.config = heir.config;

    int error = stand_by(&heir, &cause);
    if (heir.predecessor >= 0)
        note_send_text(heir.predecessor, error ? NOTE_REFUSAL : NOTE_READY, error ? cause : "");
    /* Like a crash, this leaves all as it is for the next. */
    if (error || take_over(&heir, &cause)) {
        log_error("a new daemon cannot take %s over: %s", heir.daemon.recipe->mount_point, cause);
        _exit(EXIT_MOUNT_FAILED);
    }
    ledger_free(heir.ledger);

    int code = daemon_serve(&heir.daemon);
    recipe_free(heir.daemon.recipe);
    config_free(heir.config);
    return code;
}
