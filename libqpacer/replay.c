#include "replay.h"

#include <errno.h>

// A batch that stays open this long is not being built. Its owner may be waiting for the work that we hold.
#define ABANDONED_BATCH (10 * MILLISECOND)

int post_copy(struct qp *q, struct work *work)
{
	struct ibv_send_wr wr = work->wr;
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

	struct ibv_send_wr *bad;
	return q->device->provider.context.ops.post_send(q->verbs, &wr, &bad);
}

// Says whether open batches have kept the first held work from going for too long.
static bool batch_is_abandoned(struct qp *q)
{
	uint64_t now = clock_now();
	if (!q->blocked_at)
		q->blocked_at = now;
	return now - q->blocked_at >= ABANDONED_BATCH;
}

// Borrows the QP's wr_id and wr_flags for one work, and gives up if the application writes to them meanwhile.
static int post_with_borrowed_fields(struct qp *q, struct work *work)
{
	struct ibv_qp_ex *qp = (struct ibv_qp_ex *)q->verbs;
	uint64_t our_id = work->wr.wr_id;
	unsigned our_flags = work->wr.send_flags;
	uint64_t their_id = __atomic_exchange_n(&qp->wr_id, our_id, __ATOMIC_SEQ_CST);
	unsigned their_flags = __atomic_exchange_n(&qp->wr_flags, our_flags, __ATOMIC_SEQ_CST);

	q->provider.wr_start(qp);
	play(q, qp, work);

	bool id_kept = __sync_bool_compare_and_swap(&qp->wr_id, our_id, their_id);
	bool flags_kept = __sync_bool_compare_and_swap(&qp->wr_flags, our_flags, their_flags);
	if (id_kept && flags_kept)
		return q->provider.wr_complete(qp);
	q->provider.wr_abort(qp);
	return EAGAIN;
}

// The provider takes wr_id and wr_flags from the QP, where the application writes them too. So held work goes by
// post_copy where it can. Where it cannot, it waits for a moment when no batch is open, unless the batch is abandoned.
int post_built(struct qp *q, struct work *work)
{
	bool took_building = !q->owns_builders && try_lock(&q->building);
	if (took_building || q->owns_builders)
		q->blocked_at = 0;
	else if (!batch_is_abandoned(q))
		return EAGAIN;

	int error = post_with_borrowed_fields(q, work);
	if (took_building)
		unlock(&q->building);
	return error;
}
