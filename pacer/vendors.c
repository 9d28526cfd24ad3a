// The vendors' ways to make a QP, and to write to its send queue directly.
#include "vendors.h"

#include <errno.h>

#include "pacer.h"

static struct ibv_qp *no_such_vendor(void)
{
	errno = EOPNOTSUPP;
	return NULL;
}

EXPORT struct ibv_qp *efadv_create_driver_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr, uint32_t driver_type)
{
	__typeof__(efadv_create_driver_qp) *create = REAL(pd->context, efadv_create_driver_qp);
	return create ? follow_plain(create(pd, attr, driver_type), attr) : no_such_vendor();
}

EXPORT struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, void *vendor,
                                         uint32_t size)
{
	__typeof__(efadv_create_qp_ex) *create = REAL(context, efadv_create_qp_ex);
	struct ibv_qp *qp = create ? create(context, attr, vendor, size) : no_such_vendor();
	// The third word of efadv_qp_init_attr, wr_flags, asks for builders of EFA's own.
	return follow(qp, attr, qp && size >= 3 * sizeof(uint64_t) && ((const uint64_t *)vendor)[2]);
}

static struct ibv_qp *create_vendor_qp(enum hook hook, struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
                                       void *vendor, bool unseen)
{
	__typeof__(mlx5dv_create_qp) *create = real_function(context, hook);
	return create ? follow(create(context, attr, vendor), attr, unseen) : no_such_vendor();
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
	return create_vendor_qp(HOOK_mlx5dv_create_qp, context, attr, vendor, vendor && *(const uint64_t *)vendor > 1);
}

EXPORT int efadv_query_qp_wqs(struct ibv_qp *qp, void *send_queue, void *receive_queue, uint32_t size)
{
	__typeof__(efadv_query_qp_wqs) *query = REAL(qp->context, efadv_query_qp_wqs);
	int error = query ? query(qp, send_queue, receive_queue, size) : EOPNOTSUPP;
	if (!error)
		lose_sight(qp);
	return error;
}

// All three vendors take an array of {object, result} with a place for each bit of kinds, the first being a QP's. Every
// such object starts with its context.
static int init_obj(enum hook hook, void *objects, uint64_t kinds)
{
	struct {
		struct ibv_context **object;
		void *result;
	} *pairs = objects;
	__typeof__(mlx5dv_init_obj) *init = kinds ? real_function(*pairs[__builtin_ctzll(kinds)].object, hook) : NULL;
	int error = init ? init(objects, kinds) : EOPNOTSUPP;
	if (!error && kinds & 1)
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
