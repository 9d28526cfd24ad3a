// The socket to the agent, and the memory shared with it. Nothing here waits for the agent but agent_ask.
#pragma once

#include <poll.h>

#include "qp.h"

// The memory that is shared with the agent. It is there once a QP has been added.
struct memory *agent_memory(void);
// Gives the QP a birth and a slot, and tells the agent. Returns false if there is no slot for it.
bool agent_add(struct qp *q, bool unseen);
void agent_remove(struct qp *q);
// Returns one of the QPs that were added on the device, or NULL.
struct qp *agent_any_qp(const struct device *device);
// Waits a bounded time for the agent's leave to make a verb. Returns a rate to add to it, or 0.
uint32_t agent_ask(struct qp *q, struct verb verb);
// Tells what came of a verb. born_kbps is the agent's rate if the device took it with the verb, and otherwise 0.
// own is the application's rate if the device took one, and otherwise NULL.
void agent_tell(struct qp *q, uint32_t born_kbps, const struct own_limit *own);
// Tells that the application can now post to the QP without us.
void agent_tell_unseen(struct qp *q);
// Does the socket's work without waiting. Says what to wait for next, and returns when to call again regardless.
uint64_t agent_serve(struct pollfd *socket, uint64_t now);

// Visits each QP that was added. It takes no lock, so it is only for a child that has just been forked.
void agent_each_qp(void (*visit)(struct qp *q));
// Drops the parent's socket, memory and QPs.
void agent_after_fork(void);
