/* The parts of a compound that opens a file, for compound.c and handle_smb2.c. */
#pragma once

#include "smb2_parse.h"
#include "worker.h"

/* Stands for the file that the compound's first request opens. */
#define OPENED_FILE ((struct smb2_file_id){{UINT64_MAX, UINT64_MAX}})

struct compound {
    struct chain chain;
    struct smb2_create create;
    gunichar2 *path;
};

void compound_clear(struct compound *compound);

#define COMPOUND(name) __attribute__((cleanup(compound_clear))) struct compound name = {0}

/*
 * Adds a CREATE that opens the call's path and shares it with everyone. `create` can be changed
 * until the chain runs. False if the request must go through the library.
 */
bool compound_begin(struct compound *compound, const struct call *call, uint32_t access,
                    uint32_t options, uint32_t room);

/* Adds a query for FileAllInformation, and keeps its body in `query`. */
struct chain_link *compound_add_query(struct chain *chain, struct smb2_query_info *query,
                                      struct smb2_file_id file);

/* Adds a CLOSE and runs the compound. The file is closed even if the server stops half way. */
void compound_close_and_run(struct compound *compound);

/* Whether this is how a server says that it cannot serve a request within a compound. */
bool compound_is_refusal(uint32_t status);
