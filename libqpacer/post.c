// ibv_post_send, and each QP's ring of work that must wait. A post never sleeps: its thread may have other QPs to
// serve and completions to collect.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "pacer.h"

// How soon to try again when the provider's queue is full, which only the application's polling can change.
#define FULL_RETRY (500 * MICROSECOND)
// How stale the limit of a QP with held work may get.
#define LIMIT_REREAD (100 * MILLISECOND)

static struct work *ring_at(struct qp *q, uint32_t position)
{
	return (struct work *)(q->ring + (q->head + position) % q->cap.max_send_wr * q->work_size);
}

static void show_waiting(struct qp *q)
{
	atomic_store_explicit(&q->slot->waiting, q->held > 0, memory_order_relaxed);
}

static void refill(struct qp *q, uint64_t now)
{
	now = now > q->bucket.filled_at ? now : q->bucket.filled_at; // the thread reads the clock before it has the lock
	bucket_fill(&q->bucket, now, q->held);
	uint64_t edition = q->slot->edition;
	if (edition == q->edition)
		return;
	q->edition = edition;
	bool is_ours = edition >> 32 == q->birth;
	shaper_join(&q->spender, agent_memory(), is_ours ? q->slot->share : 0);
	uint64_t limit = is_ours ? q->slot->limit : 0;
	bucket_set(&q->bucket, now, (uint32_t)limit, (uint32_t)(limit >> 32), q->slot->expiry);
	bucket_fill(&q->bucket, now, q->held);
}

void refund(struct qp *q, struct cost cost)
{
	if (q->failed)
		return;
	q->bucket.tokens += (double)(int64_t)cost.bytes;
	if (q->spender.shaper)
		shaper_spend(q->spender.shaper, -cost.bytes);
	q->sent.bytes -= cost.bytes;
	q->sent.packets -= cost.packets;
	q->sent.fetched -= cost.fetched;
	atomic_store_explicit(&q->slot->packets, q->sent.packets, memory_order_relaxed);
}

static int post_copy(struct qp *q, struct work *work)
{
	struct ibv_send_wr wr = work->wr, *bad;
	wr.next = NULL;
	wr.sg_list = work->sge;
	wr.send_flags &= ~(unsigned)IBV_SEND_INLINE;
	if (work->data == INLINE) {
		wr.send_flags |= IBV_SEND_INLINE;
		work->sge[0].addr = (uintptr_t)bytes_of(q, work);
	}
	if (work->ah) {
		wr.wr.ud.ah = work->ah;
		wr.wr.ud.remote_qpn = work->remote_qpn;
		wr.wr.ud.remote_qkey = work->remote_qkey;
	}
	if (wr.opcode == IBV_WR_TSO)
		wr.tso.hdr = tso_header_of(q, work);
	return q->device->provider.context.ops.post_send(q->verbs, &wr, &bad);
}

// The provider has refused work that the application was told is posted. A device that meets a bad request fails the
// QP and completes the request with an error, and so do we: an empty SEND is flushed in its place.
static void fail(struct qp *q, struct work *work)
{
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
	if (!q->failed && modify_latched(q, &attr, IBV_QP_STATE))
		return;
	q->failed = true;
	q->bucket.tokens = 0;
	work->wr.opcode = IBV_WR_SEND;
	work->wr.send_flags = IBV_SEND_SIGNALED;
	work->wr.num_sge = 0;
	work->data = NO_DATA;
	post_copy(q, work);
}

// Returns false if the work has to be tried again.
static bool release_one(struct qp *q)
{
	struct work *work = ring_at(q, 0);
	charge(q, work->cost);
	int error = abs(work->needs_builder ? post_built(q, work) : post_copy(q, work)); // providers differ on the sign
	if (error)
		refund(q, work->cost);
	show_sent(q);
	shaper_leave_line(&q->spender, !error);
	if (error == ENOMEM || error == ENOSPC || error == EAGAIN)
		return false;
	if (error)
		fail(q, work);
	q->held_bytes -= work->cost.bytes;
	// An empty ring starts again at its beginning, so that a short backlog touches little memory.
	q->head = --q->held ? (q->head + 1) % q->cap.max_send_wr : 0;
	show_waiting(q);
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
		return now + (wait < LIMIT_REREAD ? wait : LIMIT_REREAD);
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
	return own > shared ? own : shared;
}

// Says whether the QP's limits let so many bytes and one more message go now.
static bool has_room(struct qp *q, uint64_t bytes, uint64_t now)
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
	q->held = q->head = 0;
	show_waiting(q);
	q->held_bytes = q->blocked_at = 0;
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
	// But if it has been taking work, then DEVX has changed the state unseen.
	bool takes_work = q->sent.bytes != q->sent_before_reset;
	return takes_work ? has_room(q, 0, now) : !q->held;
}

static bool is_addressed(const struct qp *q)
{
	return q->verbs->qp_type == IBV_QPT_UD || q->verbs->qp_type == IBV_QPT_DRIVER;
}

