// Makes RC QPs that send nothing, in ways that perftest does not.
//
//   make_qps DEVICE hold N     N QPs. On SIGUSR1 it makes one more, and on SIGUSR2 swaps its first for a new one
//   make_qps DEVICE older N    as hold, but it destroys a QP by the command that rdma-core 22 to 29 send
//   make_qps DEVICE reset N    as hold, but on SIGUSR2 it takes its first through RESET and connects it again
//   make_qps DEVICE twins N    N QPs that look alike
//   make_qps DEVICE daemon N   N QPs, made by a thread that exits, in a process that then forks and exits
//   make_qps DEVICE churn N    N QPs, of which it keeps replacing one at random until SIGUSR1
//
// It prints "ready" when it has them, and "made QPN" for each later one. It exits 1 if any verb fails.
#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static struct ibv_pd *pd;
static struct ibv_cq *cq;
static union ibv_gid gid;
static struct ibv_qp **qps;
static int count, twins, older, destroyed;

static void require(int ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(1);
	}
}

static struct ibv_qp *connect_qp(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = {
	    .port_num = 1,
	    .path_mtu = IBV_MTU_1024,
	    .dest_qp_num = twins ? 7 : qp->qp_num,
	    .ah_attr = {.is_global = 1, .port_num = 1, .grh = {.dgid = gid, .sgid_index = 1, .hop_limit = 1}},
	};
	const int masks[] = {
	    IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
	    IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
	        IBV_QP_MIN_RNR_TIMER,
	    IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	for (int i = 0; i < 3; i++) {
		attr.qp_state = IBV_QPS_INIT + i;
		require(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[i]) == 0, "modify");
	}
	return qp;
}

static struct ibv_qp *make(void)
{
	struct ibv_qp_init_attr init = {
	    .send_cq = cq, .recv_cq = cq, .cap = {.max_send_wr = 1, .max_recv_wr = 1}, .qp_type = IBV_QPT_RC};
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	require(qp != NULL, "create");
	return connect_qp(qp);
}

static struct ibv_qp *reconnect(struct ibv_qp *qp)
{
	require(ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE) == 0, "reset");
	return connect_qp(qp);
}

static int destroy_by_command(struct ibv_qp *qp)
{
	struct ib_uverbs_destroy_qp command = {.qp_handle = qp->handle};
	struct ib_uverbs_destroy_qp_resp response;
	const struct ib_uverbs_attr attributes[] = {
	    {.attr_id = UVERBS_ATTR_WRITE_CMD, .len = 8, .data = IB_USER_VERBS_CMD_DESTROY_QP},
	    {.attr_id = UVERBS_ATTR_CORE_IN, .len = sizeof(command), .data = (uintptr_t)&command},
	    {.attr_id = UVERBS_ATTR_CORE_OUT, .len = sizeof(response), .data = (uintptr_t)&response},
	};
	union {
		struct ib_uverbs_ioctl_hdr header;
		char bytes[sizeof(struct ib_uverbs_ioctl_hdr) + sizeof(attributes)];
	} call = {.header = {.length = sizeof(call),
	                     .method_id = UVERBS_METHOD_INVOKE_WRITE,
	                     .num_attrs = 3,
	                     .driver_id = RDMA_DRIVER_RXE}};

	memcpy(call.header.attrs, attributes, sizeof(attributes));
	return ioctl(qp->context->cmd_fd, RDMA_VERBS_IOCTL, &call) ? errno : 0;
}

static void destroy(struct ibv_qp *qp)
{
	errno = older ? destroy_by_command(qp) : ibv_destroy_qp(qp);
	require(errno == 0, "destroy");
	destroyed++;
}

static void *make_all(void *unused)
{
	for (int i = 0; i < count; i++)
		qps[i] = make();
	return unused;
}

static struct ibv_context *open_device(const char *name)
{
	for (struct ibv_device **device = ibv_get_device_list(NULL); device && *device; device++)
		if (strcmp(ibv_get_device_name(*device), name) == 0)
			return ibv_open_device(*device);
	return NULL;
}

int main(int argc, char **argv)
{
	sigset_t signals;
	int number;

	require(argc == 4, "usage");
	setlinebuf(stdout);
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigaddset(&signals, SIGUSR2);
	sigprocmask(SIG_BLOCK, &signals, NULL);

	struct ibv_context *context = open_device(argv[1]);
	require(context && ibv_query_gid(context, 1, 1, &gid) == 0, "open");
	pd = ibv_alloc_pd(context);
	cq = ibv_create_cq(context, 16, NULL, NULL, 0);
	count = (int)strtol(argv[3], NULL, 10);
	twins = strcmp(argv[2], "twins") == 0;
	older = strcmp(argv[2], "older") == 0;
	qps = calloc(count, sizeof(struct ibv_qp *));
	require(count > 0 && pd && cq && qps, "allocate");

	if (strcmp(argv[2], "daemon") == 0) {
		pthread_t thread;

		require(pthread_create(&thread, NULL, make_all, NULL) == 0 && pthread_join(thread, NULL) == 0, "thread");
		if (fork() != 0)
			return 0;
	} else {
		make_all(NULL);
	}
	require(qps[0] != NULL, "make");
	puts("ready");

	if (strcmp(argv[2], "churn") == 0) {
		while (sigtimedwait(&signals, NULL, &(struct timespec){.tv_nsec = 20000000}) < 0) {
			long i = random() % count;

			destroy(qps[i]);
			qps[i] = make();
		}
		printf("destroyed %d\n", destroyed);
	}
	while (sigwait(&signals, &number) == 0) {
		if (number == SIGUSR2 && strcmp(argv[2], "reset") == 0) {
			printf("made %u\n", reconnect(qps[0])->qp_num);
			continue;
		}
		if (number == SIGUSR2)
			destroy(qps[0]);
		struct ibv_qp *qp = make();
		if (number == SIGUSR2)
			qps[0] = qp;
		printf("made %u\n", qp->qp_num);
	}
}
