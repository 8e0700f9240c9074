/* What the rows of the option table do. Those marked "field" write to the row's field. */
#pragma once

#include "option_table.h"

int apply_username(const struct option_use *use);
int apply_password(const struct option_use *use);
int apply_domain(const struct option_use *use);
int apply_credentials(const struct option_use *use);
int apply_guest(const struct option_use *use);
int apply_security(const struct option_use *use);
int apply_dialect(const struct option_use *use);
int apply_port(const struct option_use *use);
int apply_address(const struct option_use *use);
int apply_prefix(const struct option_use *use);

int apply_true(const struct option_use *use);    /* field: bool */
int apply_false(const struct option_use *use);   /* field: bool */
int apply_user_id(const struct option_use *use); /* field: uid_t */
int apply_group_id(const struct option_use *use);
int apply_mode(const struct option_use *use);     /* field: mode_t */
int apply_size(const struct option_use *use);     /* field: uint64_t */
int apply_capacity(const struct option_use *use); /* field: uint64_t */
int apply_path(const struct option_use *use);     /* field: char * */
int apply_nothing(const struct option_use *use);  /* the command line has acted on it */
int apply_adopt(const struct option_use *use);
int apply_snapshot(const struct option_use *use);
int apply_actimeo(const struct option_use *use);
int apply_noac(const struct option_use *use);
int apply_symlink(const struct option_use *use);
int apply_timeout(const struct option_use *use);
int apply_cache_mode(const struct option_use *use);
int apply_mapping(const struct option_use *use);
int apply_charset(const struct option_use *use);
int apply_min_free(const struct option_use *use);
int apply_backend(const struct option_use *use);
int apply_connections(const struct option_use *use);
int apply_nocache(const struct option_use *use);
int apply_log_level(const struct option_use *use);
int apply_generic(const struct option_use *use);
int apply_netdev(const struct option_use *use);
int apply_sloppy(const struct option_use *use);
