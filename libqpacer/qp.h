// What we keep about a QP, and about the requests that are posted to it.
#pragma once

#include <sys/queue.h>

#include "cost.h"
#include "device.h"
#include "shaper.h"

// A work is our copy of one work request. It takes its QP's work_size bytes, and holds no pointer into itself, so it
// can be moved.
struct work {
	struct ibv_send_wr wr;
	struct cost cost;
	enum { NO_DATA, GATHERED, INLINE } data; // INLINE data is sge[0].length bytes, at bytes_of()
	bool needs_builder;                      // ibv_post_send cannot express it
	uint8_t flush_type;
	uint8_t flush_level;
	uint32_t hints; // EFA's
	// An SRD WRITE has both a destination and a remote address, which share their place in wr.
	struct ibv_ah *ah;
	uint32_t remote_qpn;
	uint32_t remote_qkey;
	struct ibv_sge sge[]; // followed by the inline data, and then by a TSO header
};

// Newer rdma-core has these after wr_abort in struct ibv_qp_ex.
struct later_builders {
	void (*atomic_write)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, const void *value);
	void (*flush)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, size_t length, uint8_t type, uint8_t level);
};

// EFA's own builders, which its header calls struct efadv_qp.
struct efa_builders {
	uint64_t comp_mask;
	void (*set_hints)(struct efa_builders *builders, uint32_t hints);
};

// Our record of an ibv_qp.
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the fields are grouped by what guards them
struct qp {
	// These never change. The alignment keeps two QPs' locks off one cache line.
	_Alignas(64) struct ibv_qp *verbs;
	struct device *device;
	struct domain *domain; // NULL unless it shares a latch
	struct latch *latch;   // the domain's, or else &own_latch
	struct entry *entry;   // in the index
	uint32_t birth;        // tells it from the earlier QPs that had its slot
	struct ibv_qp_cap cap;
	uint32_t max_tso_header;
	bool signals_all;
	bool devx;               // it was made with DEVX, so the record is a part of a struct devx_qp
	uint64_t send_ops_flags; // the builders that the application asked for
	size_t bytes_offset;     // where a work's inline data starts
	size_t work_size;

	// The latch guards these, and every call that posts to the provider or modifies the QP.
	struct latch own_latch;
	struct slot *slot; // in the shared memory, or else &private_slot
	uint64_t edition;  // of the limit in the bucket
	struct bucket bucket;
	struct spender spender;
	struct cost sent;           // all that the provider has been given
	uint64_t sent_before_reset; // sent.bytes at the last RESET or ERR
	unsigned mtu_shift;         // the path MTU is 1 << mtu_shift
	bool failed;                // in ERR, where work is flushed and costs nothing
	char *ring;                 // the held work, with room for cap.max_send_wr works
	uint32_t head;              // the place in the ring of the oldest
	_Atomic uint32_t held;      // works in the ring. held > 0 implies listed
	uint64_t held_bytes;
	uint64_t blocked_at;         // when an open batch first kept the head of the ring from going, or 0
	bool owns_builders;          // the latch's holder has building too, or has given up waiting for it
	bool listed;                 // the thread knows that it has held work
	struct ibv_qp_ex provider;   // the provider's builders
	struct later_builders later; // and its newer ones

	// Whoever holds building owns these, from ibv_wr_start to ibv_wr_complete or ibv_wr_abort.
	struct latch building;
	int batch_error;                   // what ibv_wr_complete is to return, if a builder has met an error
	char *batch;                       // room for cap.max_send_wr works, or NULL if we do not stand in for its builders
	char *batch_end;                   // where the next work goes
	char *overflow;                    // one more work after the batch, for the requests that do not fit
	struct work *last;                 // the one that the setters fill in
	_Atomic(const void *) batch_owner; // marks the thread whose batch is open, or is NULL
	int (*installed_complete)(struct ibv_qp_ex *qp); // the QP's wr_complete when we last looked

	// While the QP is listed, the thread's mutex guards these.
	struct qp *next;   // in the thread's list
	uint64_t due;      // when the thread is to look at it next
	uint64_t check_at; // when to ask the device whether the QP has failed

	LIST_ENTRY(qp) in_domain; // domain.c's mutex guards it

	// These are for SRD, and never change.
	bool inlines_writes;
	struct efa_builders *providers_efa; // NULL unless the application has asked for them
	struct efa_builders our_efa;        // which it gets instead

	// agent.c's mutex guards these.
	struct report report;
	uint32_t answer_kbps; // the rate in the agent's last answer

	struct slot private_slot; // no agent writes here, so it holds no limit

	struct replacements replacements; // of its builders
};

// Returns the record of an ibv_qp, an ibv_qp_ex or a DEVX object, or NULL if we do not follow it.
ALWAYS_INLINE struct qp *qp_of(const void *object)
{
	return index_find(object);
}

// Adds the builder of ours that has this name to the replacements in a QP.
#define REPLACE_BUILDER(q, name) \
	REPLACE(&(q)->replacements, ((struct ibv_qp_ex *)(q)->verbs)->name, (q)->provider.name, name)

// Puts our builders into the QP, or back into it. Called with the QP's latch, unless the QP is new.
static inline void intercept_builders(const struct qp *q)
{
	intercept(&q->replacements, q->device->code);
}

// Returns a work's inline data.
static inline char *bytes_of(const struct qp *q, struct work *work)
{
	return (char *)work + q->bytes_offset;
}

static inline char *tso_header_of(const struct qp *q, struct work *work)
{
	return (char *)work + q->work_size - q->max_tso_header;
}
