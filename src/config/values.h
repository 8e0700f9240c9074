/* The values of options. Each parser takes the whole text, or returns false and sets nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cifscache/clock.h"

bool parse_number(const char *text, unsigned base, uint64_t least, uint64_t most, uint64_t *number);

/* "4096", "64k", "1.5 GiB", "10GB": all in powers of 1024. */
bool parse_size(const char *text, uint64_t *bytes);

/* "30", "0.5", "30s". */
bool parse_seconds(const char *text, usec_t *time);

/* "5%", below 100. */
bool parse_percent(const char *text, double *percent);

/* A name or a number. */
bool parse_user(const char *text, uint64_t *uid);
bool parse_group(const char *text, uint64_t *gid);
