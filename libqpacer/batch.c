#include "batch.h"

#include <errno.h>
#include <string.h>

#include "held.h"
#include "provider.h"
#include "replay.h"

// How long a modify waits for another thread's batch, whose owner may have abandoned it.
#define BATCH_PATIENCE SECOND

// Its address tells threads apart.
static _Thread_local char this_thread __attribute__((tls_model("initial-exec")));

// NOLINTBEGIN(bugprone-macro-parentheses): work is a name to declare
#define EACH_WORK(q, work)                                                               \
	for (struct work *work = (struct work *)(q)->batch; (char *)(work) < (q)->batch_end; \
	     (work) = (struct work *)((char *)(work) + (q)->work_size))
// NOLINTEND(bugprone-macro-parentheses)

// Opening and closing. The rare cases are in functions of their own, so that the common ones need no stack frame.

// For a QP whose wr_complete has changed since the last batch. A provider may replace it in a call that we do not see,
// such as mlx5dv_devx_qp_modify.
RARE void intercept_again(struct qp *q, struct ibv_qp_ex *qp)
{
	lock(q->latch);
	intercept_builders(q);
	q->installed_complete = qp->wr_complete;
	unlock(q->latch);
}

ALWAYS_INLINE void open_batch(struct qp *q, struct ibv_qp_ex *qp)
{
	atomic_store_explicit(&q->batch_owner, &this_thread, memory_order_relaxed);
	q->batch_end = q->batch;
	q->batch_error = 0;
	if (UNLIKELY(qp->wr_complete != q->installed_complete))
		intercept_again(q, qp);
}

RARE void open_batch_after_another(struct qp *q, struct ibv_qp_ex *qp)
{
	lock(&q->building);
	open_batch(q, qp);
}

static void wr_start(struct ibv_qp_ex *qp)
{
	struct qp *q = qp_of(qp);
	if (LIKELY(try_lock(&q->building)))
		open_batch(q, qp);
	else
		open_batch_after_another(q, qp);
}

static void close_batch(struct qp *q)
{
	atomic_store_explicit(&q->batch_owner, NULL, memory_order_relaxed);
	unlock(&q->building);
}

static void wr_abort(struct ibv_qp_ex *qp)
{
	close_batch(qp_of(qp));
}

bool pause_batches(struct qp *q)
{
	uint64_t deadline = clock_now() + BATCH_PATIENCE;
	while (!try_lock(&q->building)) {
		if (q->batch_owner == &this_thread || clock_now() > deadline)
			return false;
		nap();
	}
	return true;
}

// Completing

// Gives the whole batch to the provider, and leaves wr_id and wr_flags as the application had them.
static int play_batch(struct qp *q, struct ibv_qp_ex *qp, struct cost cost)
{
	uint64_t id = qp->wr_id;
	unsigned flags = qp->wr_flags;

	spend(q, cost);
	q->provider.wr_start(qp);
	EACH_WORK(q, work)
	{
		qp->wr_id = work->wr.wr_id;
		qp->wr_flags = work->wr.send_flags;
		play(q, qp, work);
	}
	int error = q->provider.wr_complete(qp);
	if (error)
		refund(q, cost);
	show_sent(q);

	qp->wr_id = id;
	qp->wr_flags = flags;
	return error;
}

// Says whether ibv_post_send cannot express a work.
static bool needs_builder(const struct qp *q, const struct work *work)
{
	enum ibv_wr_opcode opcode = work->wr.opcode;
	if (opcode == WR_ATOMIC_WRITE || opcode == WR_FLUSH)
		return true;
	bool is_send = opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
	if (q->verbs->qp_type == IBV_QPT_DRIVER && !is_send)
		return true;
	return work->hints || (uint32_t)work->wr.num_sge > q->cap.max_send_sge;
}

static bool can_wait(const struct qp *q, const struct work *work)
{
	bool can_post_later = work->needs_builder || can_hold(q, work->wr.opcode, work->ah);
	return can_post_later && provider_takes(q, &work->wr, work->data == INLINE);
}

