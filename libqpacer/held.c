#include "held.h"

#include <errno.h>
#include <stdlib.h>

#include "agent.h"
#include "real.h"
#include "replay.h"
#include "wakeup.h"

// How soon to try again when the provider's queue is full, which only the application's polling can change.
#define FULL_RETRY (500 * MICROSECOND)
// How stale the limit of a QP with held work may get.
#define LIMIT_REREAD (100 * MILLISECOND)

// Position 0 is the oldest held work.
static struct work *ring_at(struct qp *q, uint32_t position)
{
	uint32_t place = (q->head + position) % q->cap.max_send_wr;
	return (struct work *)(q->ring + place * q->work_size);
}

static void show_waiting(struct qp *q)
{
	atomic_store_explicit(&q->slot->waiting, q->held > 0, memory_order_relaxed);
}

// Reads the limit and the shaper that the agent has put in the slot, unless they were meant for an earlier QP.
static void take_new_limit(struct qp *q, uint64_t edition, uint64_t now)
{
	q->edition = edition;
	bool is_ours = edition >> 32 == q->birth;

	uint32_t share = is_ours ? q->slot->share : 0;
	shaper_join(&q->spender, agent_memory(), share);

	uint64_t limit = is_ours ? q->slot->limit : 0;
	uint32_t kbps = (uint32_t)limit;
	uint32_t burst = (uint32_t)(limit >> 32);
	bucket_set(&q->bucket, now, kbps, burst, q->slot->expiry);
	bucket_fill(&q->bucket, now, q->held);
}

static void refill(struct qp *q, uint64_t now)
{
	now = greatest(now, q->bucket.filled_at); // the thread reads the clock before it has the latch
	bucket_fill(&q->bucket, now, q->held);

	uint64_t edition = q->slot->edition;
	if (edition != q->edition)
		take_new_limit(q, edition, now);
}

// The provider has refused work that the application was told is posted. A device that meets a bad request fails the
// QP and completes the request with an error, and so do we: an empty SEND is flushed in its place.
static void fail(struct qp *q, struct work *work)
{
	if (!q->failed) {
		struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
		int error = modify_latched(q, &attr, IBV_QP_STATE);
		if (error)
			return;
	}
	q->failed = true;
	q->bucket.tokens = 0;

	work->wr.opcode = IBV_WR_SEND;
	work->wr.send_flags = IBV_SEND_SIGNALED;
	work->wr.num_sge = 0;
	work->data = NO_DATA;
	post_copy(q, work);
}

static void remove_head(struct qp *q)
{
	q->held_bytes -= ring_at(q, 0)->cost.bytes;
	q->held--;
	// An empty ring starts again at its beginning, so that a short backlog touches little memory.
	q->head = q->held ? (q->head + 1) % q->cap.max_send_wr : 0;
	show_waiting(q);
}

// Posts the oldest held work. Returns false if it has to be tried again.
static bool release_one(struct qp *q)
{
	struct work *work = ring_at(q, 0);
	spend(q, work->cost);
	int error = work->needs_builder ? post_built(q, work) : post_copy(q, work);
	error = abs(error); // providers differ on the sign
	if (error)
		refund(q, work->cost);
	show_sent(q);
	shaper_leave_line(&q->spender, !error);

	if (error == ENOMEM || error == ENOSPC || error == EAGAIN)
		return false;
	if (error)
		fail(q, work);
	remove_head(q);
	return true;
}

// Work on a failed QP is flushed, and waits for nobody.
static struct shaper *shaper_of(const struct qp *q)
{
	return q->failed ? NULL : q->spender.shaper;
}

// Returns 0 if the first held work may go now, or else when to ask again. A QP stands in its shaper's line only while
// its own limit lets it send, so that it holds up no other.
static uint64_t head_due(struct qp *q, uint64_t now)
{
	uint64_t wait = bucket_wait(&q->bucket, 0);
	if (wait) {
		shaper_leave_line(&q->spender, false);
		return now + least(wait, LIMIT_REREAD);
	}
	return shaper_of(q) ? shaper_queue(&q->spender, ring_at(q, 0)->cost.bytes, now) : 0;
}