// Only work that is valid for the QP's type, and that can be copied, may wait. A bind cannot be copied: providers read
// the window's key when it is posted, and applications then change it.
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
		thread_list(q, due);
}

static bool is_inline(const struct ibv_send_wr *wr)
{
	// The flag means nothing on the other operations.
	return wr->send_flags & IBV_SEND_INLINE &&
	       (wr->opcode <= IBV_WR_SEND_WITH_IMM || wr->opcode == IBV_WR_SEND_WITH_INV);
}

static bool can_copy(const struct qp *q, const struct ibv_send_wr *wr)
{
	return can_hold(q, wr->opcode, wr->wr.ud.ah) && provider_takes(q, wr, is_inline(wr)) &&
	       (uint32_t)wr->num_sge <= q->cap.max_send_sge &&
	       (!is_inline(wr) || payload_of(wr) <= q->cap.max_inline_data) &&
	       (wr->opcode != IBV_WR_TSO || wr->tso.hdr_sz <= q->max_tso_header);
}

ALWAYS_INLINE struct cost cost_on(const struct qp *q, const struct ibv_send_wr *wr)
{
	return cost_of(wr, payload_of(wr), q->verbs->qp_type, q->mtu_shift);
}

static void copy(struct qp *q, struct work *work, const struct ibv_send_wr *wr)
{
	*work = (struct work){.wr = *wr, .cost = cost_on(q, wr), .data = GATHERED};
	if (is_addressed(q)) {
		work->ah = wr->wr.ud.ah;
		work->remote_qpn = wr->wr.ud.remote_qpn;
		work->remote_qkey = wr->wr.ud.remote_qkey;
	}
	if (wr->opcode == IBV_WR_TSO)
		memcpy(tso_header_of(q, work), wr->tso.hdr, wr->tso.hdr_sz);
	if (!wr->num_sge)
		return;
	if (!is_inline(wr)) {
		memcpy(work->sge, wr->sg_list, (size_t)wr->num_sge * sizeof(*wr->sg_list));
		return;
	}
	uint32_t length = 0;
	for (const struct ibv_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge; length += sge++->length)
		if (sge->length) // NOLINTNEXTLINE(performance-no-int-to-ptr): verbs give addresses as integers
			memcpy(bytes_of(q, work) + length, (const void *)(uintptr_t)sge->addr, sge->length);
	work->data = INLINE;
	work->wr.num_sge = 1;
	work->sge[0] = (struct ibv_sge){.length = length};
}

ALWAYS_INLINE struct total total_of(const struct qp *q, const struct ibv_send_wr *list)
{
	struct total total = {0};
	for (const struct ibv_send_wr *wr = list; wr; wr = wr->next)
		add_cost(&total, cost_on(q, wr));
	return total;
}

RARE void refund_list(struct qp *q, const struct ibv_send_wr *list)
{
	refund(q, total_of(q, list).cost);
}

ALWAYS_INLINE int post_now(struct qp *q, struct ibv_send_wr *wr, struct ibv_send_wr **bad, struct cost cost)
{
	charge(q, cost);
	int error = q->device->provider.context.ops.post_send(q->verbs, wr, bad);
	if (UNLIKELY(error))
		refund_list(q, bad && wr && wr->next ? *bad : wr);
	show_sent(q);
	return error;
}

static int post_or_hold(struct qp *q, const struct ibv_send_wr *wr, uint64_t now)
{
	if (!has_room(q, 0, now) && can_copy(q, wr)) {
		if (q->held == q->cap.max_send_wr)
			return ENOMEM;
		copy(q, ring_tail(q), wr);
		hold_tail(q);
		return 0;
	}
	// Work that cannot be held is most often wrong, which is for the provider to say. In case it is not, what was
	// posted before it has to go first. The QP pays for that afterwards.
	struct ibv_send_wr one = *wr, *bad = &one;
	one.next = NULL;
	int error = release_early(q, q->held);
	return error ? error : post_now(q, &one, &bad, cost_on(q, wr));
}

// Any list, in any state of the bucket. Called with the QP's latch.
__attribute__((noinline)) static int post_list(struct qp *q, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct total total = total_of(q, wr);
	if (admit(q, total.before_last))
		return post_now(q, wr, bad, total.cost);
	uint64_t now = q->spender.shaper ? clock_now() : 0; // only a shaper asks
	for (; wr; wr = wr->next) {
		int error = post_or_hold(q, wr, now);
		if (error && bad)
			*bad = wr;
		if (error)
			return error;
	}
	return 0;
}

int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct qp *q = index_find(qp);
	if (UNLIKELY(!q))
		return ((struct device *)index_find(qp->context))->provider.context.ops.post_send(qp, wr, bad);

	lock(q->latch);
	// For one request that need not wait, this is what post_list would do, in half the time.
	bool goes_at_once = LIKELY(wr && !wr->next) && admit_untimed(q, 0);
	int error = goes_at_once ? post_now(q, wr, bad, cost_on(q, wr)) : post_list(q, wr, bad);
	unlock(q->latch);
	return error;
}
