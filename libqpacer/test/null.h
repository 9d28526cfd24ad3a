// A libibverbs and a provider in one, with no device behind them. It takes no lock, like a provider under a thread
// domain, so the thread sanitizer sees any two posts that the library fails to keep apart.
#pragma once

#include "../qp.h"
#include "../vendors.h"

enum { NULL_MAX_SGE = 4, NULL_MAX_INLINE = 64 };

// A work request as the device would get it.
struct null_work {
	struct ibv_send_wr wr;
	struct ibv_sge sge[NULL_MAX_SGE];
	char bytes[NULL_MAX_INLINE]; // inline data, a TSO header or an atomic write's value
	uint32_t length;
	struct ibv_ah *ah;
	uint32_t remote_qpn;
	bool built, flushed;
};

struct null_qp {
	// As rdma-core 45 and later lay it out, whatever the headers here know of.
	union {
		struct ibv_qp_ex ex;
		struct {
			char before[offsetof(struct ibv_qp_ex, wr_abort) + sizeof(void *)];
			struct later_builders later;
		};
	};
	struct ibv_qp_cap cap;
	struct null_work *batch;
	uint32_t batch_size;
	uint64_t posted;

	// For tests to set and read.
	void (*observe)(struct null_qp *qp, const struct null_work *work);
	void *observer;
	void (*modified)(struct ibv_qp *qp);
	_Atomic enum ibv_qp_state device_state;
	atomic_bool stalled; // work stays in the send queue
	uint32_t outstanding;
	uint64_t refused_id;  // a WRITE with this wr_id, if not 0, gets EINVAL
	bool refuses_in_err;  // as EFA does
	int busy_for;         // so many tries to destroy it
	bool paces;           // it takes a rate
	uint32_t device_kbps; // the rate that it took
};

struct null_pd {
	struct ibv_pd pd;
	struct ibv_td *td;
};

struct ibv_context *null_open(void);
// Writes the provider's own functions over whatever is in the QP and its context.
void null_put_functions_back(struct ibv_qp *qp);
