#include "null.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static int check_room(struct null_qp *qp, uint32_t count)
{
	enum ibv_qp_state state = qp->ex.qp_base.state;
	if (state < IBV_QPS_RTS || (state == IBV_QPS_ERR && qp->refuses_in_err))
		return EINVAL;
	if (!atomic_load_explicit(&qp->stalled, memory_order_relaxed))
		qp->outstanding = 0;
	return qp->outstanding + count > qp->cap.max_send_wr ? ENOMEM : 0;
}

static void take(struct null_qp *qp, struct null_work *work)
{
	qp->posted++;
	qp->outstanding++;
	if (qp->observe) {
		work->flushed = qp->device_state == IBV_QPS_ERR;
		qp->observe(qp, work);
	}
}

static void describe(struct null_qp *qp, const struct ibv_send_wr *wr, struct null_work *work)
{
	*work = (struct null_work){.wr = *wr};
	for (int i = 0; i < wr->num_sge; i++) {
		work->sge[i] = wr->sg_list[i];
		if (wr->send_flags & IBV_SEND_INLINE) // NOLINTNEXTLINE(performance-no-int-to-ptr)
			memcpy(work->bytes + work->length, (void *)wr->sg_list[i].addr, wr->sg_list[i].length);
		work->length += wr->sg_list[i].length;
	}
	if (wr->opcode == IBV_WR_TSO)
		memcpy(work->bytes, wr->tso.hdr, wr->tso.hdr_sz);
	if (qp->ex.qp_base.qp_type == IBV_QPT_UD || qp->ex.qp_base.qp_type == IBV_QPT_DRIVER) {
		work->ah = wr->wr.ud.ah;
		work->remote_qpn = wr->wr.ud.remote_qpn + wr->wr.ud.ah->handle; // a freed handle is a sanitizer's to find
	}
}

static int check(struct null_qp *qp, const struct ibv_send_wr *wr)
{
	if (wr->num_sge > NULL_MAX_SGE)
		return E2BIG; // no error of the library's own
	if (wr->send_flags & IBV_SEND_INLINE && payload_of(wr) > NULL_MAX_INLINE)
		return EMSGSIZE;
	if (wr->opcode == IBV_WR_RDMA_WRITE && qp->refused_id && wr->wr_id == qp->refused_id)
		return EINVAL;
	if (qp->ex.qp_base.qp_type == IBV_QPT_DRIVER && wr->opcode != IBV_WR_SEND && wr->opcode != IBV_WR_SEND_WITH_IMM)
		return EINVAL;
	return check_room(qp, 1);
}

static int post(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct null_qp *qp = (struct null_qp *)verbs;
	for (; wr; wr = wr->next) {
		int error = check(qp, wr);
		if (error) {
			*bad = wr;
			return error;
		}
		struct null_work work;
		if (qp->observe)
			describe(qp, wr, &work);
		take(qp, &work);
	}
	return 0;
}

// As soft-RoCE's does, it goes through the context.
static int bind_window(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct ibv_send_wr wr = {.wr_id = bind->wr_id, .opcode = IBV_WR_BIND_MW, .bind_mw.mw = mw}, *bad;
	return ibv_post_send(qp, &wr, &bad);
}

static void wr_start(struct ibv_qp_ex *ex)
{
	((struct null_qp *)ex)->batch_size = 0;
}

static void wr_abort(struct ibv_qp_ex *ex)
{
	((struct null_qp *)ex)->batch_size = 0;
}

static int wr_complete(struct ibv_qp_ex *ex)
{
	struct null_qp *qp = (struct null_qp *)ex;
	int error = check_room(qp, qp->batch_size);
	for (uint32_t i = 0; !error && i < qp->batch_size; i++)
		take(qp, &qp->batch[i]);
	return error;
}

static struct null_work *last(struct ibv_qp_ex *ex)
{
	struct null_qp *qp = (struct null_qp *)ex;
	return &qp->batch[qp->batch_size - 1];
}

static struct ibv_send_wr *begin(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode, uint32_t rkey, uint64_t address)
{
	struct null_qp *qp = (struct null_qp *)ex;
	qp->batch_size++;
	struct null_work *work = last(ex);
	if (qp->observe)
		*work = (struct null_work){.built = true};
	work->wr.wr_id = ex->wr_id;
	work->wr.send_flags = ex->wr_flags;
	work->wr.opcode = opcode;
	work->wr.wr.rdma.rkey = rkey;
	work->wr.wr.rdma.remote_addr = address;
	return &work->wr;
}

static void wr_send(struct ibv_qp_ex *ex)
{
	begin(ex, IBV_WR_SEND, 0, 0);
}

static void wr_send_imm(struct ibv_qp_ex *ex, __be32 immediate)
{
	begin(ex, IBV_WR_SEND_WITH_IMM, 0, 0)->imm_data = immediate;
}

static void wr_send_inv(struct ibv_qp_ex *ex, uint32_t rkey)
{
	begin(ex, IBV_WR_SEND_WITH_INV, 0, 0)->invalidate_rkey = rkey;
}

