#include "builder.h"

#include <errno.h>
#include <string.h>

// Older headers lack the last two of the flags that we know.
enum { WITH_FLUSH = 1 << 11, WITH_ATOMIC_WRITE = 1 << 12, KNOWN_FLAGS = (1 << 13) - 1 };

// Adds a work to the batch. In a full batch it is the overflow, so that the setters have somewhere to write.
ALWAYS_INLINE struct work *add_work(struct qp *q, enum ibv_wr_opcode opcode, uint32_t rkey, uint64_t address)
{
	struct work *work = (struct work *)q->batch_end;
	if (UNLIKELY(q->batch_end == q->overflow))
		q->batch_error = ENOMEM;
	else
		q->batch_end += q->work_size;
	q->last = work;

	work->wr.opcode = opcode;
	work->wr.num_sge = 0;
	work->wr.imm_data = 0;
	work->wr.wr.rdma.rkey = rkey;
	work->wr.wr.rdma.remote_addr = address;
	work->data = NO_DATA;
	work->hints = 0;
	work->ah = NULL;
	return work;
}

// While work is held, our thread may borrow the QP's wr_id and wr_flags: see post_built.
NEVER_INLINE void note_id_latched(struct qp *q, const struct ibv_qp_ex *qp, struct work *work)
{
	lock(q->latch);
	work->wr.wr_id = qp->wr_id;
	work->wr.send_flags = qp->wr_flags;
	unlock(q->latch);
}

// Starts a request, with the wr_id and wr_flags that the application has left in the QP.
ALWAYS_INLINE struct work *begin(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, uint32_t rkey, uint64_t address)
{
	struct qp *q = qp_of(qp);
	struct work *work = add_work(q, opcode, rkey, address);
	if (UNLIKELY(atomic_load_explicit(&q->held, memory_order_acquire))) {
		note_id_latched(q, qp, work);
	} else {
		work->wr.wr_id = qp->wr_id;
		work->wr.send_flags = qp->wr_flags;
	}
	return work;
}

static void wr_send(struct ibv_qp_ex *qp)
{
	begin(qp, IBV_WR_SEND, 0, 0);
}

static void wr_send_imm(struct ibv_qp_ex *qp, __be32 immediate)
{
	struct work *work = begin(qp, IBV_WR_SEND_WITH_IMM, 0, 0);
	work->wr.imm_data = immediate;
}

static void wr_send_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	struct work *work = begin(qp, IBV_WR_SEND_WITH_INV, 0, 0);
	work->wr.invalidate_rkey = rkey;
}

static void wr_local_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	struct work *work = begin(qp, IBV_WR_LOCAL_INV, 0, 0);
	work->wr.invalidate_rkey = rkey;
}

static void wr_rdma_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
	begin(qp, IBV_WR_RDMA_READ, rkey, address);
}

static void wr_rdma_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
	begin(qp, IBV_WR_RDMA_WRITE, rkey, address);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, __be32 immediate)
{
	struct work *work = begin(qp, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, address);
	work->wr.imm_data = immediate;
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, uint64_t compare, uint64_t swap)
{
	struct work *work = begin(qp, IBV_WR_ATOMIC_CMP_AND_SWP, 0, 0);
	work->wr.wr.atomic = (__typeof__(work->wr.wr.atomic)){address, compare, swap, rkey};
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, uint64_t add)
{
	struct work *work = begin(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 0);
	work->wr.wr.atomic = (__typeof__(work->wr.wr.atomic)){address, add, 0, rkey};
}

static void wr_bind_mw(struct ibv_qp_ex *qp, struct ibv_mw *mw, uint32_t rkey, const struct ibv_mw_bind_info *info)
{
	struct work *work = begin(qp, IBV_WR_BIND_MW, 0, 0);
	work->wr.bind_mw = (__typeof__(work->wr.bind_mw)){mw, rkey, *info};
}

static void wr_send_tso(struct ibv_qp_ex *qp, void *header, uint16_t size, uint16_t mss)
{
	struct qp *q = qp_of(qp);
	struct work *work = begin(qp, IBV_WR_TSO, 0, 0);
	work->wr.tso = (__typeof__(work->wr.tso)){NULL, size, mss};
	if (size > q->max_tso_header)
		q->batch_error = EINVAL;
	else
		memcpy(tso_header_of(q, work), header, size);
}

// The value of an atomic write and the length of a flush are kept in sge[0].addr.

