#include "order.h"

#include <errno.h>

#include "held.h"
#include "real.h"
#include "thread.h"

// A bind goes into the send queue, behind what was posted before it.
static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct device *device = device_of(qp->context);
	__typeof__(bind_mw) *provider_bind = device->provider.context.ops.bind_mw;
	struct qp *q = qp_of(qp);
	if (!q)
		return provider_bind(qp, mw, bind);

	lock(q->latch);
	int error = release_early(q, q->held);
	// In a thread domain the latch is the only lock. Elsewhere it must be open, as soft-RoCE binds by ibv_post_send.
	if (!error && q->domain)
		error = provider_bind(qp, mw, bind);
	unlock(q->latch);
	if (!error && !q->domain)
		error = provider_bind(qp, mw, bind);
	return error;
}

// Most providers copy the address when work is posted, and some applications count on that. So held work that
// has this address goes first.
EXPORT int ibv_destroy_ah(struct ibv_ah *ah)
{
	int error = thread_release_ah(ah);
	if (error)
		return EBUSY;
	return REAL(ah->context, ibv_destroy_ah)(ah);
}

void replace_bind_mw(struct ibv_context *context, struct device *device)
{
	REPLACE_OP(context, device, bind_mw, bind_mw);
}
