// A batch is the requests between ibv_wr_start and ibv_wr_complete or ibv_wr_abort. What it costs is not known until it
// is complete. So builder.c writes it down, and this file then either plays it to the provider or holds it.
#pragma once

#include "qp.h"

// Adds our wr_start, wr_complete and wr_abort to the replacements in a QP.
void replace_batch_calls(struct qp *q);
// Takes q->building, so that no batch is open, and says whether it did. It waits a bounded time for another thread's
// batch, and not at all for the caller's own.
bool pause_batches(struct qp *q);
