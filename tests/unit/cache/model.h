/*
 * Random changes to a cache, and what it may hold after them. A read must give the latest bytes or
 * miss, and a complete listing must have exactly the entries that were saved.
 */
#pragma once

#include "fixture.h"

#define MODEL_FILES 40
#define MODEL_BLOCKS 24
#define MODEL_DIRECTORIES 12
#define MODEL_NAMES 60

struct model_file {
    uint64_t content;
    uint64_t size;
    uint64_t seeds[MODEL_BLOCKS]; /* 0 for a block that must miss */
};

struct model_directory {
    uint64_t ino;
    uint64_t children[MODEL_NAMES]; /* 0 for none */
    bool complete;
};

struct model {
    GRand *random;
    bool loses_nothing; /* a miss is then a failure too */
    struct model_file files[MODEL_FILES];
    struct model_directory directories[MODEL_DIRECTORIES];
};

void model_init(struct model *model, uint32_t seed);
void model_clear(struct model *model);
void model_change(struct model *model, struct cache *cache);

/* Flushes the cache first. Gives the bytes that could be read. */
uint64_t model_check(const struct model *model, struct cache *cache);
