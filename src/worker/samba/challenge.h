/* Reads the server's NTLM challenge, [MS-NLMP] 2.2.1.2, which may hold anything. */
#pragma once

#include "transport.h"

/* The NetBIOS name of the server's domain, from a token that holds a challenge. Otherwise NULL. */
char *challenge_domain(struct bytes token);
