/* The life of a worker: log in, choose a backend, and serve until either side hangs up. */
#include "library/library.h"
#include "samba/transport.h"
#include "smb2/smb2.h"
#include "worker.h"

/* The daemon learns from `checking` what a crash in here means. */
static bool try_smb2(void)
{
    shared->checking = true;

    bool works = !faults_spoil_check() && smb2_start();
    shared->checking = false;
    return works;
}

/* NULL, with the outcome in `greeting`, if there is none that may be used. */
static const struct backend_ops *choose_backend(const struct wire_login *login,
                                                struct wire_reply *greeting)
{
    if (transport_is_possible())
        reply_note_trait(greeting, TRAIT_COMPLETE_LISTINGS, !transport_share_hides_names());
    if (login->backend != BACKEND_LIBRARY && transport_is_possible()) {
        greeting->flags |= REPLY_SMB2;
        if (!try_smb2()) {
            greeting->value = LOGIN_BAD_SAMBA;
            return NULL;
        }
        reply_note_trait(greeting, TRAIT_LEASES, transport.offers_leases);
        return &smb2_backend;
    }
    if (login->backend == BACKEND_SMB2) {
        greeting->value = LOGIN_NO_SMB2;
        return NULL;
    }
    sockets_mark_established((struct pollfd[SOCKETS_MAX]){0});
    if (login->probes && !session_answers() && sockets_broken())
        ipc_report_loss();
    greeting->lacks_traits |= 1U << TRAIT_COMPOUNDS | 1U << TRAIT_LEASES | 1U << TRAIT_FLUSH |
                              1U << TRAIT_LOCKS | 1U << TRAIT_HARD_LINKS | 1U << TRAIT_XATTRS |
                              1U << TRAIT_ZEROING;
    return &library_backend;
}

void serve(const struct wire_login *login)
{
    struct wire_reply greeting = {.kind = WIRE_LOGIN, .value = LOGIN_NO_WORKER};

    greeting.error = sockets_start_monitor();
    if (!greeting.error)
        login_perform(login, &greeting);

    const struct backend_ops *backend =
        greeting.value == LOGIN_OK ? choose_backend(login, &greeting) : NULL;
    ipc_send(&greeting);
    if (!backend)
        _exit(0);
    for (;;) {
        backend->await_request();
        for (struct call *call; (call = call_receive());)
            faults_start(backend, call);
    }
}
