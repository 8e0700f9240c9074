/* The daemon's own walk over parts of the tree, for cifscachectl and for pins. */
#pragma once

#include "node.h"

enum survey_mode {
    SURVEY_SERVER, /* verifies every listing, several at a time */
    SURVEY_CACHE,  /* goes by what is cached alone */
};

struct survey {
    struct fs *fs;
    struct fs_job *job;
    enum survey_mode mode;
    struct fs_call call;
    GQueue directories; /* still to be entered, and held */
    usec_t reported_at;
    int error; /* ends the survey */
};

/* All of these sleep. */

void survey_start(struct survey *survey, struct fs *fs, struct fs_job *job, enum survey_mode mode);

/* Finds a path. A directory is queued; a file is returned, held. */
struct node *survey_add(struct survey *survey, const char *path);

/* The next directory, held and listed, or NULL at the end. Counts its files into the totals. */
struct node *survey_next(struct survey *survey);

/* The files of a directory, held. */
GPtrArray *survey_files(struct survey *survey, struct node *node);

/* Calls `visit` for every file and directory at or below the paths. */
int survey_all(struct survey *survey, char *const *paths,
               void (*visit)(struct survey *survey, struct node *node));

void survey_fail(struct survey *survey, const struct node *node, int error);
void survey_fail_path(struct survey *survey, const char *path, int error);

/* Reports progress now and then. False once the survey is to end. */
bool survey_goes_on(struct survey *survey);
int survey_end(struct survey *survey);

/* warm.c */

/* Fetches all that is missing. `prepare`, if given, sees each file first, and may refuse it. */
int warm_paths(struct fs *fs, struct fs_job *job, char *const *paths,
               bool (*prepare)(struct fs *fs, struct node *node));
