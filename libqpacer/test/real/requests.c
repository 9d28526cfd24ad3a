#include "requests.h"

#define BIT(opcode) (1U << (opcode))

static char inline_data[KIB];

uint32_t roll(struct dice *dice, uint32_t bound)
{
	dice->state = dice->state * UINT64_C(6364136223846793005) + 1; // the upper half is random enough
	return (uint32_t)((dice->state >> 32) * bound >> 32);
}

void spoil_inline_data(struct dice *dice)
{
	for (size_t i = 0; i < 4 * MAX_INLINE; i++)
		inline_data[i] = (char)roll(dice, 256);
}

static enum ibv_wr_opcode choose_opcode(struct dice *dice, uint32_t opcodes)
{
	for (;;) {
		uint32_t opcode = roll(dice, IBV_WR_SEND_WITH_INV + 1);
		if (opcodes & BIT(opcode))
			return opcode;
	}
}

static bool is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static bool is_send(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_SEND_WITH_INV;
}

static void add_data(struct request *request, struct dice *dice, const struct abilities *abilities)
{
	struct ibv_send_wr *wr = &request->wr;
	bool is_srd_rdma = abilities->type == IBV_QPT_DRIVER && !is_send(wr->opcode);
	bool is_single = is_atomic(wr->opcode) || is_srd_rdma;
	bool may_inline = is_srd_rdma ? abilities->srd_extras & WITH_INLINE_WRITES : !is_single;
	bool is_inline = may_inline && wr->opcode != IBV_WR_RDMA_READ && one_in(dice, 3);
	wr->num_sge = is_single ? 1 : 1 + (int)roll(dice, is_inline ? abilities->inline_pieces : MAX_SGE);
	if (is_inline)
		wr->send_flags |= IBV_SEND_INLINE;

	for (int i = 0; i < wr->num_sge; i++) {
		struct ibv_sge *sge = &request->sges[i];
		if (is_inline) {
			sge->addr = (uintptr_t)inline_data + roll(dice, 2 * MAX_INLINE);
			sge->length = 1 + roll(dice, MAX_INLINE / MAX_SGE);
			continue;
		}
		sge->addr = roll(dice, UINT32_MAX);
		sge->lkey = roll(dice, 1 << 20);
		uint32_t longest = 2 << roll(dice, abilities->ah ? 10 : 17);
		sge->length = is_atomic(wr->opcode) ? sizeof(uint64_t) : 1 + roll(dice, longest);
	}
}

void make_request(struct request *request, struct dice *dice, const struct abilities *abilities, enum api api)
{
	*request = (struct request){.ah = abilities->ah};
	struct ibv_send_wr *wr = &request->wr;
	uint32_t opcodes = abilities->opcodes;
	if (abilities->type == IBV_QPT_DRIVER && api == POST_SEND)
		opcodes &= BIT(IBV_WR_SEND) | BIT(IBV_WR_SEND_WITH_IMM);
	wr->opcode = choose_opcode(dice, opcodes);
	wr->sg_list = request->sges;
	wr->send_flags = abilities->required_flags | (roll(dice, UINT16_MAX) & abilities->optional_flags);
	wr->imm_data = roll(dice, UINT32_MAX); // or the key to invalidate
	wr->qp_type.xrc.remote_srqn = roll(dice, 1 << 24);
	request->remote_qpn = roll(dice, 1 << 16);
	request->has_hint = abilities->srd_extras & WITH_HINTS && one_in(dice, 3);

	if (is_atomic(wr->opcode)) {
		wr->wr.atomic.remote_addr = roll(dice, UINT32_MAX) * sizeof(uint64_t);
		wr->wr.atomic.rkey = roll(dice, UINT32_MAX);
		wr->wr.atomic.compare_add = roll(dice, UINT32_MAX);
		wr->wr.atomic.swap = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? roll(dice, UINT32_MAX) : 0;
	} else if (request->ah && is_send(wr->opcode)) {
		wr->wr.ud.ah = request->ah;
		wr->wr.ud.remote_qpn = request->remote_qpn;
		wr->wr.ud.remote_qkey = request->remote_qpn + 1;
	} else {
		wr->wr.rdma.remote_addr = roll(dice, UINT32_MAX);
		wr->wr.rdma.rkey = roll(dice, UINT32_MAX);
	}
	if (wr->opcode != IBV_WR_LOCAL_INV)
		add_data(request, dice, abilities);
}

