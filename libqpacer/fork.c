// A forked child starts afresh: it has no thread, no connection to the agent, and no lock that is held.
// This may touch only static data and what comes from a slab: see slab.h.
#include <pthread.h>

#include "agent.h"
#include "context.h"
#include "domain.h"
#include "held.h"
#include "slab.h"
#include "thread.h"
#include "wakeup.h"

// An inherited QP stays the parent's, which posts its held work and reports it.
static void disown(struct qp *q)
{
	unlock(q->latch);
	unlock(&q->building);
	q->slot = &q->private_slot;
	q->spender = (struct spender){0};
	discard_held(q);
	q->listed = false;
}

static void after_fork(void)
{
	slab_after_fork();
	index_after_fork();
	context_after_fork();
	domain_after_fork();
	wakeup_after_fork();
	thread_after_fork();

	agent_each_qp(disown);
	agent_after_fork();
	shaper_after_fork();
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, after_fork);
}
