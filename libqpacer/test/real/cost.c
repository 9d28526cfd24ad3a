// Measures what the library adds to a post that need not wait, on the real libmlx5, and fails if it misses a target.
// An argument chooses one part: cost, threads or shared.
#include <sched.h>

#include "cards.h"

#define MOST_EXTRA_NS 15
#define MOST_SHARED_NS 10
#define MOST_SLOWDOWN 1.25

enum { POSTS = 512, ROUNDS = 5001, MAX_THREADS = 8 };

enum mode { WITHOUT, NO_LIMIT, HIGH_LIMIT, SHARED, MODES };

static const char *const api_names[] = {"ibv_post_send", "ibv_wr_*"};
static int misses;

static const char *verdict(bool met)
{
	misses += !met;
	return met ? "" : "  MISSED";
}

static struct ibv_qp *qp_for(enum mode mode)
{
	struct ibv_context *context = open_card("mlx5");
	struct ibv_pd *pd;
	if (mode == WITHOUT) { // the library leaves a context alone until it sees a protection domain
		pd = ((__typeof__(ibv_alloc_pd) *)(void *)context->ops._compat_alloc_pd)(context);
		pd->context = context;
	} else {
		pd = ibv_alloc_pd(context);
	}
	struct ibv_qp *qp = ready(rc_qp(pd, 2 * POSTS));
	CHECK((report_of(qp->qp_num).birth == 0) == (mode == WITHOUT));
	if (mode == HIGH_LIMIT)
		set_limit(qp, UINT32_MAX);
	if (mode == SHARED) { // every thread's QP spends from the same one
		join_share(qp, 1);
		set_share(1, UINT32_MAX, UINT32_MAX);
	}
	return qp;
}

// Returns the ns that a post took. The card's work and the polling are not timed.
static double run_round(struct ibv_qp *qp, enum api api)
{
	struct ibv_qp_ex *ex = ibv_qp_to_qp_ex(qp);
	ex->wr_flags = 0;
	uint64_t start = clock_now();
	for (int i = 0; i < POSTS; i++)
		CHECK(!post_write(qp, api, 0, 64));
	double ns = (double)(clock_now() - start) / POSTS;

	ex->wr_flags = IBV_SEND_SIGNALED;
	CHECK(!post_write(qp, BUILDERS, 0, 64));
	while (ibv_poll_cq(qp->send_cq, 1, &(struct ibv_wc){0}) == 0)
		card_run(NULL);
	return ns;
}

static int compare(const void *a, const void *b)
{
	double difference = *(const double *)a - *(const double *)b;
	return (difference > 0) - (difference < 0);
}

struct trial {
	enum api api;
	long threads;
	struct ibv_qp *qps[MODES];
	double rounds[MODES][ROUNDS];
	double ns[MODES]; // the figures
};

static _Atomic long arrivals;

// Lets all threads begin their nth round together. It spins, as a round is over before a sleeper could be woken.
static void await_others(long threads, long nth)
{
	arrivals++;
	while (arrivals < threads * nth)
		sched_yield();
}

// The modes take turns, so that whatever slows the machine slows them alike.
static void *run_trial(void *argument)
{
	struct trial *trial = argument;
	long begun = 0;
	for (int round = 0; round < ROUNDS; round++)
		for (enum mode mode = WITHOUT; mode < MODES; mode++) {
			begun++;
			await_others(trial->threads, begun);
			trial->rounds[mode][round] = run_round(trial->qps[mode], trial->api);
		}
	// Other work on the machine only ever slows a round, so one thread's figure is the round that is 2% from the
	// fastest. Of several threads it is the median, as the fastest rounds are those in which they missed each other.
	int rank = trial->threads == 1 ? ROUNDS / 50 : ROUNDS / 2;
	for (enum mode mode = WITHOUT; mode < MODES; mode++) {
		qsort(trial->rounds[mode], ROUNDS, sizeof(double), compare);
		trial->ns[mode] = trial->rounds[mode][rank];
	}
	return NULL;
}

