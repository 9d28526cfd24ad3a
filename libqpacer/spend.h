// Keeps a QP's accounts: its bucket, its shaper's, and the counts that the agent reads. They are in a header because
// every post keeps them. Each function is called with the QP's latch.
//
// A post calls spend, then the provider, then refund for what the provider refused, and last show_sent.
#pragma once

#include "qp.h"

// Says, without a look at the clock, that work may go at once: none is held, the agent has not changed the limit, and
// the bucket and the shaper have room. before_last is as in struct total. After false, ask admit_slowly.
ALWAYS_INLINE bool admit_untimed(const struct qp *q, uint64_t before_last)
{
	return LIKELY(!atomic_load_explicit(&q->held, memory_order_relaxed)) &&
	       LIKELY(atomic_load_explicit(&q->slot->edition, memory_order_relaxed) == q->edition) &&
	       LIKELY(q->bucket.tokens - (double)(int64_t)before_last >= q->bucket.floor) &&
	       (!q->spender.shaper || LIKELY(shaper_has_room(q->spender.shaper, before_last)));
}

// The agent sees the packets at once, before the device does: see struct slot.
ALWAYS_INLINE void spend(struct qp *q, struct cost cost)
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

__attribute__((noinline, unused)) static void refund(struct qp *q, struct cost cost)
{
	if (q->failed)
		return;

	q->bucket.tokens += (double)(int64_t)cost.bytes;
	if (q->spender.shaper)
		shaper_spend(q->spender.shaper, -cost.bytes);

	q->sent.bytes -= cost.bytes;
	q->sent.packets -= cost.packets;
	q->sent.fetched -= cost.fetched;
	atomic_store_explicit(&q->slot->packets, q->sent.packets, memory_order_relaxed);
}

// Shows the agent the bytes, now that the provider has taken them.
ALWAYS_INLINE void show_sent(struct qp *q)
{
	struct slot *slot = q->slot;
	atomic_store_explicit(&slot->bytes, q->sent.bytes, memory_order_relaxed);
	atomic_store_explicit(&slot->fetched, q->sent.fetched, memory_order_relaxed);
}
