// The ibv_wr_* calls, which go through function pointers in each QP. What a batch costs is not known until it is
// complete, so we write it down, and then either play it to the provider or hold it.
#include <errno.h>
#include <string.h>

#include "pacer.h"

// Older headers lack the last two of the flags that we know.
enum { WITH_FLUSH = 1 << 11, WITH_ATOMIC_WRITE = 1 << 12, KNOWN_FLAGS = (1 << 13) - 1 };

// A batch that stays open this long is not being built. Its owner may be waiting for the work that we hold.
#define ABANDONED_BATCH (10 * MILLISECOND)
// How long a modify waits for another thread's batch, which may be one of those.
#define BATCH_PATIENCE SECOND

// Its address tells threads apart.
static _Thread_local char this_thread __attribute__((tls_model("initial-exec")));

// NOLINTBEGIN(bugprone-macro-parentheses): work is a name to declare
#define EACH_WORK(q, work)                                                               \
	for (struct work *work = (struct work *)(q)->batch; (char *)(work) < (q)->batch_end; \
	     (work) = (struct work *)((char *)(work) + (q)->work_size))
// NOLINTEND(bugprone-macro-parentheses)

// Writing down. The rare cases are in functions of their own, so that the common ones need no stack frame.

// The provider has replaced wr_complete in a call that we do not see, such as mlx5dv_devx_qp_modify.
RARE void intercept_again(struct qp *q, struct ibv_qp_ex *qp)
{
	lock(q->latch);
	intercept_builders(q);
	q->installed_complete = qp->wr_complete;
	unlock(q->latch);
}

ALWAYS_INLINE void open_batch(struct qp *q, struct ibv_qp_ex *qp)
{
	atomic_store_explicit(&q->builder, &this_thread, memory_order_relaxed);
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
	struct qp *q = index_find(qp);
	if (LIKELY(try_lock(&q->building)))
		open_batch(q, qp);
	else
		open_batch_after_another(q, qp);
}

static void close_batch(struct qp *q)
{
	atomic_store_explicit(&q->builder, NULL, memory_order_relaxed);
	unlock(&q->building);
}

static void wr_abort(struct ibv_qp_ex *qp)
{
	close_batch(index_find(qp));
}

bool pause_batches(struct qp *q)
{
	uint64_t deadline = clock_now() + BATCH_PATIENCE;
	while (!try_lock(&q->building)) {
		if (q->builder == &this_thread || clock_now() > deadline)
			return false;
		nap();
	}
	return true;
}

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

// While work is held, our thread may borrow the two fields: see post_built.
__attribute__((noinline)) static void note_id_latched(struct qp *q, const struct ibv_qp_ex *qp, struct work *work)
{
	lock(q->latch);
	work->wr.wr_id = qp->wr_id;
	work->wr.send_flags = qp->wr_flags;
	unlock(q->latch);
}

ALWAYS_INLINE struct work *begin(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, uint32_t rkey, uint64_t address)
{
	struct qp *q = index_find(qp);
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
	begin(qp, IBV_WR_SEND_WITH_IMM, 0, 0)->wr.imm_data = immediate;
}

static void wr_send_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	begin(qp, IBV_WR_SEND_WITH_INV, 0, 0)->wr.invalidate_rkey = rkey;
}

static void wr_local_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	begin(qp, IBV_WR_LOCAL_INV, 0, 0)->wr.invalidate_rkey = rkey;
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
	begin(qp, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, address)->wr.imm_data = immediate;
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, uint64_t compare, uint64_t swap)
{
	struct ibv_send_wr *wr = &begin(qp, IBV_WR_ATOMIC_CMP_AND_SWP, 0, 0)->wr;
	wr->wr.atomic = (__typeof__(wr->wr.atomic)){address, compare, swap, rkey};
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, uint64_t add)
{
	struct ibv_send_wr *wr = &begin(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 0)->wr;
	wr->wr.atomic = (__typeof__(wr->wr.atomic)){address, add, 0, rkey};
}

static void wr_bind_mw(struct ibv_qp_ex *qp, struct ibv_mw *mw, uint32_t rkey, const struct ibv_mw_bind_info *info)
{
	struct ibv_send_wr *wr = &begin(qp, IBV_WR_BIND_MW, 0, 0)->wr;
	wr->bind_mw = (__typeof__(wr->bind_mw)){mw, rkey, *info};
}

static void wr_send_tso(struct ibv_qp_ex *qp, void *header, uint16_t size, uint16_t mss)
{
	struct qp *q = index_find(qp);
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
	memcpy(&begin(qp, WR_ATOMIC_WRITE, rkey, address)->sge[0].addr, value, sizeof(uint64_t));
}

static void wr_flush(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, size_t length, uint8_t type, uint8_t level)
{
	struct work *work = begin(qp, WR_FLUSH, rkey, address);
	work->sge[0].addr = length;
	work->flush_type = type;
	work->flush_level = level;
}

static void wr_set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct work *work = ((struct qp *)index_find(qp))->last;
	work->ah = ah;
	work->remote_qpn = qpn;
	work->remote_qkey = qkey;
}

static void wr_set_xrc_srqn(struct ibv_qp_ex *qp, uint32_t srqn)
{
	((struct qp *)index_find(qp))->last->wr.qp_type.xrc.remote_srqn = srqn;
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t address, uint32_t length)
{
	struct work *work = ((struct qp *)index_find(qp))->last;
	work->data = GATHERED;
	work->wr.num_sge = 1;
	work->sge[0] = (struct ibv_sge){address, length, lkey};
}

