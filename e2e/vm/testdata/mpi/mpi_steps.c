// An MPI job that computes and communicates in steps, and checks every word that it receives.
//
// Usage: mpi_steps allreduce|rotate BYTES STEPS PAUSE_MS
//
//   allreduce  each step sums a buffer over all ranks
//   rotate     in each step a rank sends its buffer to one other, and to the next one in the next step
//
// The pause before each step stands for computing, and is no part of the step's time. Rank 0 prints "ready" once all
// ranks are connected, its own time for each step, and a summary. The exit code is 1 if any word was wrong.
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct job {
	int rank;
	int ranks;
	int words;
	uint32_t *sent;
	uint32_t *received;
};

static _Noreturn void fail(const char *why)
{
	fprintf(stderr, "%s\n", why);
	exit(2);
}

static void *allocate(int count, size_t size)
{
	void *memory = calloc(count, size);
	if (!memory)
		fail("out of memory");
	return memory;
}

static int number(const char *text)
{
	return (int)strtol(text, NULL, 10);
}

// The words differ by rank, step and place, so one that is stale or misplaced shows.
static uint32_t word_of(int rank, int step, int place)
{
	return (uint32_t)place * 2654435761U + (uint32_t)step * 40503U + (uint32_t)rank;
}

// How far round the ring of ranks a step of rotate sends.
static int distance(const struct job *job, int step)
{
	return 1 + step % (job->ranks - 1);
}

static int sender(const struct job *job, int step)
{
	return (job->rank - distance(job, step) + job->ranks) % job->ranks;
}

static void rotate(const struct job *job, int step)
{
	int receiver = (job->rank + distance(job, step)) % job->ranks;
	MPI_Sendrecv(job->sent, job->words, MPI_UINT32_T, receiver, 0, job->received, job->words, MPI_UINT32_T,
	             sender(job, step), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static uint32_t sum_of_words(const struct job *job, int step, int place)
{
	uint32_t sum = 0;
	for (int rank = 0; rank < job->ranks; rank++)
		sum += word_of(rank, step, place);
	return sum;
}

static long count_wrong(const struct job *job, bool rotates, int step)
{
	long wrong = 0;
	for (int place = 0; place < job->words; place++) {
		uint32_t right = rotates ? word_of(sender(job, step), step, place) : sum_of_words(job, step, place);
		wrong += job->received[place] != right;
	}
	return wrong;
}

// MPI connects two ranks at their first message, which must not count towards a step.
static void connect_all(const struct job *job)
{
	struct job greeting = *job;
	greeting.words = 1;
	for (int step = 0; step < job->ranks - 1; step++)
		rotate(&greeting, step);
	MPI_Barrier(MPI_COMM_WORLD);
}

static int by_size(const void *a, const void *b)
{
	double first = *(const double *)a;
	double second = *(const double *)b;
	return (first > second) - (first < second);
}

// The ranks are on one machine, so they share this clock. MPI_Wtime starts anew in each.
static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

// A step lasts from when its last rank begins it to when its last rank ends it.
static void summarise(const struct job *job, double *began, double *ended, int steps, long wrong)
{
	MPI_Allreduce(MPI_IN_PLACE, began, steps, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
	MPI_Allreduce(MPI_IN_PLACE, ended, steps, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
	MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
	if (job->rank != 0)
		return;

	double *ms = allocate(steps, sizeof(*ms));
	for (int step = 0; step < steps; step++)
		ms[step] = (ended[step] - began[step]) * 1e3;
	qsort(ms, steps, sizeof(*ms), by_size);
	printf("steps=%d median=%.3fms worst=%.3fms wrong=%ld\n", steps, ms[steps / 2], ms[steps - 1], wrong);
	free(ms);
}

int main(int argc, char **argv)
{
	const char *usage = "usage: mpi_steps allreduce|rotate BYTES STEPS PAUSE_MS, on two ranks or more";
	if (argc != 5)
		fail(usage);
	bool rotates = strcmp(argv[1], "rotate") == 0;
	bool reduces = strcmp(argv[1], "allreduce") == 0;
	struct job job = {.words = number(argv[2]) / (int)sizeof(uint32_t)};
	int steps = number(argv[3]);
	int pause_ms = number(argv[4]);

	setvbuf(stdout, NULL, _IOLBF, 0);
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &job.ranks);
	if (!(rotates || reduces) || job.words < 1 || steps < 1 || job.ranks < 2)
		fail(usage);
	job.sent = allocate(job.words, sizeof(uint32_t));
	job.received = allocate(job.words, sizeof(uint32_t));
	double *began = allocate(steps, sizeof(*began));
	double *ended = allocate(steps, sizeof(*ended));

	connect_all(&job);
	if (job.rank == 0)
		printf("ready\n");

	long wrong = 0;
	for (int step = 0; step < steps; step++) {
		for (int place = 0; place < job.words; place++)
			job.sent[place] = word_of(job.rank, step, place);
		usleep(pause_ms * 1000);

		began[step] = now();
		if (rotates)
			rotate(&job, step);
		else
			MPI_Allreduce(job.sent, job.received, job.words, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
		ended[step] = now();

		wrong += count_wrong(&job, rotates, step);
		if (job.rank == 0)
			printf("step %d: %.3fms\n", step + 1, (ended[step] - began[step]) * 1e3);
	}
	summarise(&job, began, ended, steps, wrong);

	MPI_Finalize();
	free(began);
	free(ended);
	free(job.sent);
	free(job.received);
	return wrong != 0;
}