static void wr_local_inv(struct ibv_qp_ex *ex, uint32_t rkey)
{
	begin(ex, IBV_WR_LOCAL_INV, 0, 0)->invalidate_rkey = rkey;
}

static void wr_rdma_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address)
{
	begin(ex, IBV_WR_RDMA_READ, rkey, address);
}

static void wr_rdma_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address)
{
	begin(ex, IBV_WR_RDMA_WRITE, rkey, address);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, __be32 immediate)
{
	begin(ex, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, address)->imm_data = immediate;
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, uint64_t compare, uint64_t swap)
{
	struct ibv_send_wr *wr = begin(ex, IBV_WR_ATOMIC_CMP_AND_SWP, 0, address);
	wr->wr.atomic.rkey = rkey;
	wr->wr.atomic.compare_add = compare;
	wr->wr.atomic.swap = swap;
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, uint64_t add)
{
	wr_atomic_cmp_swp(ex, rkey, address, add, 0);
	last(ex)->wr.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static void wr_bind_mw(struct ibv_qp_ex *ex, struct ibv_mw *mw, uint32_t rkey, const struct ibv_mw_bind_info *info)
{
	struct ibv_send_wr *wr = begin(ex, IBV_WR_BIND_MW, 0, 0);
	wr->bind_mw = (__typeof__(wr->bind_mw)){mw, rkey, *info};
}

static void wr_send_tso(struct ibv_qp_ex *ex, void *header, uint16_t size, uint16_t mss)
{
	begin(ex, IBV_WR_TSO, 0, 0)->tso.mss = mss;
	memcpy(last(ex)->bytes, header, size);
}

static void wr_atomic_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, const void *value)
{
	begin(ex, WR_ATOMIC_WRITE, rkey, address);
	memcpy(last(ex)->bytes, value, sizeof(uint64_t));
}

static void wr_flush(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, size_t length, uint8_t type, uint8_t level)
{
	begin(ex, WR_FLUSH, rkey, address);
	last(ex)->length = (uint32_t)length;
	memcpy(last(ex)->bytes, (uint8_t[]){type, level}, 2);
}

static void wr_set_ud_addr(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	last(ex)->ah = ah;
	last(ex)->remote_qpn = qpn + ah->handle;
	(void)qkey;
}

static void wr_set_xrc_srqn(struct ibv_qp_ex *ex, uint32_t srqn)
{
	last(ex)->wr.qp_type.xrc.remote_srqn = srqn;
}

static void wr_set_sge_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *list)
{
	struct null_work *work = last(ex);
	work->wr.num_sge = (int)count;
	work->length = 0;
	for (size_t i = 0; i < count; i++) {
		work->sge[i] = list[i];
		work->length += list[i].length;
	}
}

static void wr_set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t address, uint32_t length)
{
	wr_set_sge_list(ex, 1, &(struct ibv_sge){address, length, lkey});
}

static void wr_set_inline_data_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_data_buf *list)
{
	struct null_work *work = last(ex);
	work->wr.send_flags |= IBV_SEND_INLINE;
	work->length = 0;
	for (size_t i = 0; i < count; i++) {
		memcpy(work->bytes + work->length, list[i].addr, list[i].length);
		work->length += (uint32_t)list[i].length;
	}
}

static void wr_set_inline_data(struct ibv_qp_ex *ex, void *address, size_t length)
{
	wr_set_inline_data_list(ex, 1, &(struct ibv_data_buf){address, length});
}

static void set_builders(struct null_qp *qp)
{
#define HAS(name) (qp->ex.name = (name))
	HAS(wr_start), HAS(wr_complete), HAS(wr_abort), HAS(wr_send), HAS(wr_send_imm), HAS(wr_send_inv), HAS(wr_send_tso);
	HAS(wr_rdma_read), HAS(wr_rdma_write), HAS(wr_rdma_write_imm), HAS(wr_atomic_cmp_swp), HAS(wr_atomic_fetch_add);
	HAS(wr_bind_mw), HAS(wr_local_inv), HAS(wr_set_ud_addr), HAS(wr_set_xrc_srqn), HAS(wr_set_sge);
	HAS(wr_set_sge_list), HAS(wr_set_inline_data), HAS(wr_set_inline_data_list);
	qp->later = (struct later_builders){wr_atomic_write, wr_flush};
}

void null_put_functions_back(struct ibv_qp *qp)
{
	set_builders((struct null_qp *)qp);
	qp->context->ops.post_send = post;
}

