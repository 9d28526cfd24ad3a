#include "cards.h"

#include <infiniband/efadv.h>

struct ibv_context *open_card(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	CHECK(devices);
	struct ibv_context *context = NULL;
	for (struct ibv_device **device = devices; *device; device++)
		if (!strncmp((*device)->name, name, strlen(name)))
			context = ibv_open_device(*device);
	ibv_free_device_list(devices);
	CHECK(context);
	return context;
}

struct ibv_td *new_td(struct ibv_context *context)
{
	return ibv_alloc_td(context, &(struct ibv_td_init_attr){0});
}

struct ibv_pd *new_parent_domain(struct ibv_pd *pd, struct ibv_td *td)
{
	if (!td)
		return NULL;
	struct ibv_pd *parent =
	    ibv_alloc_parent_domain(pd->context, &(struct ibv_parent_domain_init_attr){.pd = pd, .td = td});
	CHECK(parent);
	return parent;
}

struct ibv_qp *try_qp(struct ibv_pd *pd, struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, (int)attr->cap.max_send_wr * 4, NULL, NULL, 0);
	CHECK(cq);
	attr->pd = pd;
	attr->send_cq = cq;
	attr->recv_cq = cq;
	attr->comp_mask = IBV_QP_INIT_ATTR_PD | (attr->send_ops_flags ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0);
	struct efadv_qp_init_attr srd = {.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD};
	struct ibv_qp *qp = attr->qp_type == IBV_QPT_DRIVER ? efadv_create_qp_ex(pd->context, attr, &srd, sizeof(srd))
	                                                    : ibv_create_qp_ex(pd->context, attr);
	if (!qp)
		ibv_destroy_cq(cq);
	return qp;
}

struct ibv_qp *rc_qp(struct ibv_pd *pd, uint32_t depth)
{
	struct ibv_qp_init_attr_ex attr = {
	    .qp_type = IBV_QPT_RC,
	    .cap = {.max_send_wr = depth, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
	    .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE,
	};
	struct ibv_qp *qp = try_qp(pd, &attr);
	CHECK(qp);
	return qp;
}
