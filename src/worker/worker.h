/* One SMB connection in one process. base/base.h has the invariants that every part keeps. */
#pragma once

#include "samba/samba.h"

/* serve.c */
noreturn void serve(const struct wire_login *login);

/* faults.c */
#ifdef CIFSCACHE_FAULTS
void faults_prepare(void);
void faults_start(const struct backend_ops *backend, struct call *call);
bool faults_spoil_check(void);
#else
#define faults_prepare() ((void)0)
#define faults_start(backend, call) (backend)->start(call)
#define faults_spoil_check() false
#endif
