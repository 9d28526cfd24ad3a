#include "cards.h"

#include <dlfcn.h>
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

// These two have the structures of rdma-core 65's efadv.h, since the tests are built with older headers.

void give_hint(struct ibv_qp_ex *qp)
{
	struct builders {
		uint64_t comp_mask;
		void (*set_hints)(struct builders *builders, uint32_t hints);
	};
	struct builders *(*builders_of)(struct ibv_qp_ex *) = dlsym(RTLD_DEFAULT, "efadv_qp_from_ibv_qp_ex");
	struct builders *builders = builders_of(qp);
	builders->set_hints(builders, 1);
}

static struct ibv_qp *try_srd_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, unsigned extras)
{
	struct {
		uint64_t comp_mask;
		uint32_t driver_qp_type;
		uint16_t flags;
		uint64_t wr_flags;
	} srd;
	memset(&srd, 0, sizeof(srd)); // the padding too, where there are fields that we leave out
	srd.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD;
	srd.flags = extras & WITH_INLINE_WRITES ? 2 : 0;
	srd.wr_flags = extras & WITH_HINTS ? 1 : 0;
	return efadv_create_qp_ex(context, attr, (void *)&srd, sizeof(srd));
}

struct ibv_qp *try_qp(struct ibv_pd *pd, struct ibv_qp_init_attr_ex *attr, unsigned srd_extras)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, (int)attr->cap.max_send_wr * 4, NULL, NULL, 0);
	CHECK(cq);
	attr->pd = pd;
	attr->send_cq = cq;
	attr->recv_cq = cq;
	attr->comp_mask = IBV_QP_INIT_ATTR_PD | (attr->send_ops_flags ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0);
	struct ibv_qp *qp = attr->qp_type == IBV_QPT_DRIVER ? try_srd_qp(pd->context, attr, srd_extras)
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
	struct ibv_qp *qp = try_qp(pd, &attr, 0);
	CHECK(qp);
	return qp;
}
