// perftest's own ib_write_bw, on the real libmlx5. It is not built with the sanitizers, so it cannot load their builds.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#include <netinet/in.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "cards.h"

#define MOST_ERROR 0.02

enum { LIMIT = GBPS, MESSAGE = 64 * KIB, ATTEMPTS = 5 };

struct end {
	pid_t pid;
	FILE *output;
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
	char *arguments[12] = {"ib_write_bw",    "--ib-dev=mlx5_0", "--size=65536", "--iters=3000",
	                       "--report_gbits", "--CPU-freq",      port_option};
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

static void await_success(struct end end)
{
	int status = -1;
	EQUAL(waitpid(end.pid, &status, 0), end.pid);
	EQUAL(status, 0);
	rewind(end.output);
}

// Returns the average that perftest reports, in kbps of payload.
static double run_perftest(enum api api)
{
	uint16_t port = free_port();
	struct end server = start(false, port, api);
	AWAIT(is_listening(port));
	struct end client = start(true, port, api);
	await_success(client);
	await_success(server);

	double gbps = 0;
	bool used_builders = false;
	for (char line[256]; fgets(line, sizeof(line), client.output);) {
		if (strstr(line, "ibv_wr* API"))
			used_builders = strstr(line, ": ON");
		// The columns are size, iterations, peak, average and millions of messages a second, which has most digits.
		char *rest = line;
		if (strtod(line, &rest) != MESSAGE)
			continue;
		for (int column = 0; column < 3; column++)
			strtod(rest, &rest);
		gbps = strtod(rest, NULL) * MESSAGE * 8 / 1000;
	}
	EQUAL(used_builders, api == BUILDERS);
	fclose(client.output);
	fclose(server.output);
	return gbps * GBPS;
}

// A busy machine can only slow a run, so a slow one is tried again. A fast one fails at once.
TEST(ib_write_bw_runs_at_its_limit)
{
	start_agent();
	agent.software_kbps = LIMIT;
	struct ibv_send_wr write = {.opcode = IBV_WR_RDMA_WRITE};
	double with_headers = (double)cost_of(&write, MESSAGE, IBV_QPT_RC, 12).bytes / MESSAGE;
	for (enum api api = POST_SEND; api <= BUILDERS; api++) {
		double error = -1;
		for (int attempt = 0; attempt < ATTEMPTS && error < -MOST_ERROR; attempt++)
			error = run_perftest(api) * with_headers / LIMIT - 1;
		printf("ib_write_bw by %s is %+.2f%% off its limit\n", api == BUILDERS ? "ibv_wr_*" : "ibv_post_send",
		       100 * error);
		COMPARE(fabs(error), <=, MOST_ERROR);
	}
}
#endif
