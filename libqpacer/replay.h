// Gives a work to the provider, by its ibv_post_send or by its builders. The caller has the QP's latch.
#pragma once

#include "qp.h"

// Posts one held work through the provider's ibv_post_send.
int post_copy(struct qp *q, struct work *work);
// Posts one held work through the provider's builders. EAGAIN says that the application is using them.
int post_built(struct qp *q, struct work *work);

// Calls the builder that starts the work's operation.
ALWAYS_INLINE void play_operation(struct qp *q, struct ibv_qp_ex *qp, struct work *work)
{
	const struct ibv_qp_ex *provider = &q->provider;
	const struct ibv_send_wr *wr = &work->wr;
	uint32_t rkey = wr->wr.rdma.rkey;
	uint64_t address = wr->wr.rdma.remote_addr;
	if (LIKELY(wr->opcode == IBV_WR_RDMA_WRITE))
		return provider->wr_rdma_write(qp, rkey, address);
	switch ((int)wr->opcode) {
	case IBV_WR_SEND:
		return provider->wr_send(qp);
	case IBV_WR_SEND_WITH_IMM:
		return provider->wr_send_imm(qp, wr->imm_data);
	case IBV_WR_SEND_WITH_INV:
		return provider->wr_send_inv(qp, wr->invalidate_rkey);
	case IBV_WR_LOCAL_INV:
		return provider->wr_local_inv(qp, wr->invalidate_rkey);
	case IBV_WR_RDMA_READ:
		return provider->wr_rdma_read(qp, rkey, address);
	case IBV_WR_RDMA_WRITE:
		return provider->wr_rdma_write(qp, rkey, address);
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return provider->wr_rdma_write_imm(qp, rkey, address, wr->imm_data);
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		return provider->wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, address, wr->wr.atomic.compare_add,
		                                   wr->wr.atomic.swap);
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return provider->wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, address, wr->wr.atomic.compare_add);
	case IBV_WR_BIND_MW:
		return provider->wr_bind_mw(qp, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
	case IBV_WR_TSO:
		return provider->wr_send_tso(qp, tso_header_of(q, work), wr->tso.hdr_sz, wr->tso.mss);
	case WR_ATOMIC_WRITE:
		return q->later.atomic_write(qp, rkey, address, &work->sge[0].addr);
	default:
		return q->later.flush(qp, rkey, address, work->sge[0].addr, work->flush_type, work->flush_level);
	}
}

// Adds a work to the provider's open batch. The caller has set qp->wr_id and qp->wr_flags.
ALWAYS_INLINE void play(struct qp *q, struct ibv_qp_ex *qp, struct work *work)
{
	const struct ibv_qp_ex *provider = &q->provider;
	play_operation(q, qp, work);

	if (UNLIKELY(work->ah)) {
		provider->wr_set_ud_addr(qp, work->ah, work->remote_qpn, work->remote_qkey);
		if (work->hints)
			q->providers_efa->set_hints(q->providers_efa, work->hints);
	}
	if (UNLIKELY(qp->qp_base.qp_type == IBV_QPT_XRC_SEND))
		provider->wr_set_xrc_srqn(qp, work->wr.qp_type.xrc.remote_srqn);

	if (UNLIKELY(work->data == INLINE))
		provider->wr_set_inline_data(qp, bytes_of(q, work), work->sge[0].length);
	else if (LIKELY(work->data == GATHERED && work->wr.num_sge == 1))
		provider->wr_set_sge(qp, work->sge[0].lkey, work->sge[0].addr, work->sge[0].length);
	else if (work->data == GATHERED)
		provider->wr_set_sge_list(qp, (size_t)work->wr.num_sge, work->sge);
}
