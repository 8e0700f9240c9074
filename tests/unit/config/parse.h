/* Parsing as cifscache-mount does it, in a scratch folder that is the working directory. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cifscache/options.h"

int enter_scratch(void **state);
int leave_scratch(void **state);

#define TEST(function) cmocka_unit_test_setup_teardown(function, enter_scratch, leave_scratch)

/* The result lasts until the next call. Each fails the test on the other outcome. */
const struct config *accepted_at(const char *source, const char *point, const char *options);
void refused_at(const char *source, const char *point, const char *options, const char *saying);

/* The same for a guest on //server/share. */
const struct config *accepted(const char *options);
void refused(const char *options, const char *saying);

void put_file(const char *name, const char *text);
