/* Every mount option, once: its names, its meaning and its line in --help. */
#pragma once

#include <stddef.h>

#include "cifscache/options.h"

struct option_use {
    struct options *options;
    struct config *config;
    const struct option_row *row;
    const char *name;  /* as typed, in lower case */
    const char *value; /* NULL without '=' */
    char **cause;
};

enum option_kind {
    OPTION_HEADING, /* only a line of --help */
    OPTION_ACTIVE,
    OPTION_HARMLESS, /* changes nothing that a program could see */
    OPTION_IGNORED,  /* would change something: accepted with a warning */
    OPTION_REFUSED,
};

struct option_row {
    enum option_kind kind;
    const char *names; /* separated by spaces */
    const char *value; /* what --help calls it; NULL for a flag */
    const char *help;  /* for an ignored or refused option, the reason */
    /* Returns -EINVAL with no cause if the value is not what `expected` describes. */
    int (*apply)(const struct option_use *use);
    const char *expected;
    size_t field; /* an offset in struct config, for the appliers that serve several rows */
};

/* Ends with a row that has neither names nor help. */
extern const struct option_row option_table[];
