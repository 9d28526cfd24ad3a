// Follows contexts and QPs from their making to their end.
//
// However a context was opened, it needs a protection domain before it can have a QP that sends. That is when we put
// our functions into it, for the verbs that are inline calls through the context.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "pacer.h"

// With one of these set, a provider takes no locks, and our thread could not post beside the application's.
static const char *const single_threaded[] = {"MLX5_SINGLE_THREADED", "BNXT_SINGLE_THREADED", NULL};

static pthread_mutex_t devices_lock = PTHREAD_MUTEX_INITIALIZER;

static void after_fork(void)
{
	pthread_mutex_init(&devices_lock, NULL);
	index_after_fork();
	thread_after_fork();
	agent_after_fork();
}

__attribute__((constructor)) static void start(void)
{
	for (const char *const *name = single_threaded; *name; name++)
		unsetenv(*name);
	pthread_atfork(NULL, NULL, after_fork);
}

static void *real_function(struct ibv_context *context, enum hook hook)
{
	struct device *device = index_find(context);
	if (device)
		return device->real[hook];
	void *real[HOOK_COUNT];
	find_real(context, real);
	return real[hook];
}

#define REAL(context, name) ((__typeof__(name) *)real_function(context, HOOK_##name))

// QPs

static void free_qp(struct qp *q)
{
	if (q->entry)
		index_rekey(q->entry, NULL);
	free(q->ring);
	free(q->batch);
	free(q);
}

static void forget_qp(struct qp *q)
{
	thread_unlist(q);
	agent_remove(q);
	free_qp(q);
}

// Starts to follow a QP that was just made. One that we cannot follow runs as it would without us, and the agent, which
// is not told of it, does not count it as paced.
static struct ibv_qp *follow(struct ibv_qp *qp, const struct ibv_qp_init_attr_ex *attr, bool unseen)
{
	struct device *device = qp ? index_find(qp->context) : NULL;
	// A provider may make the QP with another of the calls that we stand in for.
	if (!device || index_find(qp) || qp->qp_type == IBV_QPT_XRC_RECV || !thread_start())
		return qp;
	struct qp *q = aligned_alloc(_Alignof(struct qp), sizeof(*q));
	if (!q)
		return qp;
	*q = (struct qp){.verbs = qp, .device = device, .cap = attr->cap, .bucket = UNLIMITED, .mtu_shift = 12};

	bool builds = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	unseen = unseen || device->unlocked || (builds && !knows_builders(attr->send_ops_flags));
	builds = builds && !unseen;
	if (attr->comp_mask & IBV_QP_INIT_ATTR_MAX_TSO_HEADER)
		q->max_tso_header = attr->max_tso_header;
	q->bytes_offset = sizeof(struct work) + (q->cap.max_send_sge ? q->cap.max_send_sge : 1) * sizeof(struct ibv_sge);
	q->work_size = (q->bytes_offset + q->cap.max_inline_data + q->max_tso_header + 7) & ~(size_t)7;
	// Allocated now so that a post never does, and not cleared, so that it costs no memory until it is used.
	size_t size = (q->cap.max_send_wr + (size_t)1) * q->work_size;
	q->ring = malloc(size);
	q->batch = builds ? malloc(size) : NULL;
	q->entry = index_add(qp, q);

	if (!q->ring || (builds && !q->batch) || !q->entry || !agent_add(q, unseen))
		free_qp(q);
	else if (builds)
		wrap_builders(q, attr->send_ops_flags);
	return qp;
}

static struct ibv_qp *follow_plain(struct ibv_qp *qp, const struct ibv_qp_init_attr *attr)
{
	return qp ? follow(qp, &(struct ibv_qp_init_attr_ex){.cap = attr->cap}, false) : NULL;
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	return follow_plain(REAL(pd->context, ibv_create_qp)(pd, attr), attr);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	return follow(((struct device *)index_find(context))->provider.create_qp_ex(context, attr), attr, false);
}

EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
	__typeof__(ibv_destroy_qp) *destroy = REAL(qp->context, ibv_destroy_qp);
	struct qp *q = index_find(qp);
	if (!q)
		return destroy(qp);
	thread_unlist(q);
	index_rekey(q->entry, q->entry); // once the QP is freed, another thread's new QP may have its address
	int error = destroy(qp);
	if (!error) {
		agent_remove(q);
		free_qp(q);
		return 0;
	}
	index_rekey(q->entry, qp);
	lock(&q->latch);
	if (q->held)
		thread_list(q, 0);
	unlock(&q->latch);
	return error;
}

// Enters RESET, which drops the send queue's work, or ERR, which flushes it. Either ends the limit, as on a device.
static int stop(struct qp *q, struct ibv_qp_attr *attr, int mask)
{
	bool fails = attr->qp_state == IBV_QPS_ERR;
	lock(&q->latch);
	// A provider that refuses work in ERR, as EFA's does, has to get it before, or it would never complete.
	if (fails && !q->device->flushes_late_work)
		release_early(q, q->held);
	int error = REAL(q->verbs->context, ibv_modify_qp)(q->verbs, attr, mask);
	if (!error) {
		q->failed = fails;
		q->bucket = UNLIMITED;
		q->edition = q->slot->edition;
		if (fails)
			flush_held(q);
		else
			discard_held(q);
	}
	unlock(&q->latch);
	return error;
}

static void note_mtu(struct qp *q, enum ibv_mtu mtu)
{
	lock(&q->latch);
	if (mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096)
		q->mtu_shift = 8 + mtu - IBV_MTU_256;
	unlock(&q->latch);
}

EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	__typeof__(ibv_modify_qp) *modify = REAL(qp->context, ibv_modify_qp);
	struct qp *q = index_find(qp);
	if (!q)
		return modify(qp, attr, mask);
	bool moves = mask & IBV_QP_STATE, has_rate = mask & IBV_QP_RATE_LIMIT;
	struct verb verb = {.state = moves ? attr->qp_state : qp->state,
	                    .peer = mask & IBV_QP_DEST_QPN ? attr->dest_qp_num : 0,
	                    .own = {.kbps = has_rate ? attr->rate_limit : 0, .count = has_rate}};
	bool starts = (qp->state == IBV_QPS_INIT && verb.state == IBV_QPS_RTR) ||
	              (qp->state == IBV_QPS_RTR && verb.state == IBV_QPS_RTS);

	// The agent's rate must neither replace the application's nor make its transition fail.
	uint32_t kbps = starts || has_rate ? agent_ask(q, verb) : 0;
	bool born_limited = false;
	if (kbps && !has_rate) {
		struct ibv_qp_attr limited = *attr;
		limited.rate_limit = kbps;
		born_limited = !modify(qp, &limited, mask | IBV_QP_RATE_LIMIT);
	}
	int error = 0;
	if (moves && (verb.state == IBV_QPS_RESET || verb.state == IBV_QPS_ERR))
		error = stop(q, attr, mask);
	else if (!born_limited)
		error = modify(qp, attr, mask);

	int saved_errno = errno;
	if (!error && mask & IBV_QP_PATH_MTU)
		note_mtu(q, attr->path_mtu);
	if (moves || has_rate)
		agent_tell(q, born_limited ? kbps : 0, has_rate && !error ? &verb.own : NULL);
	// A limit that did not come with the transition has to be set from outside, before the QP sends.
	if (!error && starts && verb.state == IBV_QPS_RTS && !born_limited && (kbps || has_rate))
		agent_ask(q, (struct verb){.state = IBV_QPS_RTS});
	errno = saved_errno;
	return error;
}

static int modify_qp_rate_limit(struct ibv_qp *qp, struct ibv_qp_rate_limit_attr *attr)
{
	struct qp *q = index_find(qp);
	struct verb verb = {.state = qp->state, .own = {attr->rate_limit, attr->max_burst_sz, attr->typical_pkt_sz, 1}};
	if (q)
		agent_ask(q, verb);
	int error = ((struct device *)index_find(qp->context))->provider.modify_qp_rate_limit(qp, attr);
	if (q)
		agent_tell(q, 0, error ? NULL : &verb.own);
	return error;
}

