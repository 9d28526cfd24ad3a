// The vendors' ways to make a QP, to build its requests, and to write to its send queue directly.
#include "vendors.h"

#include <errno.h>
#include <string.h>

#include "builder.h"
#include "follow.h"
#include "real.h"

// The start of efadv_qp_init_attr. An older application's is shorter.
struct efa_options {
	uint64_t comp_mask;
	uint32_t driver_qp_type;
	uint16_t flags;
	uint64_t wr_flags; // each asks for a builder of EFA's own
};

enum { EFA_FLAG_INLINE_WRITE = 1 << 1, EFA_WR_FLAG_HINTS = 1 << 0 };

// The answer when the context's libraries lack the vendor's function.
static struct ibv_qp *no_such_vendor(void)
{
	errno = EOPNOTSUPP;
	return NULL;
}

EXPORT struct ibv_qp *efadv_create_driver_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr, uint32_t driver_type)
{
	__typeof__(efadv_create_driver_qp) *create = REAL(pd->context, efadv_create_driver_qp);
	if (!create)
		return no_such_vendor();
	struct ibv_qp *qp = create(pd, attr, driver_type);
	return follow_plain(qp, attr);
}

EXPORT struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, void *vendor,
                                         uint32_t size)
{
	__typeof__(efadv_create_qp_ex) *create = REAL(context, efadv_create_qp_ex);
	if (!create)
		return no_such_vendor();
	struct ibv_qp *qp = create(context, attr, vendor, size);
	if (!qp)
		return NULL;

	struct efa_options options = {0};
	memcpy(&options, vendor, size < sizeof(options) ? size : sizeof(options));
	bool has_unknown_builders = options.wr_flags & ~(uint64_t)EFA_WR_FLAG_HINTS;
	follow(qp, attr, has_unknown_builders);

	struct qp *q = qp_of(qp);
	if (!q || !q->batch)
		return qp;
	q->inlines_writes = options.flags & EFA_FLAG_INLINE_WRITE;
	if (options.wr_flags & EFA_WR_FLAG_HINTS) { // libfabric always asks for them
		struct efa_builders *providers = REAL(context, efadv_qp_from_ibv_qp_ex)((struct ibv_qp_ex *)qp);
		intercept_hints(q, providers);
	}
	return qp;
}

// The provider's builders would change its last request, which is not the one that we are writing down.
EXPORT struct efa_builders *efadv_qp_from_ibv_qp_ex(struct ibv_qp_ex *qp)
{
	struct qp *q = qp_of(qp);
	if (q && q->providers_efa)
		return &q->our_efa;
	__typeof__(efadv_qp_from_ibv_qp_ex) *find = REAL(qp->qp_base.context, efadv_qp_from_ibv_qp_ex);
	return find ? find(qp) : NULL;
}

static struct ibv_qp *create_vendor_qp(enum hook hook, struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
                                       void *vendor, bool unseen)
{
	__typeof__(mlx5dv_create_qp) *create = real_function(context, hook);
	if (!create)
		return no_such_vendor();
	struct ibv_qp *qp = create(context, attr, vendor);
	return follow(qp, attr, unseen);
}

EXPORT struct ibv_qp *hnsdv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, void *vendor)
{
	return create_vendor_qp(HOOK_hnsdv_create_qp, context, attr, vendor, false);
}

EXPORT struct ibv_qp *mlx4dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, void *vendor)
{
	return create_vendor_qp(HOOK_mlx4dv_create_qp, context, attr, vendor, false);
}

EXPORT struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, void *vendor)
{
	// mlx5dv_qp_init_attr starts with a mask. Its first bit is for creation flags, and the others bring builders of
	// mlx5's own, such as DC's.
	bool has_unknown_builders = vendor && *(const uint64_t *)vendor > 1;
	return create_vendor_qp(HOOK_mlx5dv_create_qp, context, attr, vendor, has_unknown_builders);
}

EXPORT int efadv_query_qp_wqs(struct ibv_qp *qp, void *send_queue, void *receive_queue, uint32_t size)
{
	__typeof__(efadv_query_qp_wqs) *query = REAL(qp->context, efadv_query_qp_wqs);
	int error = query ? query(qp, send_queue, receive_queue, size) : EOPNOTSUPP;
	if (!error)
		lose_sight(qp);
	return error;
}

// A vendor's init_obj gives the application the addresses of an object's queues. All three vendors take an array of
// {object, result} with a place for each bit of kinds, the first being a QP's. Every such object starts with its
// context.
static int init_obj(enum hook hook, void *objects, uint64_t kinds)
{
	struct {
		struct ibv_context **object;
		void *result;
	} *pairs = objects;
	if (!kinds)
		return EOPNOTSUPP;

	int first_kind = __builtin_ctzll(kinds);
	struct ibv_context *context = *pairs[first_kind].object;
	__typeof__(mlx5dv_init_obj) *init = real_function(context, hook);
	if (!init)
		return EOPNOTSUPP;

	int error = init(objects, kinds);
	bool has_qp = kinds & 1;
	if (!error && has_qp)
		lose_sight((struct ibv_qp *)pairs[0].object);
	return error;
}

EXPORT int manadv_init_obj(void *objects, uint64_t kinds)
{
	return init_obj(HOOK_manadv_init_obj, objects, kinds);
}

EXPORT int mlx4dv_init_obj(void *objects, uint64_t kinds)
{
	return init_obj(HOOK_mlx4dv_init_obj, objects, kinds);
}

EXPORT int mlx5dv_init_obj(void *objects, uint64_t kinds)
{
	return init_obj(HOOK_mlx5dv_init_obj, objects, kinds);
}
