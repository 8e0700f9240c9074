/* With `inotify`: other clients' changes, for one thread to replay through the kernel. */
#pragma once

#include "cifscache/fs.h"
#include "cifscache/remote.h"

struct fs_replay_name {
    uint64_t parent;
    char *directory; /* its path, as in path.h */
    char *name;
};

struct fs_replay {
    enum remote_change kind;
    bool is_directory;
    uint64_t ino; /* the kernel's inode of that file, if the replay may act on it; or 0 */
    struct fs_replay_name names[2]; /* the second for a rename */
};

/* Blocks until there is a change. -ESHUTDOWN after fs_detach(). */
int fs_next_replay(struct fs *fs, struct fs_replay *replay);
void fs_replay_clear(struct fs_replay *replay);

/*
 * Describes an inode from memory, or with a `name` that entry of it. -ENOENT if it is not there. If
 * it is `counted`, the entry needs a forget.
 */
int fs_peek(struct fs *fs, uint64_t ino, const char *name, bool counted, struct fs_entry *entry);
