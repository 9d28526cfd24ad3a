// How the providers differ.
#pragma once

#include "qp.h"

// Returns the traits of the provider with that file name.
const struct traits *traits_of(const char *path);
// Says false of a request that this provider is known to refuse, though others take it.
bool provider_takes(const struct qp *q, const struct ibv_send_wr *wr, bool is_inline);
