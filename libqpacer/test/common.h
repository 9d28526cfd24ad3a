// What all tests and the benchmark share, whatever the provider: checks, verbs and a stand-in for the agent.
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../qp.h"

_Noreturn void failed(const char *file, int line, const char *what, double got, double want);

#define CHECK(condition) ((condition) ? (void)0 : failed(__FILE__, __LINE__, #condition, 0, 1))
#define COMPARE(got, relation, want)                                               \
	do {                                                                           \
		double got_ = (double)(got), want_ = (double)(want);                       \
		if (!(got_ relation want_))                                                \
			failed(__FILE__, __LINE__, #got " " #relation " " #want, got_, want_); \
	} while (0)
#define EQUAL(got, want) COMPARE(got, ==, want)

// Waits for another thread to bring something about, for far longer than a busy machine needs.
#define AWAIT(condition)                                                           \
	for (uint64_t deadline = clock_now() + 20 * SECOND; !(condition); usleep(200)) \
	clock_now() < deadline ? (void)0 : failed(__FILE__, __LINE__, "in time: " #condition, 0, 1)

// Each test runs in a process of its own.
void add_test(const char *name, void (*run)(void));
#define TEST(name)                                            \
	static void name(void);                                   \
	__attribute__((constructor)) static void add_##name(void) \
	{                                                         \
		add_test(#name, name);                                \
	}                                                         \
	static void name(void)

enum { KIB = 1 << 10, MIB = 1 << 20, MBPS = 1000, GBPS = 1000000 };

// At this rate one message of 1 MiB keeps all that follows it waiting for hours.
enum { CRAWL = 1 };

// Starts the program again with QPACER_SOCKET in a new directory, unless that has been done.
void use_own_socket(char **argv);
void remove_own_socket(void);

// The path of a file in this program's folder. It lasts until the next call.
const char *beside_program(const char *name);

// QPs

// The QP that all are connected to.
enum { PEER = 7 };

enum api { POST_SEND, BUILDERS };

struct ibv_qp *ready(struct ibv_qp *qp); // takes it to RTS
int move(struct ibv_qp *qp, enum ibv_qp_state state);

static inline int post_write(struct ibv_qp *qp, enum api api, uint64_t id, uint32_t length)
{
	if (api == POST_SEND) {
		struct ibv_sge sge = {.length = length};
		struct ibv_send_wr wr = {.wr_id = id, .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE}, *bad;
		return ibv_post_send(qp, &wr, &bad);
	}
	struct ibv_qp_ex *ex = (struct ibv_qp_ex *)qp;
	ibv_wr_start(ex);
	ex->wr_id = id;
	ibv_wr_rdma_write(ex, 0, 0);
	ibv_wr_set_sge(ex, 0, 0, length);
	return ibv_wr_complete(ex);
}

// The agent

struct agent {
	// A QP is born with these.
	_Atomic uint32_t software_kbps, hardware_kbps;
	atomic_bool stopped; // it reads nothing meanwhile
	_Atomic uint32_t hellos, questions;
};
extern struct agent agent;

void start_agent(void);
void kill_agent(void);
// Returns the last report of a QP. Its birth is 0 if the agent does not know the QP.
struct report report_of(uint32_t qpn);
// These wait until the agent knows the QP.
struct slot *slot_of(struct ibv_qp *qp);
void set_limit(struct ibv_qp *qp, uint32_t kbps);
void write_limit(struct slot *slot, uint64_t birth, uint32_t kbps, uint32_t burst, uint64_t expiry);
// Shares are counted from 1, and are there once the agent knows a QP.
struct share *set_share(uint32_t place, uint32_t kbps, uint32_t depth);
void join_share(struct ibv_qp *qp, uint32_t place);
// Limits the QP to a CRAWL and spends what it has, with work whose wr_id is 0.
void jam(struct ibv_qp *qp);
