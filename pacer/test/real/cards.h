// QPs on the real providers, over the stand-in kernel.
#pragma once

#include "../common.h"
#include "../kernel/card.h"

enum { MAX_SGE = 2, MAX_INLINE = 32 };

// The name is mlx5, efa or bnxt_re.
struct ibv_context *open_card(const char *name);
// Gives a parent domain with a thread domain of its own, or NULL if the provider has none.
struct ibv_pd *new_thread_domain(struct ibv_pd *pd);
// Makes a QP in RESET, with a CQ of its own. It has builders for the operations, unless they are 0.
// IBV_QPT_DRIVER is EFA's SRD. Returns NULL if the provider refuses.
struct ibv_qp *try_qp(struct ibv_pd *pd, enum ibv_qp_type type, uint64_t operations, struct ibv_qp_cap *cap);
// Makes an RC QP in RESET, which can WRITE by either API.
struct ibv_qp *rc_qp(struct ibv_pd *pd, uint32_t depth);
