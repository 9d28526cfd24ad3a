// A bucket that several of a process's QPs spend from, and the line in which they wait for it.
//
// The line is fair by bytes. A waiting QP has a ticket: the count of bytes that it will have been served once its next
// message has gone. The lowest ticket goes first, so a small message passes other QPs' backlogs. A QP that has been
// idle counts from where the last message that was served started, so idleness earns it no credit.
#pragma once

#include <sys/queue.h>

#include "bucket.h"
#include "latch.h"
#include "protocol.h"

// One QP's part in a shaper. The QP's latch guards it. While it is in the line, changing it takes the shaper's too.
struct spender {
	struct shaper *shaper; // NULL for none
	bool in_line;
	uint64_t start;  // the count of bytes at which its waiting message starts
	uint64_t ticket; // and at which it ends
	uint64_t served; // the ticket of its last message that waited
	TAILQ_ENTRY(spender) link;
};

// The process's state for one struct share of the shared memory.
struct shaper {
	// A post that need not wait touches only these, and takes no latch. It may go while spent <= allowance.
	_Alignas(64) _Atomic uint64_t spent;
	_Atomic uint64_t allowance;
	_Atomic uint64_t edition; // of the limit in the bucket
	struct share *share;

	// The latch guards the rest. It comes after a QP's.
	struct latch latch;
	struct bucket bucket;
	uint64_t paid; // how much of spent the bucket has paid for
	TAILQ_HEAD(line, spender) line;
	uint64_t last_start;    // the start of the last message that was served from the line
	uint64_t waited;        // in all the waits that have ended
	uint64_t waiting_since; // 0 unless some work is waiting now
};

// Says, without a look at the clock, that so many bytes and one more message may go. After false, ask shaper_admits.
static inline bool shaper_has_room(const struct shaper *s, uint64_t bytes)
{
	uint64_t allowance = atomic_load_explicit(&s->allowance, memory_order_relaxed);
	uint64_t spent = atomic_load_explicit(&s->spent, memory_order_relaxed);
	uint64_t edition = atomic_load_explicit(&s->edition, memory_order_relaxed);
	return (int64_t)(allowance - spent - bytes) >= 0 &&
	       atomic_load_explicit(&s->share->edition, memory_order_relaxed) == edition;
}

static inline void shaper_spend(struct shaper *s, uint64_t bytes)
{
	atomic_fetch_add_explicit(&s->spent, bytes, memory_order_relaxed);
}

// Moves a spender to the shaper with that place in the shared memory, counted from 1, or with 0 to none.
void shaper_join(struct spender *spender, struct memory *memory, uint32_t place);
// Says whether nobody is waiting, and so many bytes and one more message may go.
bool shaper_admits(struct shaper *s, uint64_t bytes, uint64_t now);
// Puts a spender in the line for a message, unless it is there. Returns 0 if that may go now, or else when to ask
// again.
uint64_t shaper_queue(struct spender *spender, uint64_t bytes, uint64_t now);
// Takes a spender out of the line, if it is there. served says that its message has gone.
void shaper_leave_line(struct spender *spender, bool served);
// Returns the spender whose message may go now, or NULL.
struct spender *shaper_next(struct shaper *s, uint64_t now);
// How long the shaper takes to earn so many bytes.
uint64_t shaper_wait(struct shaper *s, uint64_t bytes);
void shaper_after_fork(void);
