#include "follow.h"

#include <stdlib.h>

#include "agent.h"
#include "batch.h"
#include "builder.h"
#include "domain.h"
#include "held.h"
#include "real.h"
#include "slab.h"
#include "thread.h"
#include "wakeup.h"

static struct slab qp_slab = {.size = sizeof(struct qp)};

static void free_qp(struct qp *q)
{
	leave_domain(q);
	if (q->entry)
		index_remove(q->entry);
	free(q->ring);
	free(q->batch);
	slab_return(&qp_slab, q);
}

void forget_qp(struct qp *q)
{
	thread_unlist(q);
	agent_remove(q);
	free_qp(q);
}

void lose_sight(struct ibv_qp *qp)
{
	struct qp *q = qp_of(qp);
	if (!q)
		return;
	stop_pacing(q);
	stop_pacing_domain(q->device, qp->pd);
}

// Lays out the QP's works: the struct, the scatter entries, the inline data and a TSO header.
static void size_works(struct qp *q)
{
	size_t sge_count = q->cap.max_send_sge ? q->cap.max_send_sge : 1; // every work may use sge[0]
	q->bytes_offset = sizeof(struct work) + sge_count * sizeof(struct ibv_sge);
	size_t size = q->bytes_offset + q->cap.max_inline_data + q->max_tso_header;
	q->work_size = (size + 7) & ~(size_t)7; // so that the next work is aligned
}

// Allocates the ring, and the batch of a QP that builds. It is done now so that a post never allocates, and the memory
// is not cleared, so that it costs nothing until it is used.
static bool allocate_works(struct qp *q, bool builds)
{
	size_t size = (q->cap.max_send_wr + (size_t)1) * q->work_size;
	q->ring = malloc(size);
	if (!q->ring)
		return false;
	if (!builds)
		return true;

	q->batch = malloc(size);
	if (!q->batch)
		return false;
	q->overflow = q->batch + size - q->work_size;
	q->last = (struct work *)q->overflow;
	return true;
}

// Returns a record that nothing knows of yet, or NULL.
static struct qp *make_record(struct device *device, struct ibv_qp *qp, const struct ibv_qp_init_attr_ex *attr,
                              bool unseen)
{
	struct qp *q = slab_take(&qp_slab);
	if (!q)
		return NULL;
	q->verbs = qp;
	q->device = device;
	q->latch = &q->own_latch;
	q->cap = attr->cap;
	q->signals_all = attr->sq_sig_all;
	q->bucket = UNLIMITED;
	q->mtu_shift = 12; // 4096 bytes, until the application sets the path MTU
	if (attr->comp_mask & IBV_QP_INIT_ATTR_MAX_TSO_HEADER)
		q->max_tso_header = attr->max_tso_header;

	size_works(q);
	bool builds = !unseen && attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	if (!allocate_works(q, builds)) {
		free_qp(q);
		return NULL;
	}

	if (builds) {
		q->send_ops_flags = attr->send_ops_flags;
		replace_batch_calls(q);
		replace_builders(q);
	}
	return q;
}

// Makes our record of a QP and tells the agent. Returns false if it could not.
static bool add_qp(struct device *device, struct ibv_qp *qp, const struct ibv_qp_init_attr_ex *attr, bool unseen)
{
	if (!thread_start())
		return false;
	struct qp *q = make_record(device, qp, attr, unseen);
	if (!q)
		return false;

	q->entry = index_add(qp, q);
	bool added = q->entry && agent_add(q, unseen);
	if (!added) {
		free_qp(q);
		return false;
	}

	intercept_builders(q);
	join_domain(q);
	return true;
}

struct ibv_qp *follow(struct ibv_qp *qp, const struct ibv_qp_init_attr_ex *attr, bool unseen)
{
	if (!qp)
		return NULL;
	struct device *device = device_of(qp->context);
	// A provider may make the QP with another of the calls that we stand in for.
	bool is_followed = qp_of(qp);
	bool never_sends = qp->qp_type == IBV_QPT_XRC_RECV;
	if (!device || is_followed || never_sends)
		return qp;
	intercept_context(device);

	bool builds = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	bool has_unknown_builders = builds && !knows_builders(attr->send_ops_flags);
	if (device->unlocked || has_unknown_builders)
		unseen = true;

	bool added = add_qp(device, qp, attr, unseen);
	// Posts to such a QP take no latch, so our thread must keep off the other QPs of its thread domain.
	if (!added || unseen)
		stop_pacing_domain(device, qp->pd);
	return qp;
}

struct ibv_qp *follow_plain(struct ibv_qp *qp, const struct ibv_qp_init_attr *attr)
{
	if (!qp)
		return NULL;
	struct ibv_qp_init_attr_ex extended = {.cap = attr->cap, .sq_sig_all = attr->sq_sig_all};
	return follow(qp, &extended, false);
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp *qp = REAL(pd->context, ibv_create_qp)(pd, attr);
	return follow_plain(qp, attr);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp *qp = device_of(context)->provider.create_qp_ex(context, attr);
	return follow(qp, attr, false);
}

EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
	__typeof__(ibv_destroy_qp) *destroy = REAL(qp->context, ibv_destroy_qp);
	struct qp *q = qp_of(qp);
	if (!q)
		return destroy(qp);

	thread_unlist(q);
	index_hide(q->entry);
	int error = destroy(qp);
	if (!error) {
		agent_remove(q);
		free_qp(q);
		return 0;
	}

	// The QP lives on, and so does its held work.
	index_unhide(q->entry, qp);
	lock(q->latch);
	if (q->held)
		list_with_thread(q, 0);
	unlock(q->latch);
	return error;
}

void replace_create_qp(struct ibv_context *context, struct device *device)
{
	REPLACE_EXTENDED(context, device, create_qp_ex, create_qp_ex);
}
