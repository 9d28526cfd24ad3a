// The lock on the data path. It costs one atomic operation where a mutex costs two, because nobody is ever woken: a
// waiter polls. Waiting is rare and short, and any thread may open a latch that another has closed.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct latch {
	atomic_bool closed;
};

static inline bool try_lock(struct latch *latch)
{
	return !atomic_exchange_explicit(&latch->closed, true, memory_order_acquire);
}

// Leaves the core to a latch's holder. Unlike nanosleep, this is no cancellation point.
static inline void nap(void)
{
	syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 10000}, NULL);
}

__attribute__((cold, noinline, unused)) static void wait_for_latch(struct latch *latch)
{
	for (unsigned tries = 0; atomic_load_explicit(&latch->closed, memory_order_relaxed) || !try_lock(latch); tries++)
		if (tries > 1000)
			nap();
}

static inline void lock(struct latch *latch)
{
	if (__builtin_expect(!try_lock(latch), 0))
		wait_for_latch(latch);
}

static inline void unlock(struct latch *latch)
{
	atomic_store_explicit(&latch->closed, false, memory_order_release);
}