static void wr_set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *list)
{
	struct qp *q = index_find(qp);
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
	struct qp *q = index_find(qp);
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

// Playing back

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

// The caller has set qp->wr_id and qp->wr_flags.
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

static int play_batch(struct qp *q, struct ibv_qp_ex *qp, struct cost cost)
{
	uint64_t id = qp->wr_id;
	unsigned flags = qp->wr_flags;
	charge(q, cost);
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

// The provider takes wr_id and wr_flags from the QP, where the application writes them too. So held work goes by
// ibv_post_send where it can. Where it cannot, we borrow the two fields, preferably while no batch is open, and give up
// the attempt if the application writes to them meanwhile.
int post_built(struct qp *q, struct work *work)
{
	bool batch_open = !q->owns_builders && !try_lock(&q->building);
	if (batch_open) {
		uint64_t now = clock_now();
		if (!q->blocked_at)
			q->blocked_at = now;
		if (now - q->blocked_at < ABANDONED_BATCH)
			return EAGAIN;
	} else {
		q->blocked_at = 0;
	}

	struct ibv_qp_ex *qp = (struct ibv_qp_ex *)q->verbs;
	uint64_t our_id = work->wr.wr_id, id = __atomic_exchange_n(&qp->wr_id, our_id, __ATOMIC_SEQ_CST);
	unsigned our_flags = work->wr.send_flags, flags = __atomic_exchange_n(&qp->wr_flags, our_flags, __ATOMIC_SEQ_CST);
	q->provider.wr_start(qp);
	play(q, qp, work);
	bool id_kept = __sync_bool_compare_and_swap(&qp->wr_id, our_id, id);
	bool flags_kept = __sync_bool_compare_and_swap(&qp->wr_flags, our_flags, flags);
	int error = EAGAIN;
	if (id_kept && flags_kept)
		error = q->provider.wr_complete(qp);
	else
		q->provider.wr_abort(qp);

	if (!batch_open && !q->owns_builders)
		unlock(&q->building);
	return error;
}

static bool needs_builder(const struct qp *q, const struct work *work)
{
	enum ibv_wr_opcode opcode = work->wr.opcode;
	bool is_send = opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
	return opcode == WR_ATOMIC_WRITE || opcode == WR_FLUSH || (q->verbs->qp_type == IBV_QPT_DRIVER && !is_send) ||
	       work->hints || (uint32_t)work->wr.num_sge > q->cap.max_send_sge;
}

// A batch is taken whole or not at all.
__attribute__((noinline)) static int hold_batch(struct qp *q, struct ibv_qp_ex *qp, struct cost cost)
{
	EACH_WORK(q, work)
	{
		work->needs_builder = needs_builder(q, work);
		bool can_wait = work->needs_builder || can_hold(q, work->wr.opcode, work->ah);
		if (!can_wait || !provider_takes(q, &work->wr, work->data == INLINE)) {
			int error = release_early(q, q->held);
			return error ? error : play_batch(q, qp, cost);
		}
	}
	if ((size_t)(q->batch_end - q->batch) > (q->cap.max_send_wr - q->held) * q->work_size)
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

// Any batch, in any state of the bucket.
__attribute__((noinline)) static int complete_batch(struct qp *q, struct ibv_qp_ex *qp)
{
	if (q->batch_error) // providers look at the state first
		return qp->qp_base.state < IBV_QPS_RTS ? EINVAL : q->batch_error;
	q->owns_builders = true;
	struct total total = {0};
	EACH_WORK(q, work)
	{
		work->cost = cost_of_work(q, work);
		add_cost(&total, work->cost);
	}
	int error = admit(q, total.before_last) ? play_batch(q, qp, total.cost) : hold_batch(q, qp, total.cost);
	q->owns_builders = false;
	return error;
}

// Says whether the batch is one sound request, whose wr_id and wr_flags are still in the QP.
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

// Such a batch, if it need not wait. This is what complete_batch would do, in half the time.
ALWAYS_INLINE int complete_single(struct qp *q, struct ibv_qp_ex *qp)
{
	struct work *work = (struct work *)q->batch;
	charge(q, cost_of_work(q, work));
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
	struct qp *q = index_find(qp);
	lock(q->latch);
	int error = is_single(q, qp) && admit_untimed(q, 0) ? complete_single(q, qp) : complete_batch(q, qp);
	unlock(q->latch);
	close_batch(q);
	return error;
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

void intercept_builders(struct qp *q)
{
	if (!q->batch)
		return;
	struct ibv_qp_ex *qp = (struct ibv_qp_ex *)q->verbs;
#define BUILDER(name) INTERCEPT(q->device, qp->name, q->provider.name, name)
	BUILDER(wr_start);
	BUILDER(wr_complete);
	BUILDER(wr_abort);
	BUILDER(wr_send);
	BUILDER(wr_send_imm);
	BUILDER(wr_send_inv);
	BUILDER(wr_send_tso);
	BUILDER(wr_rdma_read);
	BUILDER(wr_rdma_write);
	BUILDER(wr_rdma_write_imm);
	BUILDER(wr_atomic_cmp_swp);
	BUILDER(wr_atomic_fetch_add);
	BUILDER(wr_bind_mw);
	BUILDER(wr_local_inv);
	BUILDER(wr_set_ud_addr);
	BUILDER(wr_set_xrc_srqn);
	BUILDER(wr_set_sge);
	BUILDER(wr_set_sge_list);
	BUILDER(wr_set_inline_data);
	BUILDER(wr_set_inline_data_list);

	// A provider that accepted one of these flags is new enough to have the field.
	struct later_builders *later = (struct later_builders *)(&qp->wr_abort + 1);
	if (q->send_ops_flags & WITH_ATOMIC_WRITE)
		INTERCEPT(q->device, later->atomic_write, q->later.atomic_write, wr_atomic_write);
	if (q->send_ops_flags & WITH_FLUSH)
		INTERCEPT(q->device, later->flush, q->later.flush, wr_flush);
}
