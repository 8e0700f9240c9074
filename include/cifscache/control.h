/*
 * The daemon's side of the control socket, and the metrics file. One thread makes these calls; the
 * work happens on threads of this layer's own, which use the filesystem until control_stop().
 */
#pragma once

#include <sys/types.h>

#include "cifscache/config.h"

struct control;
struct fs;

/* `device` is the st_dev of the mount, by which clients find it. */
int control_start(const struct config *config, struct fs *fs, dev_t device,
                  struct control **control);

/* The mount is going away: from now on only reports and `sync` are served, and other jobs stop. */
void control_unmounted(struct control *control);

/* Lets the last answers go out, ends the connections, and frees. Blocks. Takes NULL. */
void control_stop(struct control *control);