// A batch is held whole or not at all. If any of it cannot wait, it goes to the provider now, after the held work.
NEVER_INLINE int hold_batch(struct qp *q, struct ibv_qp_ex *qp, struct cost cost)
{
	EACH_WORK(q, work)
	{
		work->needs_builder = needs_builder(q, work);
		if (!can_wait(q, work)) {
			int error = release_early(q, q->held);
			return error ? error : play_batch(q, qp, cost);
		}
	}

	size_t batch_size = (size_t)(q->batch_end - q->batch);
	size_t room = (q->cap.max_send_wr - q->held) * q->work_size;
	if (batch_size > room)
		return ENOMEM;

	EACH_WORK(q, work)
	{
		memcpy(ring_tail(q), work, q->work_size);
		hold_tail(q);
	}
	return 0;
}

ALWAYS_INLINE uint64_t payload_of_work(const struct work *work)
{
	if (LIKELY(work->wr.num_sge == 1))
		return work->sge[0].length;
	uint64_t length = work->wr.opcode == WR_ATOMIC_WRITE ? sizeof(uint64_t) : 0;
	for (int i = 0; i < work->wr.num_sge; i++)
		length += work->sge[i].length;
	return length;
}

ALWAYS_INLINE struct cost cost_of_work(const struct qp *q, const struct work *work)
{
	return cost_of(&work->wr, payload_of_work(work), q->verbs->qp_type, q->mtu_shift);
}

// Completes any batch, in any state of the bucket.
NEVER_INLINE int complete_batch(struct qp *q, struct ibv_qp_ex *qp)
{
	if (q->batch_error) // providers look at the state first
		return qp->qp_base.state < IBV_QPS_RTS ? EINVAL : q->batch_error;

	struct total total = {0};
	EACH_WORK(q, work)
	{
		work->cost = cost_of_work(q, work);
		add_cost(&total, work->cost);
	}

	q->owns_builders = true;
	bool goes_at_once = admit(q, total.before_last);
	int error = goes_at_once ? play_batch(q, qp, total.cost) : hold_batch(q, qp, total.cost);
	q->owns_builders = false;
	return error;
}

// Says whether the batch is one valid request, whose wr_id and wr_flags are still in the QP.
ALWAYS_INLINE bool is_single(const struct qp *q, const struct ibv_qp_ex *qp)
{
	const struct work *work = (const struct work *)q->batch;
	return LIKELY(q->batch_end == q->batch + q->work_size) && LIKELY(!q->batch_error) &&
	       LIKELY(work->wr.wr_id == qp->wr_id) && LIKELY(work->wr.send_flags == qp->wr_flags);
}

RARE void refund_work(struct qp *q, const struct work *work)
{
	refund(q, cost_of_work(q, work));
}

// Completes a batch of one request that need not wait. This is what complete_batch would do, in half the time.
ALWAYS_INLINE int complete_single(struct qp *q, struct ibv_qp_ex *qp)
{
	struct work *work = (struct work *)q->batch;
	spend(q, cost_of_work(q, work));
	q->provider.wr_start(qp);
	play(q, qp, work);
	int error = q->provider.wr_complete(qp);
	if (UNLIKELY(error))
		refund_work(q, work);
	show_sent(q);
	return error;
}

static int wr_complete(struct ibv_qp_ex *qp)
{
	struct qp *q = qp_of(qp);
	lock(q->latch);
	bool goes_at_once = is_single(q, qp) && admit_untimed(q, 0);
	int error = goes_at_once ? complete_single(q, qp) : complete_batch(q, qp);
	unlock(q->latch);
	close_batch(q);
	return error;
}

void replace_batch_calls(struct qp *q)
{
	REPLACE_BUILDER(q, wr_start);
	REPLACE_BUILDER(q, wr_complete);
	REPLACE_BUILDER(q, wr_abort);
}
