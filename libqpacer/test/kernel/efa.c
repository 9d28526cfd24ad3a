// An Elastic Fabric Adapter. Its send queues and doorbells are on the card, and the provider maps them.
#include <rdma/efa-abi.h>

#include "kernel.h"

// Older headers lack this one.
enum { CAN_WRITE = 1 << 5 };

// An offset to map is one of these and a QP's number, in pages.
enum memory { OTHER, SEND_QUEUE, SEND_DOORBELL, MEMORY_KINDS };

static uint64_t offset_of(const struct queue_pair *qp, enum memory memory)
{
	return ((uint64_t)qp->number * MEMORY_KINDS + memory) * PAGE;
}

static void mapped(struct context *context, uint64_t offset, void *memory)
{
	(void)context;
	uint32_t qpn = (uint32_t)(offset / PAGE / MEMORY_KINDS);
	enum memory kind = offset / PAGE % MEMORY_KINDS;
	if (kind == SEND_QUEUE)
		find_qp(qpn)->blocks = memory;
	if (kind == SEND_DOORBELL)
		find_qp(qpn)->doorbell = memory;
}

static void open_card(struct driver_data data)
{
	struct efa_ibv_alloc_ucontext_resp response = {
	    .cmds_supp_udata_mask = EFA_USER_CMDS_SUPP_UDATA_QUERY_DEVICE | EFA_USER_CMDS_SUPP_UDATA_CREATE_AH,
	    .sub_cqs_per_cq = 1,
	    .inline_buf_size = 32,
	    .max_llq_size = 1 << 18,
	};
	respond(data, &response, sizeof(response));
}

static void query_device(struct driver_data data)
{
	struct efa_ibv_ex_query_device_resp response = {
	    .max_sq_wr = 4096,
	    .max_rq_wr = 32768,
	    .max_sq_sge = 2,
	    .max_rq_sge = 3,
	    .max_rdma_size = 1 << 30,
	    .device_caps = EFA_QUERY_DEVICE_CAPS_RDMA_READ | CAN_WRITE,
	};
	respond(data, &response, sizeof(response));
}

static void create_cq(struct completion_queue *cq, struct driver_data data)
{
	const struct efa_ibv_create_cq *request = data.request;
	struct efa_ibv_create_cq_resp response = {.q_mmap_size = (uint64_t)cq->size * request->cq_entry_size};
	respond(data, &response, sizeof(response));
}

static void create_qp(struct queue_pair *qp, struct driver_data data)
{
	const struct efa_ibv_create_qp *request = data.request;
	qp->block_count = qp->attr.max_send_wr;
	qp->block_size = request->sq_ring_size / qp->block_count;
	struct efa_ibv_create_qp_resp response = {
	    .rq_mmap_size = request->rq_ring_size,
	    .sq_db_mmap_key = offset_of(qp, SEND_DOORBELL),
	    .llq_desc_mmap_key = offset_of(qp, SEND_QUEUE),
	};
	respond(data, &response, sizeof(response));
}

static void create_ah(uint32_t handle, struct driver_data data)
{
	struct efa_ibv_create_ah_resp response = {.efa_address_handle = (uint16_t)handle};
	respond(data, &response, sizeof(response));
}

static void reset_qp(struct queue_pair *qp)
{
	*(uint32_t *)qp->doorbell = 0;
}

static uint32_t pending(struct queue_pair *qp)
{
	return (uint16_t)(__atomic_load_n((uint32_t *)qp->doorbell, __ATOMIC_ACQUIRE) - qp->consumed);
}

const struct driver efa_driver = {
    .vendor_id = 0x1d0f,
    .part_id = 0xefa1,
    .open = open_card,
    .query_device = query_device,
    .create_cq = create_cq,
    .create_qp = create_qp,
    .create_ah = create_ah,
    .reset_qp = reset_qp,
    .mapped = mapped,
    .pending = pending,
};
