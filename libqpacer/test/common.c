#include "common.h"

#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

void failed(const char *file, int line, const char *what, double got, double want)
{
	fflush(stdout);
	fprintf(stderr, "%s:%d: not so: %s (%.15g against %.15g)\n", file, line, what, got, want);
	_exit(1);
}

static const char *socket_path(void)
{
	const char *path = getenv("QPACER_SOCKET");
	CHECK(path && getenv("QPACER_TEST_DIRECTORY"));
	return path;
}

void use_own_socket(char **argv)
{
	if (getenv("QPACER_TEST_DIRECTORY"))
		return;
	char directory[] = "/tmp/qpacer-XXXXXX", path[64];
	CHECK(mkdtemp(directory));
	snprintf(path, sizeof(path), "%s/agent.sock", directory);
	setenv("QPACER_TEST_DIRECTORY", directory, 1);
	setenv("QPACER_SOCKET", path, 1);
	CHECK(execv("/proc/self/exe", argv) == 0);
}

void remove_own_socket(void)
{
	const char *directory = getenv("QPACER_TEST_DIRECTORY");
	unlink(socket_path());
	CHECK(directory && rmdir(directory) == 0);
}

const char *beside_program(const char *name)
{
	static char path[PATH_MAX];
	char program[PATH_MAX / 2] = {0};
	CHECK(readlink("/proc/self/exe", program, sizeof(program) - 1) > 0);
	snprintf(path, sizeof(path), "%s/%s", dirname(program), name);
	return path;
}

int move(struct ibv_qp *qp, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = {.qp_state = state, .path_mtu = IBV_MTU_4096, .dest_qp_num = PEER};
	return ibv_modify_qp(qp, &attr, IBV_QP_STATE | (state == IBV_QPS_RTR ? IBV_QP_PATH_MTU | IBV_QP_DEST_QPN : 0));
}

struct ibv_qp *ready(struct ibv_qp *qp)
{
	CHECK(!move(qp, IBV_QPS_INIT) && !move(qp, IBV_QPS_RTR) && !move(qp, IBV_QPS_RTS));
	return qp;
}

// The agent serves the last process that connected.

struct agent agent;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_t thread;
static int listener;
static struct memory *shared;
static struct slot *slots;
static struct report reports[4096];

void write_limit(struct slot *slot, uint64_t birth, uint32_t kbps, uint32_t burst, uint64_t expiry)
{
	slot->limit = (uint64_t)burst << 32 | kbps;
	slot->expiry = expiry;
	slot->edition = birth << 32 | (uint32_t)(slot->edition + 1);
}

static void greet(int connection)
{
	uint32_t protocol;
	int memory;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(memory))];
	struct msghdr hello = {.msg_iov = &(struct iovec){&protocol, sizeof(protocol)},
	                       .msg_iovlen = 1,
	                       .msg_control = control,
	                       .msg_controllen = sizeof(control)};
	CHECK(recvmsg(connection, &hello, 0) > 0 && protocol == PROTOCOL);
	memcpy(&memory, CMSG_DATA((struct cmsghdr *)control), sizeof(memory));
	pthread_mutex_lock(&mutex);
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
	slots = shared->slots;
	memset(reports, 0, sizeof(reports));
	pthread_mutex_unlock(&mutex);
	close(memory);
	agent.hellos++;
}

static bool hear(int connection)
{
	struct report report;
	if (recv(connection, &report, sizeof(report), 0) != sizeof(report))
		return false;
	COMPARE(report.slot, <, sizeof(reports) / sizeof(*reports));
	pthread_mutex_lock(&mutex);
	reports[report.slot] = report;
	pthread_mutex_unlock(&mutex);
	if (report.question) {
		agent.questions++;
		if (agent.software_kbps)
			write_limit(&slots[report.slot], report.birth, agent.software_kbps, 0, 0);
		struct answer answer = {report.slot, report.question,
		                        report.next.state == IBV_QPS_RTS ? agent.hardware_kbps : 0};
		send(connection, &answer, sizeof(answer), MSG_NOSIGNAL);
	}
	return true;
}

static void *serve(void *unused)
{
	struct pollfd watched[2] = {{.fd = listener, .events = POLLIN}, {.fd = -1, .events = POLLIN}};
	while (poll(watched, 2, -1) > 0 && !(watched[0].revents & POLLHUP)) {
		while (agent.stopped)
			usleep(1000);
		if (watched[0].revents) {
			watched[1].fd = accept(listener, NULL, NULL); // the one before stays open
			greet(watched[1].fd);
		} else if (!hear(watched[1].fd)) {
			close(watched[1].fd);
			watched[1].fd = -1;
		}
	}
	close(watched[1].fd);
	return unused;
}

void start_agent(void)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", socket_path());
	unlink(address.sun_path);
	listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	CHECK(!bind(listener, (struct sockaddr *)&address, sizeof(address)) && !listen(listener, 8));
	CHECK(!pthread_create(&thread, NULL, serve, NULL));
}

void kill_agent(void)
{
	shutdown(listener, SHUT_RDWR);
	pthread_join(thread, NULL);
	close(listener);
	memset(reports, 0, sizeof(reports));
}

struct report report_of(uint32_t qpn)
{
	struct report found = {0};
	pthread_mutex_lock(&mutex);
	for (size_t i = 0; i < sizeof(reports) / sizeof(*reports) && !found.birth; i++)
		if (reports[i].birth && reports[i].qpn == qpn)
			found = reports[i];
	pthread_mutex_unlock(&mutex);
	return found;
}

struct slot *slot_of(struct ibv_qp *qp)
{
	AWAIT(report_of(qp->qp_num).birth);
	return &slots[report_of(qp->qp_num).slot];
}

void set_limit(struct ibv_qp *qp, uint32_t kbps)
{
	struct slot *slot = slot_of(qp);
	write_limit(slot, slot->birth, kbps, 0, 0);
}

struct share *set_share(uint32_t place, uint32_t kbps, uint32_t depth)
{
	struct share *share = &shared->shares[place - 1];
	share->limit = (uint64_t)depth << 32 | kbps;
	share->changed_at = clock_now();
	share->edition++;
	return share;
}

void join_share(struct ibv_qp *qp, uint32_t place)
{
	struct slot *slot = slot_of(qp);
	slot->share = place;
	write_limit(slot, slot->birth, (uint32_t)slot->limit, 0, 0);
}

void jam(struct ibv_qp *qp)
{
	static struct ibv_ah nowhere;
	set_limit(qp, CRAWL);
	struct ibv_send_wr wr = {.sg_list = &(struct ibv_sge){.length = MIB}, .num_sge = 1, .opcode = IBV_WR_SEND}, *bad;
	wr.wr.ud.ah = &nowhere;
	EQUAL(ibv_post_send(qp, &wr, &bad), 0);
}
