/* Reads a file back from the server, to find out which of our writes it has. Holes are not read. */
#pragma once

#include "private.h"

struct comparison {
    const struct upload_job *job;
    const struct attr *found;
    const struct extents *ours;
    /* Below here the file had bytes before ours. Where they are not cached, any byte may be one. */
    uint64_t kept;
    /* Below here the node's cached content is what the file held before. */
    uint64_t cached;
    bool checks_gaps; /* between our extents too: cached bytes wholly, and the start of each hole */

    struct extents *missing; /* the caller's; receives the holes of `ours`, and the data that the
                                server lacks */
    bool has_ours;           /* some part is there */
    bool has_foreign;  /* a byte is neither ours, nor the old one, nor zero. Ends the reading */
    bool has_unknown;  /* a byte is not ours, and the old one is not known */
    bool has_uncut;    /* an old byte is left beyond `kept` */
    bool skipped_gaps; /* old bytes were not cached, and so not compared */
};

/* -ECONNRESET if the file changes hands meanwhile. Sleeps. */
int compare_with_server(struct comparison *comparison);