static void wr_atomic_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, const void *value)
{
	struct work *work = begin(qp, WR_ATOMIC_WRITE, rkey, address);
	memcpy(&work->sge[0].addr, value, sizeof(uint64_t));
}

static void wr_flush(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, size_t length, uint8_t type, uint8_t level)
{
	struct work *work = begin(qp, WR_FLUSH, rkey, address);
	work->sge[0].addr = length;
	work->flush_type = type;
	work->flush_level = level;
}

// The setters, which fill in the request that was started last.

static void wr_set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct work *work = qp_of(qp)->last;
	work->ah = ah;
	work->remote_qpn = qpn;
	work->remote_qkey = qkey;
}

static void wr_set_xrc_srqn(struct ibv_qp_ex *qp, uint32_t srqn)
{
	qp_of(qp)->last->wr.qp_type.xrc.remote_srqn = srqn;
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t address, uint32_t length)
{
	struct work *work = qp_of(qp)->last;
	work->data = GATHERED;
	work->wr.num_sge = 1;
	work->sge[0] = (struct ibv_sge){address, length, lkey};
}

static void wr_set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *list)
{
	struct qp *q = qp_of(qp);
	if (count > q->cap.max_send_sge) {
		q->batch_error = q->device->traits->too_large_error;
		return;
	}
	q->last->data = GATHERED;
	q->last->wr.num_sge = (int)count;
	for (size_t i = 0; i < count; i++)
		q->last->sge[i] = list[i];
}

static void wr_set_inline_data_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_data_buf *list)
{
	struct qp *q = qp_of(qp);
	uint32_t length = 0;
	for (size_t i = 0; i < count; i++) {
		if (list[i].length > q->cap.max_inline_data - length) {
			q->batch_error = q->device->traits->too_large_error;
			return;
		}
		if (list[i].length)
			memcpy(bytes_of(q, q->last) + length, list[i].addr, list[i].length);
		length += (uint32_t)list[i].length;
	}
	q->last->data = INLINE;
	q->last->wr.num_sge = 1;
	q->last->sge[0] = (struct ibv_sge){.length = length};
}

static void wr_set_inline_data(struct ibv_qp_ex *qp, void *address, size_t length)
{
	wr_set_inline_data_list(qp, 1, &(struct ibv_data_buf){address, length});
}

static void set_hints(struct efa_builders *ours, uint32_t hints)
{
	struct qp *q = (struct qp *)((char *)ours - offsetof(struct qp, our_efa));
	q->last->hints = hints;
}

bool knows_builders(uint64_t send_ops_flags)
{
	return !(send_ops_flags & ~(uint64_t)KNOWN_FLAGS);
}

void intercept_hints(struct qp *q, struct efa_builders *providers)
{
	q->providers_efa = providers;
	q->our_efa.set_hints = set_hints;
}

void replace_builders(struct qp *q)
{
	REPLACE_BUILDER(q, wr_send);
	REPLACE_BUILDER(q, wr_send_imm);
	REPLACE_BUILDER(q, wr_send_inv);
	REPLACE_BUILDER(q, wr_send_tso);
	REPLACE_BUILDER(q, wr_rdma_read);
	REPLACE_BUILDER(q, wr_rdma_write);
	REPLACE_BUILDER(q, wr_rdma_write_imm);
	REPLACE_BUILDER(q, wr_atomic_cmp_swp);
	REPLACE_BUILDER(q, wr_atomic_fetch_add);
	REPLACE_BUILDER(q, wr_bind_mw);
	REPLACE_BUILDER(q, wr_local_inv);
	REPLACE_BUILDER(q, wr_set_ud_addr);
	REPLACE_BUILDER(q, wr_set_xrc_srqn);
	REPLACE_BUILDER(q, wr_set_sge);
	REPLACE_BUILDER(q, wr_set_sge_list);
	REPLACE_BUILDER(q, wr_set_inline_data);
	REPLACE_BUILDER(q, wr_set_inline_data_list);

	// A provider that accepted one of these flags is new enough to have the field.
	struct ibv_qp_ex *qp = (struct ibv_qp_ex *)q->verbs;
	struct later_builders *later = (struct later_builders *)(&qp->wr_abort + 1);
	if (q->send_ops_flags & WITH_ATOMIC_WRITE)
		REPLACE(&q->replacements, later->atomic_write, q->later.atomic_write, wr_atomic_write);
	if (q->send_ops_flags & WITH_FLUSH)
		REPLACE(&q->replacements, later->flush, q->later.flush, wr_flush);
}
