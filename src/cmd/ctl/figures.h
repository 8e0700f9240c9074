/* Numbers as people read them, and the reports that hold them. Strings are lent as in screen.h. */
#pragma once

#include "cifscache/control_client.h"
#include "screen.h"

const char *size_text(double bytes);
const char *count_text(uint64_t count);
const char *count_of(uint64_t count, const char *noun); /* "1 file", "2,048 files" */
const char *duration_text(double seconds);
const char *date_text(double seconds);          /* since 1970; in local time */
unsigned percent_of(double part, double whole); /* 0 only for nothing, 100 only for everything */
const char *meter(FILE *stream, double fraction, unsigned cells, enum style style);

/* Members of a report by a key such as "cache.used". What is missing is 0, false or "". */
const json_t *member_at(const json_t *report, const char *key);
double number_at(const json_t *report, const char *key);
uint64_t count_at(const json_t *report, const char *key);
bool flag_at(const json_t *report, const char *key);
const char *raw_text_at(const json_t *report, const char *key);
const char *text_at(const json_t *report, const char *key);

void print_json(const json_t *report, bool on_one_line);
