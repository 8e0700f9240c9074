/*
 * All that the configuration of a mount is made from. A successor reads the options anew, since it
 * may be of another version, but takes the login as it is: there is nobody to ask for it again.
 */
#pragma once

#include "cifscache/control.h"

typedef struct recipe {
    char *source;
    char *mount_point;
    bool sloppy;
    GPtrArray *lists;   /* of options, with their passwords */
    GPtrArray *folders; /* for each, where its relative paths start */
    GVariant *resolved; /* what a daemon has made of them, or NULL */
} Recipe;

struct recipe *recipe_new(void);
void recipe_free(struct recipe *recipe);
void recipe_add_list(struct recipe *recipe, const char *list, const char *folder);

/* Notes what a successor is not to decide again, and returns the recipe in a file in memory. */
int recipe_save(struct recipe *recipe, const struct config *config, const char *journal_folder);
struct recipe *recipe_load(int fd);

/*
 * For a recipe that was loaded: fills `config`, which is new. With an `order`, that then becomes a
 * part of the recipe.
 */
int recipe_follow(struct recipe *recipe, const struct restart_order *order, struct config *config,
                  char **cause);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Recipe, recipe_free)