// A provider need not think it one. It must only think the same with the library and without.
void make_mistake(struct request *request, enum mistake mistake, const struct abilities *abilities)
{
	struct ibv_send_wr *wr = &request->wr;
	bool takes_a_list = wr->num_sge && !is_atomic(wr->opcode);
	if (mistake == TOO_MANY_SGES && takes_a_list && !(wr->send_flags & IBV_SEND_INLINE)) {
		wr->num_sge = MAX_SGE + (wr->num_sge > 1 || is_send(wr->opcode));
		for (int i = 1; i < wr->num_sge; i++)
			request->sges[i] = request->sges[0];
	}
	if (mistake == TOO_MUCH_INLINE && wr->send_flags & IBV_SEND_INLINE) {
		wr->num_sge = 1;
		request->sges[0].length = abilities->cap.max_inline_data + 1;
	}
	if (mistake == WRONG_OPCODE) {
		wr->opcode = wr->imm_data % 2 ? IBV_WR_LOCAL_INV : (enum ibv_wr_opcode)99;
		wr->num_sge = 0;
		wr->send_flags &= ~(unsigned)IBV_SEND_INLINE;
	}
	if (mistake == WRONGLY_INLINE && abilities->type == IBV_QPT_DRIVER) {
		wr->send_flags |= IBV_SEND_INLINE;
		wr->num_sge = 1;
		request->sges[0] = (struct ibv_sge){.addr = (uintptr_t)inline_data, .length = 1};
	}
	if (mistake == WRONG_FLAGS)
		wr->send_flags ^= wr->imm_data % 2 ? IBV_SEND_SIGNALED : IBV_SEND_FENCE;
}

int post_as_list(struct ibv_qp *qp, struct request *requests, uint32_t count, uint32_t *accepted)
{
	for (uint32_t i = 1; i < count; i++)
		requests[i - 1].wr.next = &requests[i].wr;
	struct ibv_send_wr *bad = NULL;
	int error = ibv_post_send(qp, &requests[0].wr, &bad);
	*accepted = error ? (uint32_t)((struct request *)bad - requests) : count;
	return error;
}

static void build_operation(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	switch (wr->opcode) {
	case IBV_WR_SEND:
		return ibv_wr_send(qp);
	case IBV_WR_SEND_WITH_IMM:
		return ibv_wr_send_imm(qp, wr->imm_data);
	case IBV_WR_SEND_WITH_INV:
		return ibv_wr_send_inv(qp, wr->invalidate_rkey);
	case IBV_WR_LOCAL_INV:
		return ibv_wr_local_inv(qp, wr->invalidate_rkey);
	case IBV_WR_RDMA_READ:
		return ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	case IBV_WR_RDMA_WRITE:
		return ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->imm_data);
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		return ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr, wr->wr.atomic.compare_add,
		                             wr->wr.atomic.swap);
	default:
		EQUAL(wr->opcode, IBV_WR_ATOMIC_FETCH_AND_ADD);
		return ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr, wr->wr.atomic.compare_add);
	}
}

static void build_data(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	const struct ibv_sge *sges = wr->sg_list;
	if (!(wr->send_flags & IBV_SEND_INLINE)) {
		if (wr->num_sge == 1)
			ibv_wr_set_sge(qp, sges->lkey, sges->addr, sges->length);
		else
			ibv_wr_set_sge_list(qp, (size_t)wr->num_sge, sges);
		return;
	}
	struct ibv_data_buf pieces[MAX_SGE + 1] = {0};
	for (int i = 0; i < wr->num_sge; i++)
		pieces[i] = (struct ibv_data_buf){inline_data + (sges[i].addr - (uintptr_t)inline_data), sges[i].length};
	if (wr->num_sge == 1)
		ibv_wr_set_inline_data(qp, pieces->addr, pieces->length);
	else
		ibv_wr_set_inline_data_list(qp, (size_t)wr->num_sge, pieces);
}

void build_batch(struct ibv_qp_ex *qp, const struct request *requests, uint32_t count)
{
	ibv_wr_start(qp);
	for (const struct request *request = requests; request < requests + count; request++) {
		const struct ibv_send_wr *wr = &request->wr;
		qp->wr_id = wr->wr_id;
		qp->wr_flags = wr->send_flags;
		build_operation(qp, wr);
		if (wr->opcode == IBV_WR_LOCAL_INV)
			continue;
		if (request->ah)
			ibv_wr_set_ud_addr(qp, request->ah, request->remote_qpn, request->remote_qpn + 1);
		if (qp->qp_base.qp_type == IBV_QPT_XRC_SEND)
			ibv_wr_set_xrc_srqn(qp, wr->qp_type.xrc.remote_srqn);
		build_data(qp, wr);
		if (request->has_hint)
			give_hint(qp);
	}
}
