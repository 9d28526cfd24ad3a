#include "devx.h"

#include <errno.h>

#include "agent.h"
#include "context.h"
#include "real.h"
#include "slab.h"
#include "thread.h"
#include "vendors.h"

// The firmware's commands, from mlx5_ifc.h. Their numbers are big-endian.
enum {
	CREATE_QP = 0x500,
	CREATE_SQ = 0x904,    // a queue that sends raw Ethernet
	SERVICE_TYPE_AT = 25, // in the command
	NUMBER_AT = 9,        // in the answer, and three bytes long
};

// The rest of the library knows a QP by its ibv_qp, so one is made up.
struct devx_qp {
	struct qp q;
	struct ibv_qp verbs;
};

static struct slab devx_slab = {.size = sizeof(struct devx_qp)};

// Returns 0 for a command that makes nothing that sends.
static enum ibv_qp_type type_made_by(const uint8_t *command, size_t size)
{
	static const enum ibv_qp_type by_service[] = {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND};
	if (size <= SERVICE_TYPE_AT)
		return 0;

	int opcode = command[0] << 8 | command[1];
	if (opcode == CREATE_SQ)
		return IBV_QPT_RAW_PACKET;
	if (opcode != CREATE_QP)
		return 0;
	uint8_t service = command[SERVICE_TYPE_AT];
	return service < sizeof(by_service) / sizeof(*by_service) ? by_service[service] : IBV_QPT_DRIVER;
}

static void free_devx_qp(struct qp *q)
{
	if (q->entry)
		index_remove(q->entry);
	slab_return(&devx_slab, q);
}

void forget_devx_qp(struct qp *q)
{
	agent_remove(q);
	free_devx_qp(q);
}

// Its transitions are not followed: it is said to be ready to send from the start.
static void add_devx_qp(struct ibv_context *context, const void *object, enum ibv_qp_type type, uint32_t number)
{
	follow_context(context); // DEVX can make a protection domain too
	struct device *device = device_of(context);
	if (!device || !thread_start())
		return;
	struct devx_qp *made = slab_take(&devx_slab);
	if (!made)
		return;

	made->verbs.context = context;
	made->verbs.qp_num = number;
	made->verbs.qp_type = type;
	made->verbs.state = IBV_QPS_RTS;

	struct qp *q = &made->q;
	q->verbs = &made->verbs;
	q->device = device;
	q->latch = &q->own_latch;
	q->devx = true;

	q->entry = index_add(object, q);
	bool added = q->entry && agent_add(q, true);
	if (added)
		agent_tell(q, 0, NULL);
	else
		free_devx_qp(q);
}

EXPORT struct mlx5dv_devx_obj *mlx5dv_devx_obj_create(struct ibv_context *context, const void *in, size_t in_size,
                                                      void *out, size_t out_size)
{
	__typeof__(mlx5dv_devx_obj_create) *create = REAL(context, mlx5dv_devx_obj_create);
	if (!create) {
		errno = EOPNOTSUPP;
		return NULL;
	}

	enum ibv_qp_type type = type_made_by(in, in_size); // now, as the answer may overwrite the command
	struct mlx5dv_devx_obj *object = create(context, in, in_size, out, out_size);
	bool made_qp = object && type;
	if (made_qp && out_size >= NUMBER_AT + 3) {
		const uint8_t *bytes = (const uint8_t *)out + NUMBER_AT;
		uint32_t number = bytes[0] << 16 | bytes[1] << 8 | bytes[2];
		add_devx_qp(context, object, type, number);
	}
	return object;
}

EXPORT int mlx5dv_devx_obj_destroy(struct mlx5dv_devx_obj *object)
{
	struct ibv_context *context = *(struct ibv_context **)object; // every such object starts with it
	__typeof__(mlx5dv_devx_obj_destroy) *destroy = REAL(context, mlx5dv_devx_obj_destroy);
	struct qp *q = qp_of(object);
	if (!q)
		return destroy(object);

	index_hide(q->entry);
	int error = destroy(object);
	if (error)
		index_unhide(q->entry, object);
	else
		forget_devx_qp(q);
	return error;
}
