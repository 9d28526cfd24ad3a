#include "modify.h"

#include <errno.h>

#include "agent.h"
#include "batch.h"
#include "held.h"
#include "real.h"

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

// Makes the real verb, and notes what it has done. Posts wait meanwhile, so that none finds a function that the
// provider has just put in place of ours.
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

// Describes a modify to the agent.
static struct verb verb_of(const struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	struct verb verb = {.state = qp->state};
	if (mask & IBV_QP_STATE)
		verb.state = attr->qp_state;
	if (mask & IBV_QP_DEST_QPN)
		verb.peer = attr->dest_qp_num;
	if (mask & IBV_QP_RATE_LIMIT)
		verb.own = (struct own_limit){.kbps = attr->rate_limit, .count = 1};
	return verb;
}

// Makes the application's verb with the agent's rate added, and says whether the device took it.
static bool modify_with_rate(struct qp *q, const struct ibv_qp_attr *attr, int mask, uint32_t kbps)
{
	struct ibv_qp_attr limited = *attr;
	limited.rate_limit = kbps;
	return modify(q, &limited, mask | IBV_QP_RATE_LIMIT) == 0;
}

EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct qp *q = qp_of(qp);
	if (!q)
		return REAL(qp->context, ibv_modify_qp)(qp, attr, mask);

	struct verb verb = verb_of(qp, attr, mask);
	bool has_state = mask & IBV_QP_STATE;
	bool has_own_rate = mask & IBV_QP_RATE_LIMIT;
	bool enters_rtr = qp->state == IBV_QPS_INIT && verb.state == IBV_QPS_RTR;
	bool enters_rts = qp->state == IBV_QPS_RTR && verb.state == IBV_QPS_RTS;

	uint32_t agent_kbps = 0;
	if (enters_rtr || enters_rts || has_own_rate)
		agent_kbps = agent_ask(q, verb);

	// The agent's rate must neither replace the application's nor make its transition fail.
	bool born_limited = false;
	if (agent_kbps && !has_own_rate)
		born_limited = modify_with_rate(q, attr, mask, agent_kbps);
	int error = 0;
	if (!born_limited)
		error = modify(q, attr, mask);
	int saved_errno = errno;

	if (has_state || has_own_rate) {
		uint32_t born_kbps = born_limited ? agent_kbps : 0;
		const struct own_limit *own = has_own_rate && !error ? &verb.own : NULL;
		agent_tell(q, born_kbps, own);
	}

	// A limit that did not come with the transition has to be set from outside, before the QP sends. A second question
	// gives the agent the time for that.
	bool may_lack_limit = !born_limited && (agent_kbps || has_own_rate);
	if (!error && enters_rts && may_lack_limit)
		agent_ask(q, (struct verb){.state = IBV_QPS_RTS});

	errno = saved_errno;
	return error;
}

static int modify_qp_rate_limit(struct ibv_qp *qp, struct ibv_qp_rate_limit_attr *attr)
{
	struct device *device = device_of(qp->context);
	struct qp *q = qp_of(qp);
	if (!q)
		return device->provider.modify_qp_rate_limit(qp, attr);

	struct own_limit own = {
	    .kbps = attr->rate_limit, .burst = attr->max_burst_sz, .packet = attr->typical_pkt_sz, .count = 1};
	agent_ask(q, (struct verb){.state = qp->state, .own = own});
	int error = device->provider.modify_qp_rate_limit(qp, attr);
	agent_tell(q, 0, error ? NULL : &own);
	return error;
}

void replace_modify_rate(struct ibv_context *context, struct device *device)
{
	REPLACE_EXTENDED(context, device, modify_qp_rate_limit, modify_qp_rate_limit);
}
