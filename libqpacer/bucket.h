// A token bucket, in bytes and nanoseconds. It reads no clock and takes no lock.
//
// A message may go whenever the bucket is not in debt, and is then paid for in full. So a message of any size gets
// through, and the next one waits for as long as it took at the limit.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "clock.h"

// Unless the limit names a burst, an idle QP saves up this much time at its rate.
#define IDLE_BURST MILLISECOND
// A QP whose work has been waiting saves up more, so that it loses nothing when a thread is woken late.
#define CATCH_UP (15 * MILLISECOND)
// The part of a burst that may be spent without a look at the clock, which costs more than the rest of a post.
#define UNTIMED_PART 0.2

// A limit, and what has been saved up under it.
struct bucket {
	double tokens; // bytes that may be sent. Below 0 is a debt
	// While tokens >= floor, work may go without a refill. 0 <= floor under a limit.
	double floor;
	double rate;     // bytes a nanosecond, or 0 for no limit
	double burst;    // 0 for the default
	double depth;    // the least that the default saves up
	uint64_t expiry; // when the limit ends, or 0 for never
	uint64_t filled_at;
	uint64_t waited_at; // the last fill at which work was waiting, or 0
};

#define UNLIMITED ((struct bucket){.floor = -INFINITY})

// Adds the tokens that were earned since the last fill.
static inline void bucket_fill(struct bucket *b, uint64_t now, bool work_waits)
{
	bool expired = b->expiry && now >= b->expiry;
	if (b->rate == 0 || expired) {
		*b = UNLIMITED;
		return;
	}

	if (work_waits)
		b->waited_at = now;
	bool waited_lately = b->waited_at && now - b->waited_at < CATCH_UP;
	double usual = b->rate * (double)(waited_lately ? CATCH_UP : IDLE_BURST);
	if (usual < b->depth)
		usual = b->depth;
	double burst = b->burst > 0 ? b->burst : usual;

	// Tokens that are spent untimed may be old ones, and are then earned again. The bucket is shallower by that much.
	double untimed = burst * UNTIMED_PART;
	double tokens = b->tokens + b->rate * (double)(now - b->filled_at);
	b->tokens = tokens < burst - untimed ? tokens : burst - untimed;
	b->floor = b->tokens > untimed ? b->tokens - untimed : 0;
	b->filled_at = now;
}

// Changes the limit, and keeps any debt. The caller fills the bucket before, to earn at the old rate until now, and
// again after, to fit the tokens to the new burst.
static inline void bucket_set(struct bucket *b, uint64_t now, uint32_t kbps, uint32_t burst, uint64_t expiry)
{
	if (b->rate == 0)
		b->tokens = 0;
	b->rate = kbps / 8e6;
	b->burst = burst;
	b->expiry = expiry;
	b->filled_at = now;
}

static inline bool bucket_covers(const struct bucket *b, uint64_t bytes)
{
	return b->rate == 0 || b->tokens >= (double)bytes;
}

// How long after its last fill the bucket takes to cover so many bytes.
static inline uint64_t bucket_wait(const struct bucket *b, uint64_t bytes)
{
	double wait = bucket_covers(b, bytes) ? 0 : ((double)bytes - b->tokens) / b->rate + 1;
	return wait < 1e18 ? (uint64_t)wait : (uint64_t)1e18;
}
