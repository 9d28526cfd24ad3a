// libqpacer.so holds a process's QPs to the rates that the agent gives it. docs/reference/pacer.md is the manual.
//
//   symbols.c   answers dlsym and dlvsym, and finds the functions that we stand in for
//   context.c   follows contexts from their making to their end
//   verbs.c     does the same for QPs
//   vendors.c   the vendors' own ways to make a QP, to build its requests, and to reach its send queue
//   devx.c      QPs that are made with mlx5's DEVX, which we only tell the agent of
//   steer.c     has UCX and libfabric post in ways that we can pace
//   domain.c    thread domains
//   provider.c  how providers differ, and how our functions get in front of theirs
//   index.c     finds our record of a context or a QP
//   pool.c      the records' memory
//   post.c      ibv_post_send, and the queue of work that must wait
//   shaper.c    buckets that QPs share
//   builder.c   ibv_wr_*
//   thread.c    the one thread, which posts that work when it is due
//   agent.c     the socket and the shared memory
//
// A post takes only its own QP's latches: building, if it is a batch, and then latch, which the QPs of a thread domain
// share. The thread's mutex or domain.c's comes before those. A shaper's latch and the mutexes of agent.c and pool.c
// come last.
#pragma once

#include <pthread.h>
#include <stddef.h>
#include <sys/queue.h>
#include <time.h>

#include "bucket.h"
#include "cost.h"
#include "latch.h"
#include "protocol.h"
#include "shaper.h"

#define EXPORT __attribute__((visibility("default")))
#define RARE __attribute__((cold, noinline)) static

// The exported functions that we stand in for.
#define HOOKS(X)               \
	X(ibv_alloc_pd)            \
	X(ibv_import_pd)           \
	X(ibv_dealloc_pd)          \
	X(ibv_close_device)        \
	X(ibv_create_qp)           \
	X(ibv_modify_qp)           \
	X(ibv_destroy_qp)          \
	X(ibv_destroy_ah)          \
	X(efadv_create_driver_qp)  \
	X(efadv_create_qp_ex)      \
	X(efadv_qp_from_ibv_qp_ex) \
	X(efadv_query_qp_wqs)      \
	X(hnsdv_create_qp)         \
	X(manadv_init_obj)         \
	X(mlx4dv_create_qp)        \
	X(mlx4dv_init_obj)         \
	X(mlx5dv_create_qp)        \
	X(mlx5dv_devx_obj_create)  \
	X(mlx5dv_devx_obj_destroy) \
	X(mlx5dv_init_obj)

#define HOOK_NUMBER(name) HOOK_##name,
enum hook { HOOKS(HOOK_NUMBER) HOOK_COUNT };

// What to do with a thread domain, under which a provider takes no locks.
enum domain_rule {
	// It is passed on, and the context's later QPs are left alone.
	DOMAINS_ARE_NOT_PACED,
	// It is passed on, since it owns a doorbell register. Its QPs share a latch, which keeps our thread off that
	// register while the application posts. Polling must be safe beside a post.
	DOMAINS_SHARE_A_LATCH,
	// It owns nothing, and polling would not be safe beside our thread's posts. So the provider is not told of it.
	DOMAINS_KEEP_LOCKS,
};

// What we know of a provider.
struct traits {
	const char *name; // a part of its file's name
	enum domain_rule domains;
	int too_large_error;      // its answer to a batch with more scatter entries or inline bytes than the QP has
	bool flushes_late_work;   // work that is posted to a failed QP is flushed, not refused
	bool takes_only_signaled; // and no other flag but IBV_SEND_INLINE
	bool lacks_local_invalidate;
};

// A range of machine code.
struct code {
	uintptr_t start;
	size_t size;
};

// Our record of an ibv_context.
struct device {
	void *real[HOOK_COUNT];
	struct verbs_context provider; // those of its functions that ours have replaced
	const struct traits *traits;
	struct code code;       // the provider's
	atomic_bool unlocked;   // the provider takes no locks, so our thread must not post
	struct parent *parents; // domain.c's
	struct entry *entry;
};

