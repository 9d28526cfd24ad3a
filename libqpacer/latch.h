// A latch is the lock that posts take. It costs one atomic operation where a mutex costs two, because nobody is ever
// woken: a waiter polls. Waiting is rare and short.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "compiler.h"

// How often a waiter polls before it starts to sleep between tries.
enum { LATCH_SPINS = 1000 };

// A zeroed latch is open. Any thread may open a latch that another has closed.
struct latch {
	atomic_bool closed;
};

// These exist in a job that has ThreadSanitizer. It sees what we copy but not our atomic operations, so it would report
// races, and fail the job, if it were not told of the latches.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the sanitizer's names
__attribute__((weak, cold)) void __tsan_acquire(void *address);
__attribute__((weak, cold)) void __tsan_release(void *address);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static inline bool try_lock(struct latch *latch)
{
	if (atomic_exchange_explicit(&latch->closed, true, memory_order_acquire))
		return false;
	if (UNLIKELY(__tsan_acquire))
		__tsan_acquire(latch);
	return true;
}

// Leaves the core to a latch's holder. Unlike nanosleep, this is no cancellation point.
static inline void nap(void)
{
	syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 10000}, NULL);
}

__attribute__((cold, noinline, unused)) static void wait_for_latch(struct latch *latch)
{
	for (unsigned tries = 0;; tries++) {
		// A plain read leaves the cache line with the holder.
		bool looks_open = !atomic_load_explicit(&latch->closed, memory_order_relaxed);
		if (looks_open && try_lock(latch))
			return;
		if (tries > LATCH_SPINS)
			nap();
	}
}

static inline void lock(struct latch *latch)
{
	if (UNLIKELY(!try_lock(latch)))
		wait_for_latch(latch);
}

static inline void unlock(struct latch *latch)
{
	if (UNLIKELY(__tsan_release))
		__tsan_release(latch);
	atomic_store_explicit(&latch->closed, false, memory_order_release);
}
