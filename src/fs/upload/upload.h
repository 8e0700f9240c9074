/*
 * Edits that the server does not have yet, and the one way in which they reach it.
 *
 * Edits collect in batches, which reads see at once. The uploader takes a file's batches to the
 * server one at a time, and merges each into the cache. Without `writeback` the data waits in
 * memory, this room starts the jobs, and a close waits for them. With it, the data waits in the
 * journal, and the writeback room starts them.
 *
 * Invariants:
 * - Only the newest batch takes edits, and only the oldest is sent. A batch is frozen before that.
 * - A file with a batch is held, and has at most one job. Its state changes only as the table in
 *   uploader.c allows.
 * - Every intent names the file that it expects, and every version is one that the server reported.
 * - Data counts as safe only if every connection that carried it has survived, or it was compared.
 * - Once our handles have closed, a byte is sent again only if the mtime shows no other writer.
 * - A file has batches in memory or in the journal, never both.
 * - For those in memory: vouched <= finished <= edits, and wanted <= edits.
 */
#pragma once

#include "extents.h"
#include "uploader.h"

/* batches.c */

void uploads_start(struct fs *fs);
void uploads_free(struct fs *fs);
/* Whether no data waits in memory or is on its way. */
bool uploads_are_idle(const struct fs *fs);
void upload_free(struct fs *fs, struct node *node);

/* The attributes as programs see them. */
struct attr node_view(const struct node *node);

/* The first hole that they see from the block of `offset` on. */
bool node_find_hole(const struct node *node, uint64_t offset, struct byte_range *hole);
/* The server keeps no finer time than this returns. */
int64_t settable_mtime(int64_t mtime);

/* Takes over `batch`, which is empty. */
void upload_add_batch(struct node *node, struct extents *batch);

/* Applies an edit to the newest batch. `data` says where the bytes of a write are. */
void upload_apply(struct node *node, const struct change_edit *edit, const struct extent *data,
                  bool append);

/* Takes a batch out without sending it, if it is still there. */
void upload_drop_batch(struct node *node, struct extents *batch);

/* The node's last change in the journal has ended, so programs see the server's version again. */
void upload_end_changes(struct fs *fs, struct node *node);

/* When the file was last edited, and whether a program can edit it further. */
usec_t upload_edited_at(const struct node *node);
bool upload_has_writers(const struct node *node);

/* One open file that can write. Its members belong to this room. */
struct writer {
    struct node *node;
    int failure; /* writes were lost, and no close or fsync has said so yet */
    uint64_t errors_seen;
    bool copied_into; /* by the server, since the last close or fsync */
    uint64_t epoch;   /* the connection epoch before the first such copy */
};

void writer_open(struct writer *writer, struct node *node);
/* It was opened under an earlier daemon, which may have lost its writes with that error. */
void writer_inherit(struct writer *writer, int failure);
void writer_close(struct fs *fs, struct writer *writer);
/* The error that a successor is to report for it, if this daemon ends now. */
int writer_bequest(struct writer *writer);
/* Makes what the server has copied into it a part of the next through_sync_all(). */
void writer_flush_copy(struct fs *fs, const struct writer *writer);
/* A connection has broken. If we die before what it carried is checked, the writers must hear. */
void through_note_break(struct fs *fs);
/* Stops following that copy. If it may be lost by now, the writer has failed. */
void writer_check_copy(struct fs *fs, struct writer *writer);

/* divert.c */

/* All that the cache and the batches have of the file. Sleeps. */
struct extents *upload_known_bytes(struct fs *fs, struct node *node);

/* overlay.c */

/* Reads the file as programs see it. Sleeps. */
int read_file(struct fs *fs, struct fs_call *call, struct node *node, uint64_t offset,
              size_t length, struct fs_data *data);

/* through.c: writing without `writeback`, or under a lock. Those with a call sleep. */

/* Checks on the server that the file may be written, and takes on its version. */
int through_open(struct fs *fs, struct fs_call *call, struct node *node, int open_flags);

/* The node is new, and stands for a file that upload_create() has made. */
void through_take_creation(struct fs *fs, struct node *node,
                           const struct upload_creation *creation);

int through_edit(struct fs *fs, struct fs_call *call, struct node *node, struct change_edit *edit,
                 const void *bytes, bool append);

/*
 * Whether nobody but the `opens` of the caller has the file open or is changing it. A program that
 * changes it then means whatever file has its name, which spares a round trip: call the second
 * after the edits.
 */
bool through_is_unused(const struct node *node, unsigned opens);
void through_note_name(struct node *node, unsigned opens);
/* Waits until the server has the truncation that the writer's open has just made. */
int through_send_opening(struct fs *fs, struct fs_call *call, struct writer *writer);
/* The error of lost writes that the writer has to report, or 0. */
int through_check_writer(struct writer *writer);

/* Whether a close is still to come that will send the edits so far. */
bool through_close_follows(const struct node *node);

/* Both wait until the server has every edit so far. `writer`, if given, reports its errors once. */
int through_flush(struct fs *fs, struct fs_call *call, struct node *node, struct writer *writer);
int through_flush_all(struct fs *fs, struct fs_call *call, struct fs_job *job);
/* The same for the files of a directory that were edited under a lock. Takes NULL. */
void through_flush_bound(struct fs *fs, struct fs_call *call, const struct node *directory);
/* Whether it has edits that no flush has vouched for. */
bool through_has_edits(const struct node *node);
/* The same for a close, and for an fsync, which also waits for the server's disk. */
int through_close(struct fs *fs, struct fs_call *call, struct writer *writer);
int through_sync(struct fs *fs, struct fs_call *call, struct node *node, struct writer *writer);
int through_sync_all(struct fs *fs, struct fs_call *call);

/* Counts the files that no flush has vouched for. The second sleeps until one may be done. */
unsigned through_count_files(const struct fs *fs);
int through_await_file(struct fs *fs, struct fs_call *call);
/* Adds the files whose edits the server may lack to the pending changes. */
void through_describe(const struct fs *fs, struct fs_status *status);

/* copy.c */

/* Has the server copy `*length` bytes, or fewer. -EOPNOTSUPP asks for reads and writes. Sleeps. */
int through_copy(struct fs *fs, struct fs_call *call, struct node *source, uint64_t offset,
                 struct writer *to, uint64_t to_offset, uint64_t *length);