// A copy of one work request. It holds no pointer into itself, so it can be moved.
struct work {
	struct ibv_send_wr wr;
	struct cost cost;
	enum { NO_DATA, GATHERED, INLINE } data; // INLINE data is sge[0].length bytes, at bytes_of()
	bool needs_builder;                      // ibv_post_send cannot express it
	uint8_t flush_type, flush_level;
	uint32_t hints; // EFA's
	// An SRD WRITE has both a destination and a remote address, which share their place in wr.
	struct ibv_ah *ah;
	uint32_t remote_qpn, remote_qkey;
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
	struct entry *entry;
	uint32_t birth;
	struct ibv_qp_cap cap;
	uint32_t max_tso_header;
	bool signals_all;
	bool devx; // its record is devx.c's
	uint64_t send_ops_flags;
	size_t bytes_offset, work_size;

	// The latch guards these, and every call that posts to the provider or modifies the QP.
	struct latch own_latch;
	struct slot *slot; // in the shared memory, or else &private_slot
	uint64_t edition;  // of the limit in the bucket
	struct bucket bucket;
	struct spender spender;
	struct cost sent;
	uint64_t sent_before_reset; // sent.bytes at the last RESET or ERR
	unsigned mtu_shift;
	bool failed; // in ERR, where work is flushed and costs nothing
	char *ring;  // of cap.max_send_wr works
	uint32_t head;
	_Atomic uint32_t held; // works in the ring. held > 0 implies listed
	uint64_t held_bytes;
	uint64_t blocked_at;       // when an open batch first kept the head of the ring from going, or 0
	bool owns_builders;        // the latch's holder has building too, or has waited for it
	bool listed;               // with the thread
	struct ibv_qp_ex provider; // its builders
	struct later_builders later;

	// Whoever holds building owns these, from ibv_wr_start to ibv_wr_complete or ibv_wr_abort.
	struct latch building;
	int batch_error;
	char *batch;                                     // of cap.max_send_wr works
	char *batch_end;                                 // where the next work goes
	char *overflow;                                  // a work after those, which takes all that do not fit
	struct work *last;                               // the one that the setters fill in
	_Atomic(const void *) builder;                   // marks the thread whose batch is open, or is NULL
	int (*installed_complete)(struct ibv_qp_ex *qp); // the QP's wr_complete when we last looked

	// While the QP is listed, the thread's mutex guards these.
	struct qp *next;
	uint64_t due;
	uint64_t check_at; // when to ask the device whether the QP has failed

	LIST_ENTRY(qp) in_domain; // domain.c's mutex guards it

	// These are for SRD, and never change.
	bool inlines_writes;
	struct efa_builders *providers_efa; // NULL unless the application has asked for them
	struct efa_builders our_efa;        // which it gets instead

	// agent.c's mutex guards these.
	struct report report;
	uint32_t answer_kbps;

	struct slot private_slot; // no agent writes here, so it holds no limit
};