static struct ibv_qp *create(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	static _Atomic uint32_t count;
	uint32_t number = ((uint32_t)getpid() * 64 + ++count) & 0xffffff; // several processes may share the device
	struct null_qp *qp = calloc(1, sizeof(*qp) + 64); // the padding keeps two threads' QPs off one cache line
	attr->cap.max_send_sge = NULL_MAX_SGE;
	attr->cap.max_inline_data = NULL_MAX_INLINE;
	qp->cap = attr->cap;
	qp->ex.qp_base = (struct ibv_qp){.context = context, .qp_num = number, .qp_type = attr->qp_type};
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS))
		return &qp->ex.qp_base;
	qp->batch = malloc(qp->cap.max_send_wr * sizeof(*qp->batch));
	set_builders(qp);
	return &qp->ex.qp_base;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex ex = {.cap = attr->cap, .qp_type = attr->qp_type};
	struct ibv_qp *qp = create(pd->context, &ex);
	attr->cap = ex.cap;
	return qp;
}

// The ABI of 2006, whose structures are not ours to touch.
void *null_create_qp_1_0(void);
__asm__(".symver null_create_qp_1_0, ibv_create_qp@IBVERBS_1.0");
void *null_create_qp_1_0(void)
{
	return NULL;
}

struct ibv_qp *efadv_create_driver_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr, uint32_t driver_type)
{
	return driver_type ? NULL : ibv_create_qp(pd, attr);
}

struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, void *vendor,
                                  uint32_t size)
{
	return vendor && size ? create(context, attr) : NULL;
}

int efadv_query_qp_wqs(struct ibv_qp *qp, void *send_queue, void *receive_queue, uint32_t size)
{
	return qp && send_queue && receive_queue && size ? 0 : EINVAL;
}

// By way of the context, so that the library hears of the QP twice.
struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, void *vendor)
{
	return vendor ? create(context, attr) : verbs_get_ctx(context)->create_qp_ex(context, attr);
}

int mlx5dv_init_obj(void *objects, uint64_t kinds)
{
	return objects && kinds ? 0 : EINVAL;
}

struct mlx5dv_devx_obj {
	struct ibv_context *context;
};

// The caller has filled in the firmware's answer.
struct mlx5dv_devx_obj *mlx5dv_devx_obj_create(struct ibv_context *context, const void *in, size_t in_size, void *out,
                                               size_t out_size)
{
	struct mlx5dv_devx_obj *object = in && in_size && out && out_size ? malloc(sizeof(*object)) : NULL;
	if (object)
		object->context = context;
	return object;
}

int mlx5dv_devx_obj_destroy(struct mlx5dv_devx_obj *object)
{
	free(object);
	return 0;
}

int ibv_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int mask)
{
	struct null_qp *qp = (struct null_qp *)verbs;
	if (mask & IBV_QP_RATE_LIMIT && !qp->paces)
		return EOPNOTSUPP;
	if (mask & IBV_QP_RATE_LIMIT)
		qp->device_kbps = attr->rate_limit;
	if (mask & IBV_QP_STATE)
		qp->device_state = verbs->state = attr->qp_state;
	if (qp->modified)
		qp->modified(verbs);
	return 0;
}

static int modify_rate(struct ibv_qp *qp, struct ibv_qp_rate_limit_attr *attr)
{
	return ibv_modify_qp(qp, &(struct ibv_qp_attr){.rate_limit = attr->rate_limit}, IBV_QP_RATE_LIMIT);
}

static int query(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init)
{
	attr->qp_state = ((struct null_qp *)qp)->device_state;
	return mask && init ? 0 : EINVAL;
}

int ibv_destroy_qp(struct ibv_qp *verbs)
{
	struct null_qp *qp = (struct null_qp *)verbs;
	if (qp->busy_for-- > 0)
		return EBUSY;
	free(qp->batch);
	free(qp);
	return 0;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	free(ah);
	return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct null_pd *pd = calloc(1, sizeof(*pd));
	pd->pd.context = context;
	return &pd->pd;
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context, struct ibv_parent_domain_init_attr *attr)
{
	struct ibv_pd *pd = ibv_alloc_pd(context);
	((struct null_pd *)pd)->td = attr->td;
	return pd;
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	(void)attr;
	struct ibv_td *td = malloc(sizeof(*td));
	td->context = context;
	return td;
}

static int poll_nothing(struct ibv_cq *cq, int count, struct ibv_wc *completions)
{
	return cq && count && completions ? 0 : -1;
}

struct ibv_context *null_open(void)
{
	static struct ibv_device device = {.name = "null0"};
	struct verbs_context *verbs = malloc(sizeof(*verbs));
	*verbs = (struct verbs_context){
	    .create_qp_ex = create,
	    .modify_qp_rate_limit = modify_rate,
	    .alloc_parent_domain = alloc_parent_domain,
	    .alloc_td = alloc_td,
	    .sz = sizeof(*verbs),
	    .context = {.device = &device, .abi_compat = __VERBS_ABI_IS_EXTENDED}, // NOLINT(performance-no-int-to-ptr)
	};
	verbs->context.ops = (struct ibv_context_ops){
	    .post_send = post, .poll_cq = poll_nothing, .bind_mw = bind_window, ._compat_query_qp = (void *)query};
	return &verbs->context;
}

int ibv_close_device(struct ibv_context *context)
{
	free(verbs_get_ctx(context));
	return 0;
}
