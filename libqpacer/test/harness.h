// QPs on the null provider.
#pragma once

#include "common.h"
#include "null.h"

struct ibv_pd *default_pd(void);
struct ibv_qp_init_attr_ex qp_attributes(enum ibv_qp_type type, uint32_t depth);
struct ibv_qp *new_qp(enum ibv_qp_type type, uint32_t depth); // in RESET, and good for both APIs

static inline struct null_qp *null_of(struct ibv_qp *qp)
{
	return (struct null_qp *)qp;
}

// What has reached the provider.
struct log {
	_Atomic uint32_t count;
	struct null_work works[512];
	uint64_t times[512];
};

struct log *watch(struct ibv_qp *qp);