uint64_t release_due(struct qp *q, uint64_t now)
{
	refill(q, now);
	while (q->held) {
		uint64_t due = head_due(q, now);
		if (due)
			return due;
		if (!release_one(q))
			return now + FULL_RETRY;
	}
	return now;
}

uint64_t backlog_of(struct qp *q)
{
	uint64_t own = bucket_wait(&q->bucket, q->held_bytes);
	uint64_t shared = shaper_of(q) ? shaper_wait(shaper_of(q), q->held_bytes) : 0;
	return greatest(own, shared);
}

bool has_room(struct qp *q, uint64_t bytes, uint64_t now)
{
	if (q->held || !bucket_covers(&q->bucket, bytes))
		return false;
	struct shaper *shaper = shaper_of(q);
	return !shaper || shaper_has_room(shaper, bytes) || shaper_admits(shaper, bytes, now);
}

int release_early(struct qp *q, uint32_t count)
{
	for (; count; count--)
		if (!release_one(q))
			return ENOMEM;
	return 0;
}

void flush_held(struct qp *q)
{
	bool was_failed = q->failed;
	q->failed = true;
	q->bucket.tokens = 0;
	release_early(q, q->held); // the thread posts what does not fit yet
	q->failed = was_failed;
}

void discard_held(struct qp *q)
{
	shaper_leave_line(&q->spender, false);
	q->held = 0;
	q->head = 0;
	show_waiting(q);
	q->held_bytes = 0;
	q->blocked_at = 0;
	q->bucket.tokens = 0;
}

uint32_t held_through(struct qp *q, const struct ibv_ah *ah)
{
	uint32_t count = q->held;
	while (count && ring_at(q, count - 1)->ah != ah)
		count--;
	return count;
}

bool admit_slowly(struct qp *q, uint64_t before_last)
{
	uint64_t now = clock_now();
	release_due(q, now);
	if (q->verbs->state == IBV_QPS_RTS || q->verbs->state == IBV_QPS_SQD)
		return has_room(q, before_last, now);

	// In the other states it is for the provider to refuse the work, or to flush it, whatever other QPs have spent.
	// But a QP that has been taking work is ready to send: DEVX has changed its state without our seeing it.
	bool takes_work = q->sent.bytes != q->sent_before_reset;
	return takes_work ? has_room(q, 0, now) : !q->held;
}

// A bind cannot be copied: providers read the window's key when it is posted, and applications then change it.
bool can_hold(const struct qp *q, enum ibv_wr_opcode opcode, const struct ibv_ah *ah)
{
	if (is_addressed(q) && !ah)
		return false;
	enum ibv_qp_type type = q->verbs->qp_type;
	bool reliable = type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND;
	switch (opcode) {
	case IBV_WR_SEND:
		return true;
	case IBV_WR_SEND_WITH_IMM:
		return type != IBV_QPT_RAW_PACKET;
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
	case IBV_WR_SEND_WITH_INV:
	case IBV_WR_LOCAL_INV:
		return reliable || type == IBV_QPT_UC;
	case IBV_WR_RDMA_READ:
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return reliable;
	case IBV_WR_TSO:
		return q->max_tso_header > 0;
	default:
		return false;
	}
}

struct work *ring_tail(struct qp *q)
{
	return ring_at(q, q->held);
}

void hold_tail(struct qp *q)
{
	q->held_bytes += ring_tail(q)->cost.bytes;
	q->held++;
	show_waiting(q);
	if (q->held > 1)
		return;

	uint64_t due = head_due(q, clock_now()); // which also takes its place in its shaper's line
	if (!q->listed)
		list_with_thread(q, due);
}

void stop_pacing(struct qp *q)
{
	lock(q->latch);
	release_early(q, q->held);
	q->slot = &q->private_slot;
	unlock(q->latch);
	agent_tell_unseen(q);
}
