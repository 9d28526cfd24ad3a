// Usage: two_flows DEVICE [round]
//
// Loads libibverbs with dlopen and dlvsym, as NCCL does, and drives connections to itself from one thread. Over RC
// it sends numbered messages, inline and not, by both APIs, and checks each on arrival. Each SIGUSR1 starts or
// stops writes over UC, as fast as they go. With "round" it posts to the provider directly, which it can because it
// looks before the pacer has.
//
// It prints "SECONDS RC_BYTES UC_BYTES" as RC messages complete: the time on CLOCK_MONOTONIC, and the bytes so far as
// a limit counts them. At SIGTERM it fails the RC QP, and prints "flushed N" once all its work has completed.
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "connect.h"

#define VERB(name) ((__typeof__(name) *)dlvsym(verbs, #name, "IBVERBS_1.1"))

enum { DEPTH = 32, LARGE = 16384, SMALL = 48, UC_DEPTH = 2 };

static void *verbs;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static union ibv_gid gid;
static struct {
	uint32_t out[DEPTH][LARGE / 4], in[2 * DEPTH][LARGE / 4], scratch[LARGE / 4];
} memory;
static volatile sig_atomic_t stopping, writing;

static void on_signal(int number)
{
	stopping |= number == SIGTERM;
	writing ^= number == SIGUSR1;
}

static struct ibv_qp *make_qp(enum ibv_qp_type type)
{
	struct ibv_qp_init_attr_ex attr = {
	    .send_cq = cq,
	    .recv_cq = cq,
	    .cap = {.max_send_wr = DEPTH,
	            .max_recv_wr = 2 * DEPTH,
	            .max_send_sge = 1,
	            .max_recv_sge = 1,
	            .max_inline_data = SMALL},
	    .qp_type = type,
	    .sq_sig_all = 1,
	    .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
	    .pd = pd,
	    .send_ops_flags = IBV_QP_EX_WITH_SEND,
	};
	struct ibv_qp *qp = type == IBV_QPT_RC ? verbs_get_ctx(pd->context)->create_qp_ex(pd->context, &attr)
	                                       : VERB(ibv_create_qp)(pd, (struct ibv_qp_init_attr *)&attr);
	CHECK(qp);
	return qp;
}

static uint32_t size_of(uint32_t number)
{
	return number % 3 ? LARGE : SMALL;
}

static uint32_t word_of(uint32_t number, uint32_t index)
{
	return number * 2654435761U + index;
}

static void expect(struct ibv_qp *qp, uint32_t number)
{
	struct ibv_sge sge = {(uintptr_t)memory.in[number % (2 * DEPTH)], LARGE, mr->lkey};
	struct ibv_recv_wr wr = {.wr_id = number, .sg_list = &sge, .num_sge = 1}, *bad;
	CHECK(!ibv_post_recv(qp, &wr, &bad));
}

static void send_message(struct ibv_qp *qp, uint32_t number, __typeof__(ibv_post_send) *directly)
{
	// Every inline message comes from the same buffer, which the next one overwrites.
	static uint32_t small[SMALL / 4];
	uint32_t size = size_of(number), *words = size == SMALL ? small : memory.out[number % DEPTH];
	for (uint32_t i = 0; i < size / 4; i++)
		words[i] = word_of(number, i);
	unsigned flags = size == SMALL ? IBV_SEND_INLINE : 0;
	if (directly || number % 2) {
		struct ibv_sge sge = {(uintptr_t)words, size, mr->lkey};
		struct ibv_send_wr wr = {
		    .wr_id = number, .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = flags};
		struct ibv_send_wr *bad;
		CHECK(!(directly ? directly : ibv_post_send)(qp, &wr, &bad));
		return;
	}
	struct ibv_qp_ex *ex = (struct ibv_qp_ex *)qp;
	ibv_wr_start(ex);
	ex->wr_id = number;
	ex->wr_flags = flags;
	ibv_wr_send(ex);
	if (flags)
		ibv_wr_set_inline_data(ex, words, size);
	else
		ibv_wr_set_sge(ex, mr->lkey, (uintptr_t)words, size);
	CHECK(!ibv_wr_complete(ex));
}

