/* Reads replies, which may hold anything. Each call is false if its input is not plainly right. */
#pragma once

#include "chain.h"
#include "cifscache/wire.h"

/* The data in the reply to a READ, or to either query. */
bool parse_read_reply(const struct chain_link *link, struct bytes *data);
bool parse_query_reply(const struct chain_link *link, struct bytes *data);

bool parse_file_information(struct bytes data, struct attr *attr);

/* Adds a struct remote_entry for each, under the server's name, which the array is to free. */
bool parse_directory_information(struct bytes data, GArray *entries);
