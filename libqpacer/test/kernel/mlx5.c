// A ConnectX-6. Its queues and their doorbell records are in the provider's memory, and mlx5dv.h has their formats.
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "kernel.h"

// The doorbell registers are in pages that the provider maps.
static void *register_pages[MAX_OBJECTS];
static uint32_t register_pages_used;

static void open_card(struct driver_data data)
{
	struct mlx5_ib_alloc_ucontext_resp response = {
	    .qp_tab_size = 1 << 17,
	    .bf_reg_size = 512,
	    .cache_line_size = 64,
	    .max_sq_desc_sz = MAX_ENTRY,
	    .max_rq_desc_sz = MAX_ENTRY,
	    .max_send_wqebb = 32768,
	    .max_recv_wr = 32768,
	    .max_srq_recv_wr = 32768,
	    .num_ports = 1,
	    .cqe_version = 1,
	    .log_uar_size = 12,
	    .num_uars_per_page = 1,
	};
	respond(data, &response, sizeof(response));
}

static int allocate_registers(struct ib_uverbs_ioctl_hdr *header)
{
	static uint32_t pages;
	if (header->object_id != MLX5_IB_OBJECT_UAR)
		return EPROTONOSUPPORT;
	if (header->method_id != MLX5_IB_METHOD_UAR_OBJ_ALLOC)
		return 0;
	pages++;
	for (struct ib_uverbs_attr *attr = header->attrs; attr < header->attrs + header->num_attrs; attr++) {
		switch (attr->attr_id) {
		case MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE:
			attr->data = pages;
			break;
		case MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH:
			*(uint32_t *)pointer_of(attr->data) = PAGE;
			break;
		case MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID:
			*(uint32_t *)pointer_of(attr->data) = pages;
			break;
		case MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET:
			*(uint64_t *)pointer_of(attr->data) = (uint64_t)pages * PAGE;
			break;
		default:
			break;
		}
	}
	return 0;
}

static void mapped(struct context *context, uint64_t offset, void *memory)
{
	(void)context;
	(void)offset;
	register_pages[register_pages_used++ % MAX_OBJECTS] = memory;
}

EXPORT void card_protect_registers(int protection)
{
	for (uint32_t i = 0; i < register_pages_used; i++)
		if (mprotect(register_pages[i], PAGE, protection))
			abort();
}

static void create_cq(struct completion_queue *cq, struct driver_data data)
{
	const struct mlx5_ib_create_cq *request = data.request;
	if (request->cqe_size != sizeof(struct mlx5_cqe64))
		abort();
	cq->size++; // the provider asks for one less than it has made room for
	cq->entries = pointer_of(request->buf_addr);
	cq->doorbell = pointer_of(request->db_addr);
}

static void create_qp(struct queue_pair *qp, struct driver_data data)
{
	const struct mlx5_ib_create_qp *request = data.request;
	uint64_t receive_queue_size = (uint64_t)request->rq_wqe_count << request->rq_wqe_shift;
	qp->blocks = pointer_of(request->sq_buf_addr ? request->sq_buf_addr : request->buf_addr + receive_queue_size);
	qp->block_size = MLX5_SEND_WQE_BB;
	qp->block_count = request->sq_wqe_count;
	qp->doorbell = (uint32_t *)pointer_of(request->db_addr) + MLX5_SND_DBR;
	qp->user_index = request->uidx;
}

static uint32_t pending(struct queue_pair *qp)
{
	uint32_t produced = be32toh(__atomic_load_n((uint32_t *)qp->doorbell, __ATOMIC_ACQUIRE));
	return (uint16_t)(produced - qp->consumed);
}

static uint32_t blocks_of(const uint8_t *block)
{
	const struct mlx5_wqe_ctrl_seg *control = (const void *)block;
	uint32_t segments = be32toh(control->qpn_ds) & 0x3f; // of 16 bytes
	return (segments + 3) / 4;
}

static bool can_complete(const struct queue_pair *qp)
{
	const struct completion_queue *cq = qp->send_cq;
	uint32_t polled = be32toh(__atomic_load_n(cq->doorbell, __ATOMIC_ACQUIRE));
	return ((cq->produced - polled) & 0xffffff) < cq->size;
}

static void complete(struct queue_pair *qp, const uint8_t *entry)
{
	const struct mlx5_wqe_ctrl_seg *control = (const void *)entry;
	bool flushed = qp->state == IBV_QPS_ERR;
	if (!flushed && !(control->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE))
		return;

	struct completion_queue *cq = qp->send_cq;
	struct mlx5_cqe64 *completion = (struct mlx5_cqe64 *)cq->entries + cq->produced % cq->size;
	uint32_t opcode = be32toh(control->opmod_idx_opcode) & 0xff;
	completion->srqn_uidx = htobe32(qp->user_index);
	completion->sop_drop_qpn = htobe32(opcode << 24 | qp->number);
	completion->wqe_counter = htobe16((uint16_t)qp->consumed);
	if (flushed)
		((struct mlx5_err_cqe *)completion)->syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;

	// The lowest bit hands the entry over. It flips with each lap of the ring.
	uint8_t kind = flushed ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ;
	__atomic_store_n(&completion->op_own, kind << 4 | (cq->produced / cq->size & 1), __ATOMIC_RELEASE);
	cq->produced++;
}

const struct driver mlx5_driver = {
    .vendor_id = 0x15b3,
    .part_id = 0x101b,
    .open = open_card,
    .create_cq = create_cq,
    .create_qp = create_qp,
    .ioctl = allocate_registers,
    .mapped = mapped,
    .blocks_of = blocks_of,
    .can_complete = can_complete,
    .complete = complete,
    .pending = pending,
};
