/* What systemd hears from us. Without libsystemd, or outside a unit, these do nothing. */
#pragma once

struct fs;
struct service;

/* Sends messages to the journal, with their levels, if that is where stderr leads anyway. */
void service_choose_log(void);

/* systemd listens only to the guardian, so a daemon sends through its socket to that. */
void service_notify(const char *state);

/* `guardian` is -1 in the guardian itself. */
void service_failed(int guardian, const char *cause);

/* Reports readiness, then keeps the status line and the watchdog going from a thread. */
struct service *service_ready(int guardian, struct fs *fs);

/* From now on also asks for more time, for as long as uploads get on. Takes NULL. */
void service_stopping(struct service *service);

void service_free(struct service *service);
