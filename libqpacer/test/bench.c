// Measures the library against the null provider, and fails if it misses a target.
// An argument chooses one part: rate or idle. real/cost.c measures a post.
#include <sys/resource.h>

#include "harness.h"

#define MOST_RATE_ERROR 0.02

static int misses;

static const char *verdict(bool met)
{
	misses += !met;
	return met ? "" : "  MISSED";
}

static double cpu_ns(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

// Keeps a send queue of 128 full, as perftest does, and returns the kbps that reach the provider. The second that is
// timed starts and ends as a message goes, so it is longer where a message takes longer.
static double achieved(uint32_t kbps, uint32_t size)
{
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 128));
	set_limit(qp, kbps);
	struct slot *slot = slot_of(qp);
	uint64_t each = cost_of(&(struct ibv_send_wr){0}, size, IBV_QPT_RC, 12).bytes;
	uint64_t posted = 0, seen = 0, first = 0, first_at = 0, start = clock_now();
	for (;;) {
		while (posted < seen + 128 * each) {
			CHECK(!post_write(qp, POST_SEND, 0, size));
			posted += each;
		}
		uint64_t sent = slot->bytes, now = clock_now();
		if (sent == seen)
			continue;
		seen = sent;
		if (!first_at && (now - start > 100 * MILLISECOND || each > kbps * 12ULL)) {
			first = sent;
			first_at = now;
		} else if (first_at && now - first_at >= SECOND) {
			ibv_destroy_qp(qp);
			return (double)(sent - first) * 8e6 / (double)(now - first_at);
		}
	}
}

static void rate(void)
{
	const uint32_t rates[] = {MBPS, 100 * MBPS, GBPS, 10 * GBPS, 100 * GBPS}, sizes[] = {64, 4 * KIB, 64 * KIB, MIB};
	printf("\nThe rate over a second, against the limit\n%-14s %10s %10s %10s %10s\n", "limit", "64 B", "4 KiB",
	       "64 KiB", "1 MiB");
	double loop_kbps = achieved(0, 64);
	for (size_t r = 0; r < sizeof(rates) / sizeof(*rates); r++) {
		printf("%6u Mbps   ", rates[r] / MBPS);
		bool met = true;
		for (size_t s = 0; s < sizeof(sizes) / sizeof(*sizes); s++) {
			if (sizes[s] == 64 && rates[r] > loop_kbps) {
				printf(" %10s", "-");
				continue;
			}
			double error = achieved(rates[r], sizes[s]) / rates[r] - 1;
			printf(" %+9.2f%%", 100 * error);
			met = met && fabs(error) <= MOST_RATE_ERROR;
		}
		puts(verdict(met));
	}
	printf("With no limit, the loop posts %.0f Mbps of 64 B messages.\n", loop_kbps / MBPS);
}

static double resident_kib(void)
{
	struct rusage usage;
	getrusage(RUSAGE_SELF, &usage);
	return (double)usage.ru_maxrss;
}

static void idle(void)
{
	enum { QPS = 1000, DEPTH = 1024 };
	static struct ibv_qp *qps[QPS];
	double before = resident_kib();
	for (int i = 0; i < QPS; i++) {
		qps[i] = ready(
		    ibv_create_qp(default_pd(), &(struct ibv_qp_init_attr){.cap.max_send_wr = DEPTH, .qp_type = IBV_QPT_RC}));
		set_limit(qps[i], CRAWL);
	}
	double idle_kib = resident_kib() - before, start = cpu_ns(CLOCK_PROCESS_CPUTIME_ID);
	sleep(1);
	double idle_ns = cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - start;
	printf("\n%d limited QPs with send queues of %d\n", QPS, DEPTH);
	printf("idle: %.3f%% of a core, and %.1f KiB each%s\n", idle_ns / 1e7, idle_kib / QPS, verdict(idle_ns < 1e6));

	for (int i = 0; i < QPS; i++)
		while (!post_write(qps[i], POST_SEND, 0, MIB))
			;
	double full_kib = resident_kib() - before;
	start = cpu_ns(CLOCK_PROCESS_CPUTIME_ID);
	sleep(1);
	printf("full: %.3f%% of a core, and %.0f bytes for each work request held\n",
	       (cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - start) / 1e7, full_kib * KIB / QPS / DEPTH);
}

int main(int argc, char **argv)
{
	use_own_socket(argv);
	start_agent();
	const struct {
		const char *name;
		void (*run)(void);
	} parts[] = {{"rate", rate}, {"idle", idle}};
	for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++)
		if (argc == 1 || !strcmp(argv[1], parts[i].name))
			parts[i].run();
	remove_own_socket();
	return misses > 0;
}
