// A Broadcom card whose requests are all of one size. Its send queues are in the provider's memory.
//
// A context has one doorbell, and plain memory keeps only the last write to it. So of a context's QPs, only one may be
// posted to between two runs of the card.
#include <rdma/bnxt_re-abi.h>

#include "kernel.h"

enum { DOORBELL_OFFSET = PAGE, REQUEST_SIZE = 128, CHIP_57508 = 0x1750 };

static void open_card(struct driver_data data)
{
	struct bnxt_re_uctx_resp response = {
	    .max_qp = MAX_OBJECTS,
	    .pg_size = PAGE,
	    .cqe_sz = 32,
	    .max_cqd = 1 << 20,
	    .comp_mask = BNXT_RE_UCNTX_CMASK_HAVE_CCTX,
	    .chip_id0 = CHIP_57508,
	};
	respond(data, &response, sizeof(response));
}

static void alloc_pd(struct driver_data data)
{
	struct bnxt_re_pd_resp response = {.dbr = DOORBELL_OFFSET};
	respond(data, &response, sizeof(response));
}

static void mapped(struct context *context, uint64_t offset, void *memory)
{
	if (offset == DOORBELL_OFFSET)
		context->doorbell = memory;
}

static void create_qp(struct queue_pair *qp, struct driver_data data)
{
	const struct bnxt_re_qp_req *request = data.request;
	qp->blocks = pointer_of(request->qpsva);
	qp->block_size = REQUEST_SIZE;
	qp->block_count = 1;
	while (qp->block_count <= qp->attr.max_send_wr)
		qp->block_count *= 2;
	qp->doorbell = qp->context->doorbell;
	struct bnxt_re_qp_resp response = {.qpid = qp->number};
	respond(data, &response, sizeof(response));
}

static void reset_qp(struct queue_pair *qp)
{
	qp->announced = 0;
	*(uint64_t *)qp->doorbell = 0;
}

static uint32_t pending(struct queue_pair *qp)
{
	// The lower half has the position in the ring, and the upper half the QP's number.
	uint64_t doorbell = le64toh(__atomic_load_n((uint64_t *)qp->doorbell, __ATOMIC_ACQUIRE));
	if ((doorbell >> 32 & 0xfffff) == qp->number)
		qp->announced = doorbell & 0xfffff;
	return (qp->announced - qp->consumed) % qp->block_count;
}

const struct driver bnxt_re_driver = {
    .vendor_id = 0x14e4,
    .part_id = CHIP_57508,
    .open = open_card,
    .alloc_pd = alloc_pd,
    .create_qp = create_qp,
    .reset_qp = reset_qp,
    .mapped = mapped,
    .pending = pending,
};
