/* Shares out a worker's data memory among its requests. The lowest place is taken first. */
#pragma once

#include "cifscache/wire.h"

struct arena {
    GQueue parts; /* by offset */
    uint32_t used;
    uint32_t touched; /* no byte beyond here has been used since the last trim */
};

struct arena_part {
    uint32_t offset;
    uint32_t length; /* 0 if it holds nothing */
    GList link;
};

/* Whether `length` bytes can be taken now. */
bool arena_has_room(const struct arena *arena, uint64_t length);
void arena_take(struct arena *arena, struct arena_part *part, uint64_t length);
void arena_give_back(struct arena *arena, struct arena_part *part);
/* Returns the pages of an unused arena to the system. */
void arena_trim(struct arena *arena, struct wire_shared *shared);
