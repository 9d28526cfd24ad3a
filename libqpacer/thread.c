#include "thread.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "agent.h"
#include "held.h"
#include "wakeup.h"

// The shortest sleep, and what each listed QP adds to it, in nanoseconds. They bound the thread's share of a core.
#define MIN_SLEEP (50 * MICROSECOND)
#define SLEEP_PER_QP (MICROSECOND / 10)
// How soon to come back to a QP that another thread had locked.
#define BUSY_RETRY (200 * MICROSECOND)
// The least time between two questions to a device about a QP's state, since each can take a firmware command.
#define CHECK_GAP (5 * MILLISECOND)

// The mutex guards these, and the thread's start.
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct qp *listed;   // the QPs that have held work
static uint64_t checked_at; // when a device was last asked about a QP's state

static void list_arrivals(void)
{
	struct qp *q = take_arrivals();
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
	list_arrivals();
	for (struct qp **link = &listed; *link; link = &(*link)->next) {
		if (*link == q) {
			*link = q->next;
			q->listed = false;
			bool served = false; // its message has not gone
			shaper_leave_line(&q->spender, served);
			break;
		}
	}
	pthread_mutex_unlock(&mutex);
}

int thread_release_ah(const struct ibv_ah *ah)
{
	int error = 0;
	pthread_mutex_lock(&mutex);
	list_arrivals();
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
	if (!query)
		return;
	struct ibv_qp_attr attr;
	struct ibv_qp_init_attr init;
	int error = query(q->verbs, &attr, IBV_QP_STATE, &init);
	if (error)
		return;

	bool has_failed = attr.qp_state == IBV_QPS_ERR || attr.qp_state == IBV_QPS_SQE;
	if (has_failed && try_lock(q->latch)) {
		flush_held(q);
		unlock(q->latch);
	}
}

// Serves the QPs in a shaper's line for as long as it has bytes to give. Each of them is listed, or among the
// arrivals, so it cannot be freed meanwhile: that takes thread_unlist, which waits for the mutex that the caller holds.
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

// Releases the due work of the QP at *link. Returns whether it stays listed. If not, *link is now the next QP.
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
	// A short backlog ends soon enough even if the QP has failed, so its check is put off.
	if (backlog_of(q) < CHECK_EVERY)
		q->check_at = q->due + CHECK_EVERY;

	bool stays = q->held > 0;
	q->listed = stays;
	if (!stays)
		*link = q->next;
	struct shaper *shaper = q->spender.shaper;
	unlock(q->latch);

	if (shaper)
		serve_line(shaper, now);
	return stays;
}

// Asks the device about the listed QP whose check is the longest overdue, if there is one.
static void check_one(uint64_t now)
{
	if (now - checked_at < CHECK_GAP)
		return;

	struct qp *overdue = NULL;
	uint64_t earliest = now;
	for (struct qp *q = listed; q; q = q->next) {
		if (q->check_at <= earliest) {
			overdue = q;
			earliest = q->check_at;
		}
	}
	if (!overdue)
		return;

	checked_at = now;
	overdue->check_at = now + CHECK_EVERY;
	flush_if_failed(overdue);
}

// Returns when the first listed QP is due, but not before the thread has had its shortest sleep.
static uint64_t next_due(uint64_t now)
{
	uint64_t due = NEVER;
	uint64_t rested_at = now + MIN_SLEEP;
	for (struct qp *q = listed; q; q = q->next) {
		due = least(due, q->due);
		rested_at += SLEEP_PER_QP;
	}
	return greatest(due, rested_at);
}

// Returns when to call again.
static uint64_t serve_all(uint64_t now)
{
	pthread_mutex_lock(&mutex);
	list_arrivals();
	for (struct qp **link = &listed; *link;) {
		bool stays = serve(link, now);
		if (stays)
			link = &(*link)->next;
	}
	uint64_t due = next_due(now);
	check_one(now);
	pthread_mutex_unlock(&mutex);
	return due;
}

// A real-time application that polls for its completions would never let an equal thread post the work.
static void outrank_application(void)
{
	int policy;
	struct sched_param param;
	int error = pthread_getschedparam(pthread_self(), &policy, &param);
	if (error)
		return;
	if (policy == SCHED_FIFO || policy == SCHED_RR)
		pthread_setschedprio(pthread_self(), param.sched_priority + 1);
}

// The indexes of the files that the thread sleeps on, and how many there are.
enum { WAKEUP, SOCKET, FILE_COUNT };

// Sleeps until due, or until one of the files is ready.
static void sleep_until(uint64_t due, struct pollfd watched[FILE_COUNT])
{
	due = set_alarm(due);
	uint64_t now = clock_now();
	struct timespec timeout = timespec_of(due > now ? due - now : 0);
	ppoll(watched, FILE_COUNT, due == NEVER ? NULL : &timeout, NULL);
	clear_alarm();
}

static void *run(void *unused)
{
	(void)unused;
	pthread_setname_np(pthread_self(), "qpacer");
	outrank_application();

	pthread_mutex_lock(&mutex);
	struct pollfd watched[FILE_COUNT] = {[WAKEUP] = {.fd = wakeup_fd(), .events = POLLIN}, [SOCKET] = {.fd = -1}};
	pthread_mutex_unlock(&mutex);

	for (;;) {
		uint64_t now = clock_now();
		uint64_t agent_due = agent_serve(&watched[SOCKET], now);
		uint64_t work_due = serve_all(now);
		sleep_until(least(agent_due, work_due), watched);

		if (!watched[WAKEUP].revents)
			continue;
		eventfd_t count;
		int error = eventfd_read(watched[WAKEUP].fd, &count);
		if (error && errno == EBADF)
			return NULL; // the application has closed every file, its devices' among them
	}
}

// The thread starts with every signal blocked, since the application's signals are for its own threads.
static bool create_thread(void)
{
	sigset_t all;
	sigset_t before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	pthread_t thread;
	int error = pthread_create(&thread, NULL, run, NULL);
	if (!error)
		pthread_detach(thread);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return !error;
}

bool thread_start(void)
{
	pthread_mutex_lock(&mutex);
	bool running = wakeup_fd() >= 0; // it is open only while there is a thread
	if (!running) {
		running = wakeup_open() && create_thread();
		if (!running)
			wakeup_close();
	}
	pthread_mutex_unlock(&mutex);
	return running;
}

void thread_after_fork(void)
{
	pthread_mutex_init(&mutex, NULL);
	listed = NULL;
}
