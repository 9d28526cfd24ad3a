// The library's one thread. It posts held work when it falls due and looks after the agent's socket. With no held work
// and an agent that has heard everything, it sleeps until woken.
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pacer.h"

// The shortest sleep, and what each listed QP adds to it. They bound the thread's share of a core.
#define MIN_SLEEP (50 * MICROSECOND)
#define SLEEP_PER_QP 100
// How soon to come back to a QP that another thread had locked.
#define BUSY_RETRY (200 * MICROSECOND)
// A QP can fail without a word to us, and its held work must then be flushed, not paced. So we ask the device about
// each QP whose backlog would last longer than CHECK_EVERY. That can take a firmware command, hence the gap.
#define CHECK_EVERY (250 * MILLISECOND)
#define CHECK_GAP (5 * MILLISECOND)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int wakeup = -1; // an eventfd, once the thread runs
static struct qp *listed;
static uint64_t checked_at;

// Posts push their QPs here, so that they need not take the lock.
static _Atomic(struct qp *) arrivals;
// When the thread will wake by itself. It is 0 while it is awake.
static _Atomic uint64_t alarm_at;

void thread_wake(void)
{
	// Unlike write, this is no point at which the caller, who holds a lock, could be cancelled.
	syscall(SYS_write, wakeup, &(eventfd_t){1}, sizeof(eventfd_t));
}

void thread_list(struct qp *q, uint64_t due)
{
	q->listed = true;
	q->due = due;
	q->check_at = due + CHECK_EVERY;
	q->next = arrivals;
	while (!atomic_compare_exchange_weak(&arrivals, &q->next, q))
		;
	if (due < alarm_at)
		thread_wake();
}

static void take_arrivals(void)
{
	struct qp *q = atomic_exchange(&arrivals, NULL);
	while (q) {
		struct qp *next = q->next;
		q->next = listed;
		listed = q;
		q = next;
	}
}

void thread_unlist(struct qp *q)
{
	pthread_mutex_lock(&mutex);
	take_arrivals();
	for (struct qp **link = &listed; *link; link = &(*link)->next) {
		if (*link == q) {
			*link = q->next;
			q->listed = false;
			shaper_leave_line(&q->spender, false);
			break;
		}
	}
	pthread_mutex_unlock(&mutex);
}

int thread_release_ah(const struct ibv_ah *ah)
{
	int error = 0;
	pthread_mutex_lock(&mutex);
	take_arrivals();
	for (struct qp *q = listed; q && !error; q = q->next) {
		if (q->verbs->context != ah->context)
			continue;
		lock(q->latch);
		error = release_early(q, held_through(q, ah));
		unlock(q->latch);
	}
	pthread_mutex_unlock(&mutex);
	return error;
}

static void flush_if_failed(struct qp *q)
{
	// The provider's own function, because ibv_query_qp would also write the state into the application's QP.
	__typeof__(ibv_query_qp) *query = (void *)q->verbs->context->ops._compat_query_qp;
	struct ibv_qp_attr attr;
	struct ibv_qp_init_attr init;
	if (!query || query(q->verbs, &attr, IBV_QP_STATE, &init))
		return;
	if ((attr.qp_state == IBV_QPS_ERR || attr.qp_state == IBV_QPS_SQE) && try_lock(q->latch)) {
		flush_held(q);
		unlock(q->latch);
	}
}

// Serves the QPs in a shaper's line for as long as it has bytes to give. Each of them is listed, or about to be.
static void serve_line(struct shaper *shaper, uint64_t now)
{
	for (;;) {
		struct spender *next = shaper_next(shaper, now);
		if (!next)
			return;
		struct qp *q = (struct qp *)((char *)next - offsetof(struct qp, spender));
		if (!try_lock(q->latch))
			return;
		q->due = release_due(q, now);
		unlock(q->latch);
	}
}

// Returns whether the QP stays listed. If not, it has been taken out of the list at *link.
static bool serve(struct qp **link, uint64_t now)
{
	struct qp *q = *link;
	if (q->due > now)
		return true;
	if (!try_lock(q->latch)) {
		q->due = now + BUSY_RETRY;
		return true;
	}
	q->due = release_due(q, now);
	if (backlog_of(q) < CHECK_EVERY)
		q->check_at = q->due + CHECK_EVERY;
	bool stays = q->listed = q->held > 0;
	if (!stays)
		*link = q->next;
	struct shaper *shaper = q->spender.shaper;
	unlock(q->latch);
	if (shaper)
		serve_line(shaper, now);
	return stays;
}

// Returns when to call again.
static uint64_t serve_all(uint64_t now)
{
	uint64_t due = NEVER, earliest = now + MIN_SLEEP;
	struct qp *unchecked = NULL;
	pthread_mutex_lock(&mutex);
	take_arrivals();
	for (struct qp **link = &listed; *link;)
		if (serve(link, now))
			link = &(*link)->next;
	for (struct qp *q = listed; q; q = q->next) {
		due = q->due < due ? q->due : due;
		earliest += SLEEP_PER_QP;
		if (q->check_at <= (unchecked ? unchecked->check_at : now))
			unchecked = q;
	}
	if (unchecked && now - checked_at >= CHECK_GAP) {
		checked_at = now;
		unchecked->check_at = now + CHECK_EVERY;
		flush_if_failed(unchecked);
	}
	pthread_mutex_unlock(&mutex);
	return due > earliest ? due : earliest;
}

// A real-time application that polls for its completions would never let an equal thread post the work.
static void outrank_application(void)
{
	int policy;
	struct sched_param param;
	if (!pthread_getschedparam(pthread_self(), &policy, &param) && (policy == SCHED_FIFO || policy == SCHED_RR))
		pthread_setschedprio(pthread_self(), param.sched_priority + 1);
}

static void *run(void *unused)
{
	pthread_setname_np(pthread_self(), "qpacer");
	outrank_application();
	pthread_mutex_lock(&mutex);
	struct pollfd watched[2] = {{.fd = wakeup, .events = POLLIN}, {.fd = -1}};
	pthread_mutex_unlock(&mutex);
	for (;;) {
		uint64_t now = clock_now();
		uint64_t agent_due = agent_serve(&watched[1], now), due = serve_all(now);
		due = agent_due < due ? agent_due : due;

		// Either a post sees the alarm, or we see its arrival.
		alarm_at = due;
		now = clock_now();
		struct timespec sleep = timespec_of(arrivals || due < now ? 0 : due - now);
		ppoll(watched, 2, due == NEVER && !arrivals ? NULL : &sleep, NULL);
		alarm_at = 0;
		eventfd_t count;
		if (watched[0].revents && eventfd_read(watched[0].fd, &count) && errno == EBADF)
			return unused; // the application has closed every file, its devices' among them
	}
}

bool thread_start(void)
{
	pthread_mutex_lock(&mutex);
	if (wakeup < 0) {
		wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
		// The application's signals are for its own threads.
		sigset_t all, before;
		sigfillset(&all);
		pthread_sigmask(SIG_SETMASK, &all, &before);
		pthread_t thread;
		if (wakeup >= 0 && !pthread_create(&thread, NULL, run, NULL)) {
			pthread_detach(thread);
		} else {
			close(wakeup);
			wakeup = -1;
		}
		pthread_sigmask(SIG_SETMASK, &before, NULL);
	}
	bool running = wakeup >= 0;
	pthread_mutex_unlock(&mutex);
	return running;
}

void thread_after_fork(void)
{
	pthread_mutex_init(&mutex, NULL);
	if (wakeup >= 0)
		close(wakeup);
	wakeup = -1;
	arrivals = listed = NULL;
	alarm_at = 0;
}