static void write_scratch(struct ibv_qp *qp)
{
	struct ibv_sge sge = {(uintptr_t)memory.scratch, LARGE, mr->lkey};
	struct ibv_send_wr wr = {.sg_list = &sge, .num_sge = 1, .wr.rdma = {sge.addr, mr->rkey}}, *bad;
	CHECK(!ibv_post_send(qp, &wr, &bad));
}

static struct ibv_wc next_completion(void)
{
	struct ibv_wc wc;
	int found;
	while (!(found = ibv_poll_cq(cq, 1, &wc)))
		usleep(500); // the emulated machine has little time to spare
	CHECK(found == 1);
	return wc;
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	signal(SIGTERM, on_signal);
	signal(SIGUSR1, on_signal);
	verbs = dlopen("libibverbs.so.1", RTLD_NOW);
	CHECK(verbs && argc > 1);
	struct ibv_device **device = VERB(ibv_get_device_list)(NULL);
	while (*device && strcmp((*device)->name, argv[1]) != 0)
		device++;
	CHECK(*device);
	struct ibv_context *context = VERB(ibv_open_device)(*device);
	CHECK(context && !VERB(ibv_query_gid)(context, 1, 1, &gid));
	__typeof__(ibv_post_send) *directly = argc > 2 ? context->ops.post_send : NULL;
	pd = VERB(ibv_alloc_pd)(context);
	cq = VERB(ibv_create_cq)(context, 8 * DEPTH, NULL, NULL, 0);
	mr = VERB(ibv_reg_mr)(pd, &memory, sizeof(memory), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	CHECK(pd && cq && mr);

	struct ibv_qp *sender = make_qp(IBV_QPT_RC), *receiver = make_qp(IBV_QPT_RC), *writer = make_qp(IBV_QPT_UC);
	connect_to(VERB(ibv_modify_qp), gid, sender, receiver);
	connect_to(VERB(ibv_modify_qp), gid, receiver, sender);
	connect_to(VERB(ibv_modify_qp), gid, writer, writer);
	uint32_t posted = 0, completed = 0, received = 0, writes = 0;
	for (uint32_t i = 0; i < 2 * DEPTH; i++)
		expect(receiver, i);

	unsigned long long rc_bytes = 0, uc_bytes = 0;
	while (!stopping) {
		while (posted - completed < DEPTH)
			send_message(sender, posted++, directly);
		for (; writing && writes < UC_DEPTH; writes++)
			write_scratch(writer);
		struct ibv_wc wc = next_completion();
		CHECK(wc.status == IBV_WC_SUCCESS);
		if (wc.qp_num == writer->qp_num) {
			uc_bytes += LARGE + 4 * 58 + 16;
			writes--;
		} else if (wc.qp_num == receiver->qp_num) {
			CHECK(wc.wr_id == received && wc.byte_len == size_of(received));
			for (uint32_t i = 0; i < wc.byte_len / 4; i++)
				CHECK(memory.in[received % (2 * DEPTH)][i] == word_of(received, i));
			expect(receiver, received++ + 2 * DEPTH);
		} else {
			CHECK(wc.wr_id == completed);
			rc_bytes += size_of(completed) == SMALL ? SMALL + 58 : LARGE + 4 * 58;
			struct timespec now;
			clock_gettime(CLOCK_MONOTONIC, &now);
			if (++completed % 3 == 0)
				printf("%ld.%09ld %llu %llu\n", now.tv_sec, now.tv_nsec, rc_bytes, uc_bytes);
		}
	}

	CHECK(!VERB(ibv_modify_qp)(sender, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE));
	unsigned flushed = 0;
	while (completed < posted) {
		struct ibv_wc wc = next_completion();
		if (wc.qp_num == sender->qp_num) {
			CHECK(wc.wr_id == completed++);
			flushed += wc.status == IBV_WC_WR_FLUSH_ERR;
		}
	}
	printf("flushed %u\n", flushed);
	return VERB(ibv_destroy_qp)(sender);
}
