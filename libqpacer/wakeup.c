#include "wakeup.h"

#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

static int wakeup = -1;
// Posts push their QPs here, so that they need not take the thread's mutex.
static _Atomic(struct qp *) arrivals;
// When the thread will wake by itself. It is 0 while it is awake.
static _Atomic uint64_t alarm_at;

void wake_thread(void)
{
	// Unlike write, this is no point at which the caller, who holds a lock, could be cancelled.
	syscall(SYS_write, wakeup, &(eventfd_t){1}, sizeof(eventfd_t));
}

void list_with_thread(struct qp *q, uint64_t due)
{
	q->listed = true;
	q->due = due;
	q->check_at = due + CHECK_EVERY;

	q->next = arrivals;
	while (!atomic_compare_exchange_weak(&arrivals, &q->next, q))
		;

	if (due < alarm_at)
		wake_thread();
}

bool wakeup_open(void)
{
	wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return wakeup >= 0;
}

void wakeup_close(void)
{
	if (wakeup >= 0)
		close(wakeup);
	wakeup = -1;
}

int wakeup_fd(void)
{
	return wakeup;
}

struct qp *take_arrivals(void)
{
	return atomic_exchange(&arrivals, NULL);
}

// A post pushes its QP and then reads the alarm, and this does the reverse. So either the post sees the alarm, or we
// see its QP.
uint64_t set_alarm(uint64_t due)
{
	alarm_at = due;
	return arrivals ? 0 : due;
}

void clear_alarm(void)
{
	alarm_at = 0;
}

void wakeup_after_fork(void)
{
	wakeup_close();
	arrivals = NULL;
	alarm_at = 0;
}