// This too goes into the send queue, behind what was posted before it.
static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct qp *q = index_find(qp);
	int error = 0;
	if (q) {
		lock(&q->latch);
		error = release_early(q, q->held);
		unlock(&q->latch);
	}
	return error ? error : ((struct device *)index_find(qp->context))->provider.context.ops.bind_mw(qp, mw, bind);
}

// Most providers copy the address when work is posted, and some applications count on that.
EXPORT int ibv_destroy_ah(struct ibv_ah *ah)
{
	return thread_release_ah(ah) ? EBUSY : REAL(ah->context, ibv_destroy_ah)(ah);
}

// The vendors' ways to make a QP, and to write to its send queue directly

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

// The application is about to get the send queue's address.
static void lose_sight(struct ibv_qp *qp)
{
	struct qp *q = index_find(qp);
	if (!q)
		return;
	lock(&q->latch);
	q->slot = &q->private_slot;
	release_early(q, q->held);
	unlock(&q->latch);
	agent_tell_unseen(q);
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

// Contexts

// A thread domain promises the provider that one thread posts and polls, so that it can drop its locks. With our thread
// that is not so, and the promise is not passed on.
static struct ibv_pd *alloc_parent_domain(struct ibv_context *context, struct ibv_parent_domain_init_attr *attr)
{
	struct device *device = index_find(context);
	struct ibv_parent_domain_init_attr locked = {.pd = attr->pd, .comp_mask = attr->comp_mask};
	if (attr->comp_mask) // an application that was built before the mask's first bit has a shorter structure
		locked = *attr;
	locked.td = NULL;
	struct ibv_pd *pd = device->provider.alloc_parent_domain(context, &locked);
	if (!pd && attr->td) {
		pd = device->provider.alloc_parent_domain(context, attr);
		device->unlocked |= pd != NULL;
	}
	return pd;
}

static void wrap_context(struct ibv_context *context, struct device *device)
{
	device->provider.context.ops = context->ops;
	context->ops.post_send = post_send;
	if (context->ops.bind_mw)
		context->ops.bind_mw = bind_mw;
#define WRAP(name)                                            \
	if (verbs_get_ctx_op(context, name)) {                    \
		device->provider.name = verbs_get_ctx(context)->name; \
		verbs_get_ctx(context)->name = name;                  \
	}
	WRAP(create_qp_ex)
	WRAP(modify_qp_rate_limit)
	WRAP(alloc_parent_domain)
}

static void follow_context(struct ibv_context *context)
{
	// Looked up before taking the lock, which must not be held while waiting for the loader's.
	struct device *device = index_find(context) ? NULL : calloc(1, sizeof(*device));
	if (device) {
		const char *provider = basename(find_real(context, device->real));
		device->flushes_late_work = strstr(provider, "mlx5") || strstr(provider, "rxe");
		for (const char *const *name = single_threaded; *name; name++) {
			const char *value = getenv(*name); // the application has set it again
			device->unlocked |= value && strcmp(value, "0") != 0;
		}
	}
	pthread_mutex_lock(&devices_lock);
	if (device && !index_find(context))
		device->entry = index_add(context, device);
	if (device && device->entry)
		wrap_context(context, device);
	else
		free(device);
	pthread_mutex_unlock(&devices_lock);
}

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	follow_context(context);
	return REAL(context, ibv_alloc_pd)(context);
}

EXPORT struct ibv_pd *ibv_import_pd(struct ibv_context *context, uint32_t handle)
{
	follow_context(context);
	return REAL(context, ibv_import_pd)(context, handle);
}

EXPORT int ibv_close_device(struct ibv_context *context)
{
	__typeof__(ibv_close_device) *close_device = REAL(context, ibv_close_device);
	struct device *device = index_find(context);
	if (device) {
		for (struct qp *q = agent_any_qp(device); q; q = agent_any_qp(device))
			forget_qp(q);
		// The provider may still use QPs of its own while it closes.
		context->ops = device->provider.context.ops;
		index_rekey(device->entry, NULL);
		free(device);
	}
	return close_device(context);
}
