/*
 * Files that the kernel reads straight from the cache's disk.
 *
 * The kernel wants every open of an inode to use one backing file, or none to. A backing file never
 * changes. So when the file must, its readers keep the old bytes under the old inode number, the
 * file takes a new number, and -ESTALE makes the kernel try again with that.
 *
 * `ino` is the number by which the kernel asked, which a node may lose during any sleep.
 */
#pragma once

#include "read.h"

/* Decides how a handle that only reads will be served. Sleeps on the disk. */
int passthrough_open(struct fs *fs, struct fs_handle *handle, uint64_t ino);
void passthrough_release(struct fs *fs, struct fs_handle *handle);

/* 0 if the handle reads the cached way. */
int passthrough_id(const struct fs_handle *handle);

/* Makes way for a change to the data. Sleeps, but not after it has found the way clear. */
int passthrough_yield(struct fs *fs, struct fs_call *call, struct node *node, uint64_t ino);
