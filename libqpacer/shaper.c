#include "shaper.h"

#include <string.h>

// How stale a shaper's rate may get while work waits. Nothing wakes us when the agent raises it.
#define SHARE_REREAD (10 * MILLISECOND)
// The allowance of a shaper whose limit has expired.
#define BOUNDLESS 0x1p60

static struct shaper shapers[SHARES];
// The first so many shapers are ready for use. The latch guards the count, and the making ready.
static uint32_t used;
static struct latch preparing;

void shaper_join(struct spender *spender, struct memory *memory, uint32_t place)
{
	struct shaper *s = place >= 1 && place <= SHARES ? &shapers[place - 1] : NULL;
	if (s == spender->shaper)
		return;
	shaper_leave_line(spender, false);
	*spender = (struct spender){.shaper = s};

	lock(&preparing);
	for (; s && used < place; used++) {
		shapers[used].share = &memory->shares[used];
		shapers[used].bucket = UNLIMITED;
		TAILQ_INIT(&shapers[used].line);
	}
	unlock(&preparing);
}

// The old rate earns until the moment of the change, however much later we hear of it.
static void take_new_limit(struct shaper *s, uint64_t edition, uint64_t now)
{
	struct bucket *bucket = &s->bucket;
	bool is_first = bucket->rate == 0;
	uint64_t changed_at = greatest(s->share->changed_at, bucket->filled_at);
	changed_at = least(changed_at, now);
	bucket_fill(bucket, changed_at, s->waiting_since);

	uint64_t limit = s->share->limit;
	bucket_set(bucket, changed_at, (uint32_t)limit, 0, s->share->expiry);
	bucket->depth = (double)(limit >> 32);
	if (is_first)
		bucket->tokens = bucket->depth;
	s->edition = edition;
}

// Takes from the bucket what posts have spent without the latch, and adds what it has earned.
static void refill(struct shaper *s, uint64_t now)
{
	uint64_t spent = s->spent;
	s->bucket.tokens -= (double)(int64_t)(spent - s->paid); // a refund makes it negative
	s->paid = spent;

	now = greatest(now, s->bucket.filled_at); // the caller read the clock before it had the latch
	uint64_t edition = s->share->edition;
	if (edition != s->edition)
		take_new_limit(s, edition, now);
	bucket_fill(&s->bucket, now, s->waiting_since);
}

// Says how much may be spent before the next look at the clock, which is nothing while a QP waits, and opens the latch.
static void allow_and_unlock(struct shaper *s)
{
	double room = s->bucket.tokens - s->bucket.floor;
	if (room < 0 || !TAILQ_EMPTY(&s->line))
		room = -1;
	if (room > BOUNDLESS)
		room = BOUNDLESS;
	s->allowance = s->paid + (uint64_t)(int64_t)room;
	unlock(&s->latch);
}

bool shaper_admits(struct shaper *s, uint64_t bytes, uint64_t now)
{
	lock(&s->latch);
	refill(s, now);
	bool admits = TAILQ_EMPTY(&s->line) && bucket_covers(&s->bucket, bytes);
	allow_and_unlock(s);
	return admits;
}

// Tickets are mostly the highest yet, so the search begins at the back.
static void enter_line(struct shaper *s, struct spender *spender, uint64_t bytes)
{
	spender->start = greatest(spender->served, s->last_start);
	spender->ticket = spender->start + bytes;
	spender->in_line = true;

	struct spender *ahead = TAILQ_LAST(&s->line, line);
	while (ahead && ahead->ticket > spender->ticket)
		ahead = TAILQ_PREV(ahead, line, link);
	if (ahead)
		TAILQ_INSERT_AFTER(&s->line, ahead, spender, link);
	else
		TAILQ_INSERT_HEAD(&s->line, spender, link);
}

// These two tell the agent how long work has waited: see waited in struct share.

static void begin_wait(struct shaper *s, uint64_t now)
{
	s->waiting_since = now;
	s->share->waited = (now - s->waited) << 1 | 1;
}

static void end_wait(struct shaper *s)
{
	if (s->bucket.filled_at > s->waiting_since)
		s->waited += s->bucket.filled_at - s->waiting_since;
	s->waiting_since = 0;
	s->share->waited = s->waited << 1;
}

uint64_t shaper_queue(struct spender *spender, uint64_t bytes, uint64_t now)
{
	struct shaper *s = spender->shaper;
	lock(&s->latch);
	refill(s, now);
	if (!spender->in_line)
		enter_line(s, spender, bytes);

	uint64_t wait = bucket_wait(&s->bucket, 0);
	if (wait && !s->waiting_since)
		begin_wait(s, s->bucket.filled_at);
	bool may_go = !wait && TAILQ_FIRST(&s->line) == spender;
	allow_and_unlock(s);

	if (may_go)
		return 0;
	return now + least(wait, SHARE_REREAD);
}

void shaper_leave_line(struct spender *spender, bool served)
{
	if (!spender->in_line)
		return;
	struct shaper *s = spender->shaper;
	lock(&s->latch);
	TAILQ_REMOVE(&s->line, spender, link);
	spender->in_line = false;
	if (served) {
		spender->served = spender->ticket;
		s->last_start = greatest(s->last_start, spender->start);
	}
	if (TAILQ_EMPTY(&s->line) && s->waiting_since)
		end_wait(s);
	allow_and_unlock(s);
}

struct spender *shaper_next(struct shaper *s, uint64_t now)
{
	lock(&s->latch);
	refill(s, now);
	struct spender *next = bucket_covers(&s->bucket, 0) ? TAILQ_FIRST(&s->line) : NULL;
	allow_and_unlock(s);
	return next;
}

uint64_t shaper_wait(struct shaper *s, uint64_t bytes)
{
	lock(&s->latch);
	uint64_t wait = bucket_wait(&s->bucket, bytes);
	unlock(&s->latch);
	return wait;
}

void shaper_after_fork(void)
{
	memset(shapers, 0, used * sizeof(*shapers));
	used = 0;
	unlock(&preparing);
}
