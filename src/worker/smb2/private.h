/* The first continuation of each operation. */
#pragma once

#include "chain.h"
#include "smb2.h"

/* read.c */
continuation start_stat, start_list, start_statfs, start_open, start_read, start_close;
/* The continuation for a chain whose first failure is the outcome of the call. */
continuation end_with_status;

/* write.c */
continuation start_write;
void add_mtime(struct chain *chain, bool optional);
void add_attributes(struct chain *chain, uint32_t dos);

/* names.c */
continuation start_set_mtime, start_sync, start_mkdir, start_remove, start_rename;
/* Ends a call that has succeeded. If it asks for a flush, its directory gets one first. */
continuation flush_directory;

/* link.c */
continuation start_readlink;
/* For a stat that has stopped on a symlink. */
continuation describe_symlink;

/* copy.c */
continuation start_copy;

/* watch.c */
continuation start_watch;

/* referral.c: asks where the DFS link on the chain's path leads, and ends the call. */
continuation ask_for_referral;
