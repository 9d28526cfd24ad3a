// The arithmetic, on a clock of the test's own.
#include "harness.h"

TEST(costs_are_those_of_the_manual)
{
	static const struct {
		enum ibv_qp_type type;
		enum ibv_wr_opcode opcode;
		uint32_t payload, mtu_shift, packets, bytes;
	} rows[] = {
	    {IBV_QPT_RC, IBV_WR_SEND, 64, 12, 1, 122},
	    {IBV_QPT_RC, IBV_WR_SEND, MIB, 12, 256, 1063424},
	    {IBV_QPT_RC, IBV_WR_RDMA_WRITE, 64, 12, 1, 138},
	    {IBV_QPT_RC, IBV_WR_RDMA_WRITE, MIB, 12, 256, 1063440},
	    {IBV_QPT_RC, IBV_WR_RDMA_WRITE, MIB, 10, 1024, 1107984},
	    {IBV_QPT_RC, IBV_WR_RDMA_READ, 64, 12, 1, 74 + 126},
	    {IBV_QPT_RC, IBV_WR_RDMA_READ, MIB, 12, 256, 74 + 1063432},
	    {IBV_QPT_UD, IBV_WR_SEND, 1024, 12, 1, 1090},
	    {IBV_QPT_RAW_PACKET, IBV_WR_SEND, 14 + 1400, 12, 1, 1414},
	    {IBV_QPT_DRIVER, IBV_WR_RDMA_WRITE, MIB, 12, 256, 1063440},
	    {IBV_QPT_RC, IBV_WR_SEND, 0, 12, 1, 58},
	    {IBV_QPT_RC, IBV_WR_SEND, 1, 12, 1, 62},
	    {IBV_QPT_RC, IBV_WR_RDMA_WRITE_WITH_IMM, 0, 12, 1, 78},
	    {IBV_QPT_RC, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, 12, 1, 86},
	    {IBV_QPT_RC, IBV_WR_LOCAL_INV, 0, 12, 0, 0},
	    {IBV_QPT_RC, IBV_WR_SEND, 1U << 31, 8, 1 << 23, (1U << 31) + (58 << 23)},
	};
	for (size_t i = 0; i < sizeof(rows) / sizeof(*rows); i++) {
		struct ibv_send_wr wr = {.opcode = rows[i].opcode};
		struct cost cost = cost_of(&wr, rows[i].payload, rows[i].type, rows[i].mtu_shift);
		EQUAL(cost.bytes, rows[i].bytes);
		EQUAL(cost.packets, rows[i].packets);
	}
	struct ibv_send_wr tso = {.opcode = IBV_WR_TSO, .tso = {.hdr_sz = 54, .mss = 1000}};
	EQUAL(cost_of(&tso, 2500, IBV_QPT_RAW_PACKET, 12).bytes, 2500 + 3 * 54);
}

static struct bucket limited(uint32_t kbps, uint32_t burst, uint64_t expiry)
{
	struct bucket b = UNLIMITED;
	bucket_set(&b, SECOND, kbps, burst, expiry);
	bucket_fill(&b, SECOND, false);
	return b;
}

// Sends messages of one size at one instant, as a post does, and returns their bytes.
static double spend(struct bucket *b, uint64_t now, double size, bool work_waits)
{
	double sent = 0;
	for (;;) {
		if (b->tokens < b->floor)
			bucket_fill(b, now, work_waits);
		if (!bucket_covers(b, 0))
			return sent;
		b->tokens -= size;
		sent += size;
	}
}

TEST(a_thread_that_is_woken_late_loses_nothing)
{
	const uint32_t rates[] = {MBPS, 10000, GBPS, 100 * GBPS, UINT32_MAX};
	uint64_t random = 1;
	for (size_t i = 0; i < sizeof(rates) / sizeof(*rates); i++) {
		struct bucket b = limited(rates[i], 0, 0);
		double size = rates[i] / 8.0, sent = 0; // a millisecond's worth
		uint64_t now = SECOND;
		while (now < 11 * SECOND) {
			sent += spend(&b, now, size, true);
			random = random * 6364136223846793005 + 1442695040888963407;
			now += bucket_wait(&b, 0) + (random >> 33) % (10 * MILLISECOND);
		}
		COMPARE(sent, >, rates[i] * 125.0 * 10 * 0.998);
		COMPARE(sent, <=, rates[i] * 125.0 * 10 + size);
	}
}

TEST(an_idle_qp_saves_up_one_burst)
{
	const struct {
		uint32_t named;
		double burst;
	} rows[] = {{0, 125000}, {8000, 8000}, {MIB, MIB}};
	for (size_t i = 0; i < sizeof(rows) / sizeof(*rows); i++) {
		struct bucket b = limited(GBPS, rows[i].named, 0);
		bucket_fill(&b, 2 * SECOND, false); // leaves tokens that can be spent untimed
		double sent = spend(&b, 100 * SECOND, 100, false);
		COMPARE(sent, <=, rows[i].burst + 200);
		COMPARE(sent, >=, rows[i].burst * 0.95);
	}
}

TEST(a_debt_is_repaid_at_the_new_rate)
{
	struct bucket b = limited(8, 0, 0); // a byte a millisecond
	b.tokens -= 3000;
	bucket_fill(&b, 2 * SECOND, true);
	bucket_set(&b, 2 * SECOND, 8000, 0, 0);
	EQUAL(bucket_wait(&b, 0) / MICROSECOND, 2000);
}

TEST(a_limit_ends_at_its_expiry)
{
	struct bucket b = limited(CRAWL, 0, 5 * SECOND);
	b.tokens -= MIB;
	bucket_fill(&b, 5 * SECOND - 1, true);
	CHECK(!bucket_covers(&b, 0));
	bucket_fill(&b, 5 * SECOND, true);
	CHECK(bucket_covers(&b, UINT64_MAX));
}