static inline uint64_t clock_now(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static inline struct timespec timespec_of(uint64_t time)
{
	return (struct timespec){.tv_sec = (time_t)(time / SECOND), .tv_nsec = (long)(time % SECOND)};
}

static inline char *bytes_of(const struct qp *q, struct work *work)
{
	return (char *)work + q->bytes_offset;
}

static inline char *tso_header_of(const struct qp *q, struct work *work)
{
	return (char *)work + q->work_size - q->max_tso_header;
}

// symbols.c

// Fills in the functions that the context's own libraries have, and returns its provider's file name.
const char *find_real(struct ibv_context *context, void *real[HOOK_COUNT]);

// context.c

// Returns the function that ours stands in for, or NULL if the context's libraries lack it.
void *real_function(struct ibv_context *context, enum hook hook);
#define REAL(context, name) ((__typeof__(name) *)real_function(context, HOOK_##name))
// Starts to follow a context, unless it is followed already.
void follow_context(struct ibv_context *context);
// Puts our functions into the context, or back into it.
void intercept_context(struct ibv_context *context, struct device *device);

// verbs.c

void intercept_qps(struct ibv_context *context, struct device *device);
// Starts to follow a QP that was just made, or may be NULL, and returns it. unseen says that the application can post
// to it without us. One that we cannot follow runs as it would without us, and the agent is not told of it.
struct ibv_qp *follow(struct ibv_qp *qp, const struct ibv_qp_init_attr_ex *attr, bool unseen);
struct ibv_qp *follow_plain(struct ibv_qp *qp, const struct ibv_qp_init_attr *attr);
void forget_qp(struct qp *q);
// The application is about to get the address of the QP's send queue.
void lose_sight(struct ibv_qp *qp);
// Posts the QP's held work, holds none again, and tells the agent so.
void stop_pacing(struct qp *q);
// The provider's ibv_modify_qp. Called with the QP's latch.
int modify_latched(struct qp *q, struct ibv_qp_attr *attr, int mask);

// devx.c

void forget_devx_qp(struct qp *q);

// domain.c

void intercept_domains(struct ibv_context *context, struct device *device);
// Gives a new QP the latch of its thread domain, if it has one.
void join_domain(struct qp *q);
void leave_domain(struct qp *q);
// Stops pacing the present and future QPs of pd's thread domain, if it has one.
void lose_domain(const struct device *device, const struct ibv_pd *pd);
void forget_domains(struct device *device);
void domain_after_fork(void);

// provider.c

const struct traits *traits_of(const char *path);
// Says false of a request that this provider is known to refuse, though others take it.
bool provider_takes(const struct qp *q, const struct ibv_send_wr *wr, bool is_inline);
struct code code_around(const void *function);

// Puts our function in the place of the provider's, and saves that one. A provider may replace its functions at any
// time, as mlx5 does when a QP changes state, so this is done again after each call in which it might have.
typedef void (*any_function)(void) __attribute__((may_alias));
void intercept(const struct device *device, any_function *place, any_function *saved, any_function ours);
#define INTERCEPT(device, place, saved, ours) \
	intercept(device, (any_function *)&(place), (any_function *)&(saved), (any_function)(__typeof__(place)){ours})
// For a function that an older context may have no place for.
#define INTERCEPT_EXTENDED(context, device, name, ours) \
	if (verbs_get_ctx_op(context, name))                \
	INTERCEPT(device, verbs_get_ctx(context)->name, (device)->provider.name, ours)

// pool.c

// Records of one size.
struct pool {
	size_t size;
	struct spare *spares;
	char *chunk;
	size_t carved; // bytes of the chunk
};

// Returns a zeroed record, or NULL.
void *pool_take(struct pool *pool);
void pool_return(struct pool *pool, void *record);
void pool_after_fork(void);

// index.c

struct entry {
	_Alignas(32) _Atomic(const void *) key;
	void *record;
	_Atomic(struct entry *) next;
};

enum { INDEX_BITS = 14 };
// The first entry of each chain.
extern __attribute__((visibility("hidden"))) struct entry index_chains[1 << INDEX_BITS];

ALWAYS_INLINE struct entry *index_chain(const void *key)
{
	return &index_chains[(uint32_t)(uintptr_t)key * UINT32_C(0x9e3779b1) >> (32 - INDEX_BITS)];
}

ALWAYS_INLINE void *index_find(const void *key)
{
	struct entry *e = index_chain(key);
	while (UNLIKELY(atomic_load_explicit(&e->key, memory_order_acquire) != key)) {
		e = atomic_load_explicit(&e->next, memory_order_acquire);
		if (!e)
			return NULL;
	}
	return e->record;
}

struct entry *index_add(const void *key, void *record);
// Gives the entry another key. Its own address hides it, and NULL gives it up.
void index_rekey(struct entry *entry, const void *key);
void index_after_fork(void);

// post.c. All but the first are called with the QP's latch.

int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
// Posts the held work that is due, and says whether new work may follow it at once. before_last is as in struct total.
bool admit_slowly(struct qp *q, uint64_t before_last);
// Posts the held work that is due, and returns when to call again.
uint64_t release_due(struct qp *q, uint64_t now);
// How long the QP's limits take to let all its held work go, were it alone.
uint64_t backlog_of(struct qp *q);
// Posts the first works whether due or not. It fails with ENOMEM if the provider has no room for them.
int release_early(struct qp *q, uint32_t count);
// Gives the provider the held work of a QP that has failed, so that it is flushed.
void flush_held(struct qp *q);
void discard_held(struct qp *q);
// Counts the works up to the last that is addressed to ah.
uint32_t held_through(struct qp *q, const struct ibv_ah *ah);
bool can_hold(const struct qp *q, enum ibv_wr_opcode opcode, const struct ibv_ah *ah);
// The place for the next work to hold. There must be room.
struct work *ring_tail(struct qp *q);
void hold_tail(struct qp *q);

// Says whether work may go at once, without so much as a look at the clock.
ALWAYS_INLINE bool admit_untimed(const struct qp *q, uint64_t before_last)
{
	return LIKELY(!atomic_load_explicit(&q->held, memory_order_relaxed)) &&
	       LIKELY(atomic_load_explicit(&q->slot->edition, memory_order_relaxed) == q->edition) &&
	       LIKELY(q->bucket.tokens - (double)(int64_t)before_last >= q->bucket.floor) &&
	       (!q->spender.shaper || LIKELY(shaper_has_room(q->spender.shaper, before_last)));
}

ALWAYS_INLINE bool admit(struct qp *q, uint64_t before_last)
{
	return admit_untimed(q, before_last) || admit_slowly(q, before_last);
}

// Every post to the provider stands between charge and show_sent, with a refund before that for what was refused.
ALWAYS_INLINE void charge(struct qp *q, struct cost cost)
{
	if (UNLIKELY(q->failed))
		return;
	q->bucket.tokens -= (double)(int64_t)cost.bytes;
	if (q->spender.shaper)
		shaper_spend(q->spender.shaper, cost.bytes);
	q->sent.bytes += cost.bytes;
	q->sent.packets += cost.packets;
	if (UNLIKELY(cost.fetched))
		q->sent.fetched += cost.fetched;
	atomic_store_explicit(&q->slot->packets, q->sent.packets, memory_order_relaxed);
}

void refund(struct qp *q, struct cost cost);

ALWAYS_INLINE void show_sent(struct qp *q)
{
	struct slot *slot = q->slot;
	atomic_store_explicit(&slot->bytes, q->sent.bytes, memory_order_relaxed);
	atomic_store_explicit(&slot->fetched, q->sent.fetched, memory_order_relaxed);
}

// builder.c

bool knows_builders(uint64_t send_ops_flags);
// Puts our builders into the QP, or back into it. Called with the QP's latch, unless the QP is new.
void intercept_builders(struct qp *q);
// Has hints that are given to q->our_efa written down, and played to the provider's.
void intercept_hints(struct qp *q, struct efa_builders *providers);
// Takes building, so that no batch is open, and says whether it did. It does not wait for the caller's own batch.
bool pause_batches(struct qp *q);
// Posts one held work through the provider's builders. Called with the QP's latch.
int post_built(struct qp *q, struct work *work);

// thread.c

bool thread_start(void);
void thread_wake(void);
// Has the thread release the QP's work from that time on. Called with the QP's latch, and never waits.
void thread_list(struct qp *q, uint64_t due);
// Once this returns, the thread does not touch the QP.
void thread_unlist(struct qp *q);
// Posts all held work that needs the address handle.
int thread_release_ah(const struct ibv_ah *ah);
void thread_after_fork(void);

// agent.c

// The memory that is shared with the agent. It is there once a QP has been added.
struct memory *agent_memory(void);
// Gives the QP a birth and a slot, and tells the agent.
bool agent_add(struct qp *q, bool unseen);
void agent_remove(struct qp *q);
struct qp *agent_any_qp(const struct device *device);
// Waits a bounded time for the agent's leave to make a verb. Returns a rate to add to it, or 0.
uint32_t agent_ask(struct qp *q, struct verb verb);
// Tells what came of a verb. own is the application's rate if the device took one, and otherwise NULL.
void agent_tell(struct qp *q, uint32_t born_kbps, const struct own_limit *own);
void agent_tell_unseen(struct qp *q);
// Does the socket's work without waiting. Says what to wait for next, and returns when to call again regardless.
struct pollfd;
uint64_t agent_serve(struct pollfd *socket, uint64_t now);
void agent_after_fork(void);
