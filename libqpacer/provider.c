// The facts here are from rdma-core's source, and test/real checks those of mlx5, efa and bnxt_re.
#include "provider.h"

#include <errno.h>
#include <string.h>

static const struct traits known[] = {
    {.name = "mlx5", .domains = DOMAINS_SHARE_A_LATCH, .flushes_late_work = true, .too_large_error = ENOMEM},
    {.name = "efa", .domains = DOMAINS_KEEP_LOCKS, .takes_only_signaled = true, .too_large_error = EINVAL},
    {.name = "bnxt_re", .lacks_local_invalidate = true, .too_large_error = ENOMEM},
    {.name = "hns", .domains = DOMAINS_KEEP_LOCKS, .too_large_error = EINVAL},
    {.name = "rxe", .flushes_late_work = true, .too_large_error = ENOSPC},
};

static const struct traits unknown = {.too_large_error = EINVAL};

const struct traits *traits_of(const char *path)
{
	for (size_t i = 0; i < sizeof(known) / sizeof(*known); i++)
		if (strstr(basename(path), known[i].name))
			return &known[i];
	return &unknown;
}

// SRD is EFA's transport. Its READs and WRITEs take one scatter entry, and a WRITE is inline only if the QP allows it.
static bool srd_takes(const struct qp *q, const struct ibv_send_wr *wr, bool is_inline)
{
	if (wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_SEND_WITH_IMM)
		return true;
	if (is_inline)
		return q->inlines_writes && wr->opcode != IBV_WR_RDMA_READ;
	return wr->num_sge <= 1;
}

bool provider_takes(const struct qp *q, const struct ibv_send_wr *wr, bool is_inline)
{
	const struct traits *traits = q->device->traits;
	if (traits->lacks_local_invalidate && wr->opcode == IBV_WR_LOCAL_INV)
		return false;
	if (q->verbs->qp_type == IBV_QPT_DRIVER && !srd_takes(q, wr, is_inline))
		return false;
	if (!traits->takes_only_signaled)
		return true;
	unsigned flags = wr->send_flags | (q->signals_all ? IBV_SEND_SIGNALED : 0);
	return (flags & ~(unsigned)IBV_SEND_INLINE) == IBV_SEND_SIGNALED;
}
