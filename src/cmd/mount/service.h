/* What systemd hears from us. Without libsystemd, or outside a unit, these do nothing. */
#pragma once

struct fs;
struct service;

/* Sends messages to the journal, with their levels, if that is where stderr leads anyway. */
void service_choose_log(void);

void service_failed(const char *cause);

/* Reports readiness, then keeps the status line and the watchdog going from a thread. */
struct service *service_ready(struct fs *fs);

/* From now on also asks for more time, for as long as uploads get on. Takes NULL. */
void service_stopping(struct service *service);

void service_free(struct service *service);
