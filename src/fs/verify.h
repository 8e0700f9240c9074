/* What may be believed without asking the server, and how the rest is asked. */
#pragma once

#include "node.h"

/* The largest directory that is loaded or listed just to learn about one entry. */
#define SMALL_DIRECTORY_MAX 10000

/* trust.c */

usec_t actimeo(const struct fs *fs, bool directory);

/* Whether this mount is changing it, so that only this mount knows what it is. */
bool node_is_ours(const struct node *node);

/* Until when the node's attributes, or its absence, may be given out. */
usec_t node_trusted_until(const struct fs *fs, const struct node *node);
usec_t listing_trusted_until(const struct fs *fs, const struct node *node);

/* How long the kernel may keep an answer that is trusted until `until`. */
usec_t promise(struct fs *fs, struct node *node, usec_t until);

/* Makes the next use ask the server, in the kernel too. */
void node_doubt(struct fs *fs, struct node *node);
void listing_doubt(struct fs *fs, struct node *node);
void name_doubt(struct fs *fs, struct node *parent, const char *name);
void doubt_everything(struct fs *fs);

/* The kernel was given a part of the listing, which it keeps until told otherwise. */
void listing_promise(struct fs *fs, struct node *node);

/* verify.c: all but the last three sleep. Offline they succeed if the cache can answer. */

/* -ESTALE if the file turns out to be removed or replaced. */
int node_verify(struct fs *fs, struct fs_call *call, struct node *node);
int listing_verify(struct fs *fs, struct fs_call *call, struct node *node);

/* Gives the live node of that name, or its absent node. */
int name_verify(struct fs *fs, struct fs_call *call, struct node *parent, const char *name,
                struct node **found);

/* The live node at `path`, or -ENOENT or -ENOTDIR. */
int path_verify(struct fs *fs, struct fs_call *call, const char *path, struct node **found);

/* Starts a listing of a loaded directory unless one is on its way. */
void listing_start(struct fs *fs, struct node *node, enum remote_priority priority);

/* Starts asking about the node in the cheapest way. */
void node_verify_soon(struct fs *fs, struct node *node);

/* merge.c: `asked_at` is when the answer was asked for. */

/* Forgets the data of a file, here and in the kernel. */
void node_drop_data(struct fs *fs, struct node *node);

/* Takes in what the server said about a node. Returns the node that now has its name. */
struct node *merge_attr(struct fs *fs, struct node *node, const struct attr *attr, usec_t asked_at);
void merge_absence(struct fs *fs, struct node *node, usec_t asked_at);
/* The name no longer leads to this file, though it may lead to one with the same id. */
void merge_displacement(struct fs *fs, struct node *node);
void merge_denial(struct fs *fs, struct node *node);
void merge_listing(struct fs *fs, struct node *node, GArray *entries, usec_t asked_at);

/* A name has come into being: no absence that resembles it holds any longer. */
void void_absences(struct fs *fs, struct node *parent, const char *name);

/* together.c */

/* A program needs this directory: lists those below it that were needed along with it before. */
void together_note_use(struct fs *fs, struct node *node);

/* lookup.c */

/* Describes a live or gone node for the kernel. */
void entry_describe(struct fs *fs, struct node *node, struct fs_entry *entry);
/* The same, for a reply that the kernel counts. */
void entry_hand_out(struct fs *fs, struct node *node, struct fs_entry *entry);
