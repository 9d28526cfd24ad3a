// The library's one thread. It posts held work when it falls due and looks after the agent's socket. With no held work
// and an agent that has heard everything, it sleeps until woken.
#pragma once

#include "qp.h"

// Starts the thread unless it runs already, and says whether it runs.
bool thread_start(void);
// Once this returns, the thread does not touch the QP.
void thread_unlist(struct qp *q);
// Posts all held work that needs the address handle.
int thread_release_ah(const struct ibv_ah *ah);
void thread_after_fork(void);
