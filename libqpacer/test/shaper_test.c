// Buckets that QPs share.
#include <sys/wait.h>

#include "harness.h"

static struct ibv_qp *sharing_qp(uint32_t place)
{
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 128));
	join_share(qp, place);
	return qp;
}

static double cost_of_write(uint32_t length)
{
	return (double)cost_of(&(struct ibv_send_wr){.opcode = IBV_WR_RDMA_WRITE}, length, IBV_QPT_RC, 12).bytes;
}

// Puts a share that crawls so far in debt that nothing more goes until its rate is raised.
static struct share *jam_share(struct ibv_qp *qp, uint32_t place)
{
	struct share *share = set_share(place, CRAWL, 0);
	EQUAL(post_write(qp, POST_SEND, 0, 64 * KIB), 0);
	return share;
}

enum { QPS = 4, EACH = 40 };

static void *write_all(void *qp)
{
	for (uint64_t id = 0; id < EACH; id++)
		EQUAL(post_write(qp, id % 2 ? POST_SEND : BUILDERS, id, 16 * KIB), 0);
	return NULL;
}

TEST(qps_on_several_threads_keep_to_their_share_together)
{
	start_agent();
	struct ibv_qp *qps[QPS];
	struct log *logs[QPS];
	for (int i = 0; i < QPS; i++) {
		qps[i] = sharing_qp(1);
		logs[i] = watch(qps[i]);
	}
	uint64_t start = clock_now();
	set_share(1, 100 * MBPS, 0);
	pthread_t threads[QPS];
	for (int i = 0; i < QPS; i++)
		CHECK(!pthread_create(&threads[i], NULL, write_all, qps[i]));
	uint64_t end = 0;
	for (int i = 0; i < QPS; i++) {
		pthread_join(threads[i], NULL);
		AWAIT(logs[i]->count == EACH);
		for (uint32_t id = 0; id < EACH; id++)
			EQUAL(logs[i]->works[id].wr.wr_id, id);
		if (logs[i]->times[EACH - 1] > end)
			end = logs[i]->times[EACH - 1];
	}
	// Each thread may have one message under way that is not paid for. A byte takes 80 ns.
	COMPARE(end - start, >=, (QPS * EACH - QPS) * cost_of_write(16 * KIB) * 80);
}

static struct {
	_Atomic uint32_t count;
	struct ibv_qp *qps[256];
} served;

static void note_served(struct null_qp *qp, const struct null_work *work)
{
	(void)work;
	served.qps[served.count] = (struct ibv_qp *)qp;
	served.count++;
}

TEST(waiting_qps_are_served_in_turn_by_bytes)
{
	start_agent();
	struct ibv_qp *large = sharing_qp(1), *half = sharing_qp(1), *small = sharing_qp(1);
	jam_share(large, 1);
	null_of(large)->observe = null_of(half)->observe = null_of(small)->observe = note_served;
	for (int i = 0; i < 10; i++)
		EQUAL(post_write(large, POST_SEND, 0, 64 * KIB), 0);
	for (int i = 0; i < 20; i++)
		EQUAL(post_write(half, BUILDERS, 0, 32 * KIB), 0);
	EQUAL(post_write(small, POST_SEND, 0, 64), 0);

	set_share(1, GBPS, 0);
	AWAIT(served.count == 31);
	CHECK(served.qps[0] == small);
	int lead = 0; // in halves
	for (int i = 1; i < 31; i++) {
		lead += served.qps[i] == large ? 2 : -1;
		COMPARE(abs(lead), <=, 2);
	}
}

TEST(a_qp_that_its_own_cap_holds_leaves_the_share_to_the_others)
{
	start_agent();
	struct ibv_qp *capped = sharing_qp(1), *other = sharing_qp(1);
	struct log *capped_log = watch(capped), *log = watch(other);
	set_share(1, GBPS, 0);
	jam(capped);
	EQUAL(post_write(capped, POST_SEND, 1, 64), 0);
	for (uint64_t id = 0; id < 50; id++)
		EQUAL(post_write(other, POST_SEND, id, 64 * KIB), 0);
	AWAIT(log->count == 50);
	EQUAL(capped_log->count, 1);
}

