// The builders are the ibv_wr_* calls, which go through function pointers in each QP. Ours give the provider nothing:
// they write each request down as a work in the QP's open batch, which batch.c completes.
#pragma once

#include "qp.h"

// Says whether we have all the builders that these flags ask for.
bool knows_builders(uint64_t send_ops_flags);
// Adds our builders to the replacements in a QP.
void replace_builders(struct qp *q);
// Has hints that are given to q->our_efa written down, and played to the provider's.
void intercept_hints(struct qp *q, struct efa_builders *providers);
