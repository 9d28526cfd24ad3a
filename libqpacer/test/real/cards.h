// QPs on the real providers, over the stand-in kernel.
#pragma once

#include "../common.h"
#include "../kernel/card.h"

enum { MAX_SGE = 2, MAX_INLINE = 32 };

// The name is mlx5, efa or bnxt_re.
struct ibv_context *open_card(const char *name);
// These return NULL if the provider has no thread domains.
struct ibv_td *new_td(struct ibv_context *context);
struct ibv_pd *new_parent_domain(struct ibv_pd *pd, struct ibv_td *td);

// What libfabric asks of an SRD QP, and rdma-core 44 lacks.
enum { WITH_HINTS = 1, WITH_INLINE_WRITES = 2 };
// Marks the request that is being built as one of a burst. The QP must be WITH_HINTS.
void give_hint(struct ibv_qp_ex *qp);

// Makes a QP in RESET, with a CQ of its own, or returns NULL if the provider refuses. It fills in pd, the CQs and
// comp_mask. IBV_QPT_DRIVER is EFA's SRD.
struct ibv_qp *try_qp(struct ibv_pd *pd, struct ibv_qp_init_attr_ex *attr, unsigned srd_extras);
// Makes an RC QP in RESET, which can WRITE by either API.
struct ibv_qp *rc_qp(struct ibv_pd *pd, uint32_t depth);
