// Held work is what the application has posted and a limit does not let go yet. It waits in its QP's ring, and is
// released to the provider in order. Each function but stop_pacing is called with the QP's latch.
#pragma once

#include "spend.h"

// Deciding

// Posts the held work that is due, and says whether new work may follow it at once. before_last is as in struct total.
bool admit_slowly(struct qp *q, uint64_t before_last);
// Says whether the QP's limits let so many bytes and one more message go now. The time matters only to a shaper.
bool has_room(struct qp *q, uint64_t bytes, uint64_t now);

// Says whether new work may go at once, and reads the clock only if it must.
ALWAYS_INLINE bool admit(struct qp *q, uint64_t before_last)
{
	return admit_untimed(q, before_last) || admit_slowly(q, before_last);
}

// Says whether each request names its destination. IBV_QPT_DRIVER stands for EFA's SRD.
static inline bool is_addressed(const struct qp *q)
{
	return q->verbs->qp_type == IBV_QPT_UD || q->verbs->qp_type == IBV_QPT_DRIVER;
}

// Holding

// Says whether an operation is valid for the QP's type, and can be copied. ah is its destination, if it names one.
bool can_hold(const struct qp *q, enum ibv_wr_opcode opcode, const struct ibv_ah *ah);
// The place for the next work to hold. There must be room.
struct work *ring_tail(struct qp *q);
// Holds the work that was written at ring_tail.
void hold_tail(struct qp *q);

// Releasing

// Posts the held work that is due, and returns when to call again.
uint64_t release_due(struct qp *q, uint64_t now);
// How long the QP's limits take to let all its held work go, were it alone.
uint64_t backlog_of(struct qp *q);
// Posts the first works whether due or not. It fails with ENOMEM if the provider has no room for them.
int release_early(struct qp *q, uint32_t count);
// Gives the provider the held work of a QP that has failed, so that it is flushed.
void flush_held(struct qp *q);
// Drops the held work, as RESET does to a send queue.
void discard_held(struct qp *q);
// Counts the works up to the last that is addressed to ah.
uint32_t held_through(struct qp *q, const struct ibv_ah *ah);
// Posts the QP's held work, holds none again, and tells the agent so.
void stop_pacing(struct qp *q);
