// perftest's own ib_write_bw, on the real libmlx5. It is not built with the sanitizers, so it cannot load their builds.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#include <netinet/in.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "cards.h"

#define MOST_ERROR 0.02

enum { LIMIT = GBPS, MESSAGE = 64 * KIB, ITERATIONS = 3000, ATTEMPTS = 5 };

struct end {
	pid_t pid;
	FILE *output;
};

struct result {
	double error;  // of the rate, as a part of the limit
	double excuse; // the time that perftest waited for a core, as a part of what its messages should take
};

static uint16_t free_port(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t size = sizeof(address);
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	CHECK(!bind(fd, (struct sockaddr *)&address, size) && !getsockname(fd, (struct sockaddr *)&address, &size));
	close(fd);
	return ntohs(address.sin_port);
}

static bool is_listening(uint16_t port)
{
	char wanted[32];
	snprintf(wanted, sizeof(wanted), ":%04X 00000000:0000 0A", port);
	FILE *sockets = fopen("/proc/net/tcp", "r");
	CHECK(sockets);
	bool found = false;
	for (char line[256]; !found && fgets(line, sizeof(line), sockets);)
		found = strstr(line, wanted);
	fclose(sockets);
	return found;
}

// The client, which sends, has the library.
static struct end start(bool is_client, uint16_t port, enum api api)
{
	char port_option[32];
	snprintf(port_option, sizeof(port_option), "--port=%u", port);
	char size_option[32];
	snprintf(size_option, sizeof(size_option), "--size=%d", MESSAGE);
	char iterations_option[32];
	snprintf(iterations_option, sizeof(iterations_option), "--iters=%d", ITERATIONS);
	char *arguments[12] = {"ib_write_bw", "--ib-dev=mlx5_0", "--report_gbits", "--CPU-freq",
	                       port_option,   size_option,       iterations_option};
	size_t count = 7;
	if (api == POST_SEND)
		arguments[count++] = "--use_old_post_send";
	if (is_client)
		arguments[count] = "127.0.0.1";

	char preload[8 * KIB];
	int length = snprintf(preload, sizeof(preload), "%s", beside_program("libkernel.so"));
	if (is_client)
		snprintf(preload + length, sizeof(preload) - length, ":%s", beside_program("libqpacer.so"));
	setenv("LD_PRELOAD", preload, 1);
	setenv("STAND_IN_RUNS", "1", 1);

	struct end end = {.output = tmpfile()};
	CHECK(end.output);
	end.pid = fork();
	if (!end.pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		dup2(fileno(end.output), STDOUT_FILENO);
		execvp(arguments[0], arguments);
		perror(arguments[0]);
		_exit(1);
	}
	return end;
}

// Waits for the process to end, and returns the seconds for which it was ready to run and had no core.
static double time_kept_waiting(struct end end)
{
	CHECK(!waitid(P_PID, (id_t)end.pid, &(siginfo_t){0}, WEXITED | WNOWAIT));
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/schedstat", end.pid);
	FILE *file = fopen(path, "r");
	char line[128];
	CHECK(file && fgets(line, sizeof(line), file));
	fclose(file);
	return strtod(strchr(line, ' '), NULL) / SECOND; // the second field
}

static void await_success(struct end end)
{
	int status = -1;
	EQUAL(waitpid(end.pid, &status, 0), end.pid);
	EQUAL(status, 0);
	rewind(end.output);
}

static double reported_messages_a_second(FILE *output, enum api api)
{
	double millions = 0;
	bool used_builders = false;
	for (char line[256]; fgets(line, sizeof(line), output);) {
		if (strstr(line, "ibv_wr* API"))
			used_builders = strstr(line, ": ON");
		// The columns are size, iterations, peak, average and millions of messages a second, which has most digits.
		char *rest = line;
		if (strtod(line, &rest) != MESSAGE)
			continue;
		for (int column = 0; column < 3; column++)
			strtod(rest, &rest);
		millions = strtod(rest, NULL);
	}
	EQUAL(used_builders, api == BUILDERS);
	COMPARE(millions, >, 0);
	return millions * 1e6;
}

static struct result run_perftest(enum api api)
{
	uint16_t port = free_port();
	struct end server = start(false, port, api);
	AWAIT(is_listening(port));
	struct end client = start(true, port, api);
	double kept_waiting = time_kept_waiting(client);
	await_success(client);
	await_success(server);
	double rate = reported_messages_a_second(client.output, api);
	fclose(client.output);
	fclose(server.output);

	struct cost cost = cost_of(&(struct ibv_send_wr){.opcode = IBV_WR_RDMA_WRITE}, MESSAGE, IBV_QPT_RC, 12);
	double seconds_each = (double)cost.bytes * 8 / (LIMIT * 1e3);
	return (struct result){.error = rate * seconds_each - 1, .excuse = kept_waiting / (ITERATIONS * seconds_each)};
}

static bool is_too_slow(struct result result)
{
	return result.error < -MOST_ERROR - result.excuse;
}

// A busy machine can only slow a run. So a fast one always fails, and a slow one is excused for the time that it had no
// core. It is also tried again, since a virtual machine's own waits do not show.
TEST(ib_write_bw_runs_at_its_limit)
{
	start_agent();
	agent.software_kbps = LIMIT;
	for (enum api api = POST_SEND; api <= BUILDERS; api++) {
		struct result result = run_perftest(api);
		for (int attempt = 1; attempt < ATTEMPTS && is_too_slow(result); attempt++)
			result = run_perftest(api);
		printf("ib_write_bw by %s is %+.2f%% off its limit, and waited %.0f%% of its time for a core\n",
		       api == BUILDERS ? "ibv_wr_*" : "ibv_post_send", 100 * result.error, 100 * result.excuse);
		COMPARE(result.error, <=, MOST_ERROR);
		CHECK(!is_too_slow(result));
	}
}
#endif
