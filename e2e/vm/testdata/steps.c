// Usage: steps DEVICE QPS BYTES PAUSE_MS together|turns
//
// A job that sends in steps for ever: each of its QPs writes BYTES, all together or one after another, and then it
// rests. It prints "BEGAN ENDED" for each step, in seconds on CLOCK_MONOTONIC.
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "connect.h"

enum { MAX_QPS = 64, MAX_BYTES = 1 << 20 };

static char memory[MAX_BYTES];

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

// It sleeps meanwhile, as the emulated machine has little time to spare.
static void await_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	while (ibv_poll_cq(cq, 1, &wc) == 0) {
		CHECK(!ibv_req_notify_cq(cq, 0));
		if (ibv_poll_cq(cq, 1, &wc))
			break;
		void *context;
		CHECK(!ibv_get_cq_event(cq->channel, &cq, &context));
		ibv_ack_cq_events(cq, 1);
	}
	CHECK(wc.status == IBV_WC_SUCCESS);
}

static void post_write(struct ibv_qp *qp, const struct ibv_mr *mr, uint32_t bytes)
{
	struct ibv_sge sge = {(uintptr_t)memory, bytes, mr->lkey};
	struct ibv_send_wr wr = {.sg_list = &sge, .num_sge = 1, .wr.rdma = {sge.addr, mr->rkey}};
	struct ibv_send_wr *bad;
	CHECK(!ibv_post_send(qp, &wr, &bad));
}

static struct ibv_context *open_device(const char *name)
{
	struct ibv_device **device = ibv_get_device_list(NULL);
	while (*device && strcmp((*device)->name, name) != 0)
		device++;
	CHECK(*device);
	return ibv_open_device(*device);
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	CHECK(argc == 6);
	long count = strtol(argv[2], NULL, 10);
	uint32_t bytes = (uint32_t)strtol(argv[3], NULL, 10);
	useconds_t pause = (useconds_t)strtol(argv[4], NULL, 10) * 1000;
	int in_turn = strcmp(argv[5], "turns") == 0;
	CHECK(count <= MAX_QPS && bytes <= MAX_BYTES);

	struct ibv_context *context = open_device(argv[1]);
	union ibv_gid gid;
	CHECK(context && !ibv_query_gid(context, 1, 1, &gid));
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, MAX_QPS, NULL, ibv_create_comp_channel(context), 0);
	CHECK(pd && cq);
	struct ibv_mr *mr = ibv_reg_mr(pd, memory, bytes, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	CHECK(mr);
	struct ibv_qp *qps[MAX_QPS];
	for (long i = 0; i < count; i++) {
		struct ibv_qp_init_attr attr = {
		    .send_cq = cq, .recv_cq = cq, .cap = {4, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
		qps[i] = ibv_create_qp(pd, &attr);
		CHECK(qps[i]);
		connect_to(ibv_modify_qp, gid, qps[i], qps[i]);
	}

	for (;;) {
		double began = now();
		for (long i = 0; i < count; i++) {
			post_write(qps[i], mr, bytes);
			if (in_turn)
				await_completion(cq);
		}
		for (long i = 0; i < count && !in_turn; i++)
			await_completion(cq);
		printf("%.6f %.6f\n", began, now());
		usleep(pause);
	}
}
