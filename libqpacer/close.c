// ibv_close_device, which also ends the QPs that the application has not destroyed.
#include "agent.h"
#include "context.h"
#include "devx.h"
#include "follow.h"
#include "real.h"

static void forget_qps(const struct device *device)
{
	for (struct qp *q = agent_any_qp(device); q; q = agent_any_qp(device)) {
		if (q->devx)
			forget_devx_qp(q);
		else
			forget_qp(q);
	}
}

EXPORT int ibv_close_device(struct ibv_context *context)
{
	__typeof__(ibv_close_device) *close_device = REAL(context, ibv_close_device);
	struct device *device = device_of(context);
	if (device) {
		forget_qps(device);
		forget_context(context, device);
	}
	return close_device(context);
}
