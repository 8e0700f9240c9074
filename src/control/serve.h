#pragma once

#include "protocol.h"
#include "report.h"

/* Greets a client, and carries out its request. Blocks until it is done or the client hangs up. */
void serve_client(const struct subject *subject, struct wire *wire);
