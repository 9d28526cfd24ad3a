// Follows QPs from their making to their end.
#include <errno.h>
#include <stdlib.h>

#include "pacer.h"

static struct pool qp_pool = {.size = sizeof(struct qp)};

static void free_qp(struct qp *q)
{
	leave_domain(q);
	if (q->entry)
		index_rekey(q->entry, NULL);
	free(q->ring);
	free(q->batch);
	pool_return(&qp_pool, q);
}

void forget_qp(struct qp *q)
{
	thread_unlist(q);
	agent_remove(q);
	free_qp(q);
}

void stop_pacing(struct qp *q)
{
	lock(q->latch);
	release_early(q, q->held);
	q->slot = &q->private_slot;
	unlock(q->latch);
	agent_tell_unseen(q);
}

void lose_sight(struct ibv_qp *qp)
{
	struct qp *q = index_find(qp);
	if (!q)
		return;
	stop_pacing(q);
	lose_domain(q->device, qp->pd);
}

// Makes our record of a QP, and tells the agent.
static struct qp *add_qp(struct device *device, struct ibv_qp *qp, const struct ibv_qp_init_attr_ex *attr, bool unseen)
{
	struct qp *q = thread_start() ? pool_take(&qp_pool) : NULL;
	if (!q)
		return NULL;
	q->verbs = qp;
	q->device = device;
	q->latch = &q->own_latch;
	q->cap = attr->cap;
	q->signals_all = attr->sq_sig_all;
	q->bucket = UNLIMITED;
	q->mtu_shift = 12;
	if (attr->comp_mask & IBV_QP_INIT_ATTR_MAX_TSO_HEADER)
		q->max_tso_header = attr->max_tso_header;
	q->bytes_offset = sizeof(struct work) + (q->cap.max_send_sge ? q->cap.max_send_sge : 1) * sizeof(struct ibv_sge);
	q->work_size = (q->bytes_offset + q->cap.max_inline_data + q->max_tso_header + 7) & ~(size_t)7;

	// Allocated now so that a post never does, and not cleared, so that it costs no memory until it is used.
	size_t size = (q->cap.max_send_wr + (size_t)1) * q->work_size;
	bool builds = !unseen && attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	q->ring = malloc(size);
	q->batch = builds ? malloc(size) : NULL;
	q->send_ops_flags = builds ? attr->send_ops_flags : 0;
	q->entry = index_add(qp, q);
	if (!q->ring || (builds && !q->batch) || !q->entry || !agent_add(q, unseen)) {
		free_qp(q);
		return NULL;
	}
	if (builds) {
		q->overflow = q->batch + size - q->work_size;
		q->last = (struct work *)q->overflow;
	}
	intercept_builders(q);
	join_domain(q);
	return q;
}

struct ibv_qp *follow(struct ibv_qp *qp, const struct ibv_qp_init_attr_ex *attr, bool unseen)
{
	struct device *device = qp ? index_find(qp->context) : NULL;
	// A provider may make the QP with another of the calls that we stand in for.
	if (!device || index_find(qp) || qp->qp_type == IBV_QPT_XRC_RECV)
		return qp;
	intercept_context(qp->context, device);

	bool builds = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	unseen = unseen || device->unlocked || (builds && !knows_builders(attr->send_ops_flags));
	struct qp *q = add_qp(device, qp, attr, unseen);
	if (!q || unseen)
		lose_domain(device, qp->pd);
	return qp;
}

struct ibv_qp *follow_plain(struct ibv_qp *qp, const struct ibv_qp_init_attr *attr)
{
	return qp ? follow(qp, &(struct ibv_qp_init_attr_ex){.cap = attr->cap, .sq_sig_all = attr->sq_sig_all}, false)
	          : NULL;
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
	lock(q->latch);
	if (q->held)
		thread_list(q, 0);
	unlock(q->latch);
	return error;
}

// RESET drops the send queue's work, and ERR flushes it. Either ends the limit, as on a device.
static void note_stop(struct qp *q, enum ibv_qp_state state)
{
	q->failed = state == IBV_QPS_ERR;
	q->sent_before_reset = q->sent.bytes;
	q->bucket = UNLIMITED;
	shaper_join(&q->spender, NULL, 0);
	q->edition = q->slot->edition;
	if (q->failed)
		flush_held(q);
	else
		discard_held(q);
}

static void note_mtu(struct qp *q, enum ibv_mtu mtu)
{
	if (mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096)
		q->mtu_shift = 8 + mtu - IBV_MTU_256;
}

int modify_latched(struct qp *q, struct ibv_qp_attr *attr, int mask)
{
	int error = REAL(q->verbs->context, ibv_modify_qp)(q->verbs, attr, mask);
	intercept_builders(q);
	intercept_context(q->verbs->context, q->device);
	return error;
}

// Posts wait meanwhile, so that none finds a function that the provider has just put in place of ours.
static int modify(struct qp *q, struct ibv_qp_attr *attr, int mask)
{
	bool resets = mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_RESET;
	bool fails = mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_ERR;
	bool paused = pause_batches(q);
	lock(q->latch);
	q->owns_builders = true;
	// A provider that refuses work in ERR, as EFA's does, has to get it before, or it would never complete.
	if (fails && !q->device->traits->flushes_late_work)
		release_early(q, q->held);
	int error = modify_latched(q, attr, mask);
	if (!error && (resets || fails))
		note_stop(q, attr->qp_state);
	if (!error && mask & IBV_QP_PATH_MTU)
		note_mtu(q, attr->path_mtu);
	q->owns_builders = false;
	unlock(q->latch);
	if (paused)
		unlock(&q->building);
	return error;
}

EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct qp *q = index_find(qp);
	if (!q)
		return REAL(qp->context, ibv_modify_qp)(qp, attr, mask);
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
		born_limited = !modify(q, &limited, mask | IBV_QP_RATE_LIMIT);
	}
	int error = born_limited ? 0 : modify(q, attr, mask);

	int saved_errno = errno;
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
	struct device *device = index_find(qp->context);
	__typeof__(bind_mw) *provider_bind = device->provider.context.ops.bind_mw;
	struct qp *q = index_find(qp);
	if (!q)
		return provider_bind(qp, mw, bind);

	lock(q->latch);
	int error = release_early(q, q->held);
	// In a thread domain the latch is the only lock. Elsewhere it must be open, as soft-RoCE binds by ibv_post_send.
	if (!error && q->domain)
		error = provider_bind(qp, mw, bind);
	unlock(q->latch);
	return error || q->domain ? error : provider_bind(qp, mw, bind);
}

// Most providers copy the address when work is posted, and some applications count on that.
EXPORT int ibv_destroy_ah(struct ibv_ah *ah)
{
	return thread_release_ah(ah) ? EBUSY : REAL(ah->context, ibv_destroy_ah)(ah);
}

void intercept_qps(struct ibv_context *context, struct device *device)
{
	INTERCEPT(device, context->ops.post_send, device->provider.context.ops.post_send, post_send);
	INTERCEPT(device, context->ops.bind_mw, device->provider.context.ops.bind_mw, bind_mw);
	INTERCEPT_EXTENDED(context, device, create_qp_ex, create_qp_ex);
	INTERCEPT_EXTENDED(context, device, modify_qp_rate_limit, modify_qp_rate_limit);
}
