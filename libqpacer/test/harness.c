#include "harness.h"

struct ibv_pd *default_pd(void)
{
	static struct ibv_pd *pd;
	if (!pd)
		pd = ibv_alloc_pd(null_open());
	return pd;
}

struct ibv_qp_init_attr_ex qp_attributes(enum ibv_qp_type type, uint32_t depth)
{
	return (struct ibv_qp_init_attr_ex){
	    .qp_type = type,
	    .cap.max_send_wr = depth,
	    .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS | IBV_QP_INIT_ATTR_MAX_TSO_HEADER,
	    .pd = default_pd(),
	    .max_tso_header = type == IBV_QPT_RAW_PACKET ? 54 : 0,
	    .send_ops_flags = (1 << 13) - 1,
	};
}

struct ibv_qp *new_qp(enum ibv_qp_type type, uint32_t depth)
{
	struct ibv_qp_init_attr_ex attr = qp_attributes(type, depth);
	struct ibv_qp *qp = ibv_create_qp_ex(attr.pd->context, &attr);
	CHECK(qp);
	return qp;
}

static void note(struct null_qp *qp, const struct null_work *work)
{
	struct log *log = qp->observer;
	COMPARE(log->count, <, sizeof(log->times) / sizeof(*log->times));
	log->works[log->count] = *work;
	log->times[log->count] = clock_now();
	log->count++;
}

struct log *watch(struct ibv_qp *qp)
{
	null_of(qp)->observe = note;
	return null_of(qp)->observer = calloc(1, sizeof(struct log));
}
