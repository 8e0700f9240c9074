/*
 * The small text files in a mount's state folder. The first line of each has its name and the
 * version of its format. Every call blocks on the disk.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The other lines, or NULL for a file that is missing or damaged. Fails on a newer format. */
int state_file_load(const char *state_dir, const char *name, char ***lines, char **cause);
/* Replaces the file, durably. Logs a failure. */
int state_file_save(const char *state_dir, const char *name, const char *text);

/* What the folder is for, and what `df` shows in an outage. */
struct share_note {
    char *source; /* both NULL if the folder has no note */
    char *cache_dir;
    uint64_t total_bytes;
    uint64_t free_bytes;
};

int share_note_load(const char *state_dir, struct share_note *note, char **cause);
int share_note_save(const char *state_dir, const struct share_note *note);
void share_note_clear(struct share_note *note);

/* The part of a subfolder's name that stands for a server, or with `is_share` for a share. */
char *subfolder_label(const char *name, bool is_share);
/* Whether it has the form of a name that a mount gives to its subfolders. */
bool subfolder_name_is_valid(const char *name);

/* Whether the folder belongs to that share and folder, on a server of any name. */
bool state_is_of_share(const char *state_dir, const char *source);
