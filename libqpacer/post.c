#include "post.h"

#include <errno.h>
#include <string.h>

#include "held.h"
#include "provider.h"

static bool is_inline(const struct ibv_send_wr *wr)
{
	// The flag means nothing on the other operations.
	return wr->send_flags & IBV_SEND_INLINE &&
	       (wr->opcode <= IBV_WR_SEND_WITH_IMM || wr->opcode == IBV_WR_SEND_WITH_INV);
}

// Says whether a request is valid and fits in a work.
static bool can_copy(const struct qp *q, const struct ibv_send_wr *wr)
{
	if (!can_hold(q, wr->opcode, wr->wr.ud.ah) || !provider_takes(q, wr, is_inline(wr)))
		return false;
	if ((uint32_t)wr->num_sge > q->cap.max_send_sge)
		return false;
	if (is_inline(wr) && payload_of(wr) > q->cap.max_inline_data)
		return false;
	return wr->opcode != IBV_WR_TSO || wr->tso.hdr_sz <= q->max_tso_header;
}

ALWAYS_INLINE struct cost cost_on(const struct qp *q, const struct ibv_send_wr *wr)
{
	return cost_of(wr, payload_of(wr), q->verbs->qp_type, q->mtu_shift);
}

// The application may reuse inline data as soon as the post returns, so the bytes themselves are copied.
static void copy_inline_data(struct qp *q, struct work *work, const struct ibv_send_wr *wr)
{
	uint32_t length = 0;
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *sge = &wr->sg_list[i];
		if (sge->length) // NOLINTNEXTLINE(performance-no-int-to-ptr): verbs give addresses as integers
			memcpy(bytes_of(q, work) + length, (const void *)(uintptr_t)sge->addr, sge->length);
		length += sge->length;
	}
	work->data = INLINE;
	work->wr.num_sge = 1;
	work->sge[0] = (struct ibv_sge){.length = length};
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
	if (is_inline(wr))
		copy_inline_data(q, work, wr);
	else
		memcpy(work->sge, wr->sg_list, (size_t)wr->num_sge * sizeof(*wr->sg_list));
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
	spend(q, cost);
	int error = q->device->provider.context.ops.post_send(q->verbs, wr, bad);
	if (UNLIKELY(error)) {
		// Of a list, the provider has taken the requests before *bad.
		bool may_have_gone_in_part = bad && wr && wr->next;
		refund_list(q, may_have_gone_in_part ? *bad : wr);
	}
	show_sent(q);
	return error;
}

// Deals with one request of a list that cannot all go at once.
static int post_or_hold(struct qp *q, const struct ibv_send_wr *wr, uint64_t now)
{
	if (!has_room(q, 0, now) && can_copy(q, wr)) {
		if (q->held == q->cap.max_send_wr)
			return ENOMEM;
		copy(q, ring_tail(q), wr);
		hold_tail(q);
		return 0;
	}

	// The request has room, or cannot be held. One that cannot be held is most often wrong, which is for the provider
	// to say. In case it is not, what was posted before it has to go first. The QP pays for that afterwards.
	int error = release_early(q, q->held);
	if (error)
		return error;
	struct ibv_send_wr one = *wr;
	one.next = NULL;
	struct ibv_send_wr *bad = &one;
	return post_now(q, &one, &bad, cost_on(q, wr));
}

// Posts any list, in any state of the bucket. Called with the QP's latch.
NEVER_INLINE int post_list(struct qp *q, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct total total = total_of(q, wr);
	if (admit(q, total.before_last))
		return post_now(q, wr, bad, total.cost);

	uint64_t now = q->spender.shaper ? clock_now() : 0; // only a shaper needs the time
	for (; wr; wr = wr->next) {
		int error = post_or_hold(q, wr, now);
		if (error && bad)
			*bad = wr;
		if (error)
			return error;
	}
	return 0;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct qp *q = qp_of(qp);
	if (UNLIKELY(!q)) // one that we do not follow
		return device_of(qp->context)->provider.context.ops.post_send(qp, wr, bad);

	lock(q->latch);
	// For one request that need not wait, this is what post_list would do, in half the time.
	bool goes_at_once = LIKELY(wr && !wr->next) && admit_untimed(q, 0);
	int error = goes_at_once ? post_now(q, wr, bad, cost_on(q, wr)) : post_list(q, wr, bad);
	unlock(q->latch);
	return error;
}

void replace_post_send(struct ibv_context *context, struct device *device)
{
	REPLACE_OP(context, device, post_send, post_send);
}