TEST(a_lent_share_keeps_its_depth_and_tells_when_work_waits)
{
	start_agent();
	struct ibv_qp *qp = sharing_qp(2);
	struct log *log = watch(qp);
	struct share *share = set_share(2, CRAWL, 50 * KIB);
	for (uint64_t id = 0; id < 3; id++)
		EQUAL(post_write(qp, POST_SEND, id, 16 * KIB), 0);
	EQUAL(log->count, 3);
	EQUAL(share->waited, 0);

	uint64_t start = clock_now();
	EQUAL(post_write(qp, POST_SEND, 3, 16 * KIB), 0);
	EQUAL(log->count, 3);
	EQUAL(share->waited & 1, 1);
	set_share(2, GBPS, 50 * KIB);
	AWAIT(log->count == 4 && !(share->waited & 1));
	COMPARE(share->waited >> 1, >, 0);
	COMPARE(share->waited >> 1, <=, clock_now() - start);
}

TEST(a_raise_pays_a_debt_from_when_it_was_made)
{
	start_agent();
	struct ibv_qp *qp = sharing_qp(1);
	struct log *log = watch(qp);
	jam_share(qp, 1);
	uint64_t raised = set_share(1, GBPS, 0)->changed_at;
	AWAIT(clock_now() > raised + MILLISECOND);
	EQUAL(post_write(qp, POST_SEND, 1, 64), 0);
	EQUAL(log->count, 2);
}

TEST(a_qp_that_goes_leaves_the_line)
{
	start_agent();
	struct ibv_qp *staying = sharing_qp(1), *going[4];
	struct log *log = watch(staying);
	jam_share(staying, 1);
	for (int i = 0; i < 4; i++) {
		going[i] = sharing_qp(1);
		EQUAL(post_write(going[i], POST_SEND, 0, 64), 0);
	}
	EQUAL(post_write(staying, POST_SEND, 1, KIB), 0);
	struct log *freed = watch(going[3]);

	EQUAL(ibv_destroy_qp(going[0]), 0);
	EQUAL(move(going[1], IBV_QPS_RESET), 0);
	EQUAL(move(going[2], IBV_QPS_ERR), 0);
	join_share(going[3], 0);
	AWAIT(freed->count == 1);
	EQUAL(log->count, 1);
	set_share(1, GBPS, 0);
	AWAIT(log->count == 2);
}

TEST(a_share_ends_at_its_expiry)
{
	start_agent();
	struct ibv_qp *qp = sharing_qp(1);
	struct log *log = watch(qp);
	struct share *share = jam_share(qp, 1);
	EQUAL(post_write(qp, POST_SEND, 1, MIB), 0);
	uint64_t expiry = clock_now() + 20 * MILLISECOND;
	share->expiry = expiry;
	share->edition++;
	AWAIT(log->count == 2);
	COMPARE(log->times[1], >=, expiry);
	EQUAL(post_write(qp, POST_SEND, 2, MIB), 0);
	EQUAL(log->count, 3);
}

TEST(a_child_does_not_inherit_a_share_or_its_line)
{
	start_agent();
	struct ibv_qp *qp = sharing_qp(1);
	struct log *log = watch(qp);
	jam_share(qp, 1);
	EQUAL(post_write(qp, POST_SEND, 1, 64), 0);
	pid_t child = fork();
	if (!child)
		_exit(ibv_destroy_qp(qp));
	int status = -1;
	waitpid(child, &status, 0);
	EQUAL(status, 0);
	set_share(1, GBPS, 0);
	AWAIT(log->count == 2);
}

static struct ibv_qp *neighbour;

// A new edition makes the post look at the bucket.
static void post_to_neighbour(void)
{
	set_share(1, 10 * GBPS, MIB);
	EQUAL(post_write(neighbour, POST_SEND, 0, 64), 0);
}

static void post_meanwhile(struct null_qp *qp, const struct null_work *work)
{
	(void)qp;
	(void)work;
	post_to_neighbour();
}

TEST(a_refund_is_no_debt_when_another_qp_has_seen_the_charge)
{
	start_agent();
	struct ibv_qp *qp = sharing_qp(1);
	neighbour = sharing_qp(1);
	post_to_neighbour();
	null_of(qp)->observe = post_meanwhile;
	null_of(qp)->refused_id = 9;
	struct ibv_sge sge = {.length = 64 * KIB};
	struct ibv_send_wr refused = {.wr_id = 9, .opcode = IBV_WR_RDMA_WRITE, .sg_list = &sge, .num_sge = 1};
	struct ibv_send_wr first = {.next = &refused, .opcode = IBV_WR_RDMA_WRITE}, *bad;
	EQUAL(ibv_post_send(qp, &first, &bad), EINVAL);

	post_to_neighbour();
	EQUAL(null_of(neighbour)->posted, 3);
}