// Runs a trial on each thread, and returns the slowest.
static const struct trial *run_trials(enum api api, long threads)
{
	static struct trial trials[MAX_THREADS];
	pthread_t running[MAX_THREADS];
	arrivals = 0;
	for (long i = 0; i < threads; i++) {
		trials[i].api = api;
		trials[i].threads = threads;
		for (enum mode mode = WITHOUT; mode < MODES; mode++)
			trials[i].qps[mode] = qp_for(mode);
	}
	for (long i = 0; i < threads; i++)
		CHECK(!pthread_create(&running[i], NULL, run_trial, &trials[i]));
	const struct trial *slowest = &trials[0];
	for (long i = 0; i < threads; i++) {
		pthread_join(running[i], NULL);
		if (trials[i].ns[HIGH_LIMIT] > slowest->ns[HIGH_LIMIT])
			slowest = &trials[i];
	}
	return slowest;
}

static void cost(void)
{
	printf("\nA post that need not wait, on the real libmlx5, in ns\n");
	printf("%-14s %8s %16s %19s\n", "", "without", "no limit", "limit not reached");
	for (enum api api = POST_SEND; api <= BUILDERS; api++) {
		const double *ns = run_trials(api, 1)->ns;
		double unlimited = ns[NO_LIMIT] - ns[WITHOUT];
		double limited = ns[HIGH_LIMIT] - ns[WITHOUT];
		printf("%-14s %8.1f %8.1f (%+5.1f) %11.1f (%+5.1f)%s\n", api_names[api], ns[WITHOUT], ns[NO_LIMIT], unlimited,
		       ns[HIGH_LIMIT], limited, verdict(unlimited <= MOST_EXTRA_NS && limited <= MOST_EXTRA_NS));
	}
}

static long thread_count(void)
{
	long count = sysconf(_SC_NPROCESSORS_ONLN);
	if (count < 2)
		return 2;
	return count < MAX_THREADS ? count : MAX_THREADS;
}

static double ratio(enum api api, long threads)
{
	const double *ns = run_trials(api, threads)->ns;
	return ns[HIGH_LIMIT] / ns[WITHOUT];
}

// Threads may share a core's units, which slows the loop without the library too. So it is the ratio that must hold.
static void threads(void)
{
	long count = thread_count();
	printf("\nA post under a limit against one without the library, on separate QPs\n");
	printf("%-14s %10s %8ld threads\n", "", "1 thread", count);
	for (enum api api = POST_SEND; api <= BUILDERS; api++) {
		double alone = ratio(api, 1);
		double together = ratio(api, count);
		printf("%-14s %9.2fx %15.2fx%s\n", api_names[api], alone, together, verdict(together <= alone * MOST_SLOWDOWN));
	}
}

static double added_by_sharing(enum api api, long threads)
{
	const double *ns = run_trials(api, threads)->ns;
	return ns[SHARED] - ns[HIGH_LIMIT];
}

static void shared(void)
{
	printf("\nWhat a shared bucket adds to a post under a limit, in ns\n");
	printf("%-14s %10s %8ld threads\n", "", "1 thread", thread_count());
	for (enum api api = POST_SEND; api <= BUILDERS; api++) {
		double alone = added_by_sharing(api, 1);
		double together = added_by_sharing(api, thread_count());
		printf("%-14s %+10.1f %+16.1f%s\n", api_names[api], alone, together, verdict(alone <= MOST_SHARED_NS));
	}
}

int main(int argc, char **argv)
{
	use_own_socket(argv);
	start_agent();
	if (argc == 1 || !strcmp(argv[1], "cost"))
		cost();
	if (argc == 1 || !strcmp(argv[1], "threads"))
		threads();
	if (argc == 1 || !strcmp(argv[1], "shared"))
		shared();
	remove_own_socket();
	return misses > 0;
}
