// Usage: program bare|paced CARD FIRST_SEED COUNT
//
// Runs a random verbs program for each seed, and prints all that it and the card see: each call's result, each entry
// of a send queue, and each completion. A paced run needs the library, and is its own agent, which changes the limits
// at random. It must print the same as a bare one.
#include <infiniband/mlx5dv.h>
#include <inttypes.h>

#include "requests.h"

enum { STEPS = 250, DEPTH = 31, MAX_QPS = 2 };

// The bits of send_ops_flags are those of the opcodes.
enum {
	SENDS = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
	WRITES = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
	READS = IBV_QP_EX_WITH_RDMA_READ,
	ATOMICS = IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
	INVALIDATIONS = IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_SEND_WITH_INV,
	ALL_FLAGS = IBV_SEND_SIGNALED | IBV_SEND_FENCE | IBV_SEND_SOLICITED,
};

static const struct kind {
	const char *card;
	enum ibv_qp_type type;
	uint32_t opcodes;
	uint32_t newer_opcodes; // which rdma-core 44 lacks
} kinds[] = {
    {"mlx5", IBV_QPT_RC, SENDS | WRITES | READS | ATOMICS | INVALIDATIONS, 0},
    {"mlx5", IBV_QPT_UC, SENDS | WRITES | INVALIDATIONS, 0},
    {"mlx5", IBV_QPT_UD, SENDS, 0},
    {"mlx5", IBV_QPT_XRC_SEND, SENDS | WRITES | READS | ATOMICS, 0},
    {"efa", IBV_QPT_UD, SENDS, 0},
    {"efa", IBV_QPT_DRIVER, SENDS | READS, WRITES},
    {"bnxt_re", IBV_QPT_RC, SENDS | WRITES | READS | ATOMICS, 0},
    {"bnxt_re", IBV_QPT_UD, SENDS, 0},
};

struct connection {
	struct ibv_qp *qp;
	struct ibv_qp_ex *builders; // NULL if the provider has none
	struct abilities abilities;
	uint64_t posted;    // counts requests, and gives them their wr_id
	uint64_t completed; // the requests up to this one have left the send queue
	struct slot *slot;  // in a paced run
};

static const char *card;
static bool paced;
static struct dice dice;
static struct dice agents_dice; // apart, so that the program is the same without the agent
static struct connection connections[MAX_QPS];
static uint32_t connection_count;
static uint32_t shared_kbps; // of the one bucket that QPs may share
static uint32_t posts, posts_that_left_work_waiting;

static bool card_is(const char *name)
{
	return !strcmp(card, name);
}

// The agent's part

static uint32_t choose_limit(void)
{
	const uint32_t limits[] = {0, CRAWL, CRAWL, CRAWL, 100 * MBPS, GBPS, 10 * GBPS, UINT32_MAX};
	return limits[roll(&agents_dice, sizeof(limits) / sizeof(*limits))];
}

static void change_limit(struct connection *c)
{
	c->slot->share = one_in(&agents_dice, 3);
	if (c->slot->share) {
		shared_kbps = one_in(&agents_dice, 2) ? CRAWL : 10 * GBPS;
		set_share(1, shared_kbps, 64 * KIB);
	}
	uint32_t burst = one_in(&agents_dice, 4) ? 1 + roll(&agents_dice, MIB) : 0;
	write_limit(c->slot, c->slot->birth, choose_limit(), burst, 0);
}

// An empty post has the library read its limit. It also ends after all that the library's thread has begun.
static void nudge(struct connection *c)
{
	struct ibv_send_wr *bad;
	EQUAL(ibv_post_send(c->qp, NULL, &bad), 0);
}

static void lift_limit(struct connection *c)
{
	c->slot->share = 0;
	write_limit(c->slot, c->slot->birth, 0, 0, 0);
	nudge(c);
}

static void await_held_work(struct connection *c)
{
	bool is_slow = (uint32_t)c->slot->limit < GBPS || (c->slot->share && shared_kbps < GBPS);
	if (is_slow) {
		lift_limit(c);
		change_limit(c);
	}
	AWAIT(!c->slot->waiting);
	nudge(c);
}

// The card's part

static void print_entry(uint32_t qpn, const uint8_t *entry, size_t size)
{
	uint64_t words[MAX_ENTRY / sizeof(uint64_t)];
	memcpy(words, entry, size);
	// mlx5 fences the request after an invalidation, even one that a RESET has dropped since. If the library dropped
	// it, mlx5 never saw it. Nothing is before the first request, so a fence there means nothing.
	struct mlx5_wqe_ctrl_seg *control = (struct mlx5_wqe_ctrl_seg *)words;
	if (card_is("mlx5") && be32toh(control->opmod_idx_opcode) >> 8 == 0)
		control->fm_ce_se &= ~MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE;

	printf("QP %u sends", qpn);
	for (size_t i = 0; i < size / sizeof(*words); i++)
		printf(" %" PRIx64, be64toh(words[i]));
	printf("\n");
}

// The card runs only here, so that what it finds does not depend on timing.
static void settle(void)
{
	for (uint32_t i = 0; paced && i < connection_count; i++)
		await_held_work(&connections[i]);
	card_run(print_entry);
	for (struct connection *c = connections; c < connections + connection_count; c++) {
		struct ibv_wc done;
		while (ibv_poll_cq(c->qp->send_cq, 1, &done) == 1) {
			printf("QP %u completes %" PRIu64 " with %d\n", done.qp_num, done.wr_id, done.status);
			c->completed = done.wr_id;
		}
	}
}

// What a provider writes before it refuses a request would show in the unused bytes of the next. While work is held,
// the provider has not seen the request.
static void wipe(struct connection *c)
{
	if (paced && c->slot->waiting)
		return;
	if (paced)
		nudge(c);
	card_wipe(c->qp->qp_num);
}

// The program's part

static void change_state(struct connection *c, enum ibv_qp_state state)
{
	if (paced)
		agent.software_kbps = choose_limit();
	int error = move(c->qp, state);
	printf("QP %u moves to %d: %d\n", c->qp->qp_num, state, error);
	if (!error && state == IBV_QPS_RESET)
		c->completed = c->posted;
}

static void restart(struct connection *c)
{
	for (enum ibv_qp_state state = IBV_QPS_RESET; state <= IBV_QPS_RTS; state++)
		change_state(c, state);
}

// A limited QP accepts more than its send queue holds, so only flood goes beyond that.
static void make_room(struct connection *c, uint32_t count)
{
	if (c->posted - c->completed + count > DEPTH)
		settle();
	if (c->posted - c->completed + count > DEPTH)
		restart(c);
}

static enum api choose_api(const struct connection *c)
{
	return c->builders && one_in(&dice, 2) ? BUILDERS : POST_SEND;
}

static void maybe_make_mistake(struct connection *c, struct request *request, enum api api)
{
	enum mistake mistake = roll(&dice, MISTAKES);
	if (!one_in(&dice, 8))
		return;
	// Builders cannot name an opcode that the QP lacks, and those of bnxt_re check no sizes.
	if (api == BUILDERS && (mistake == WRONG_OPCODE || card_is("bnxt_re")))
		return;
	// mlx5 refuses all batches of a QP that failed before RTS. Of two reasons to refuse, the library names the other.
	if (api == BUILDERS && c->qp->state == IBV_QPS_ERR)
		return;
	make_mistake(request, mistake, &c->abilities);
}

static int post(struct connection *c, struct request *requests, uint32_t count, enum api api)
{
	for (uint32_t i = 0; i < count; i++)
		requests[i].wr.wr_id = c->posted + 1 + i;
	uint32_t accepted = 0;
	int error;
	if (api == POST_SEND) {
		error = post_as_list(c->qp, requests, count, &accepted);
	} else {
		build_batch(c->builders, requests, count);
		error = ibv_wr_complete(c->builders);
		accepted = error ? 0 : count;
	}
	printf("QP %u takes %u of %u by %s: %d\n", c->qp->qp_num, accepted, count, api == BUILDERS ? "batch" : "list",
	       error);
	c->posted += accepted;
	spoil_inline_data(&dice);
	if (error)
		wipe(c);
	return error;
}

static void post_some(struct connection *c)
{
	enum api api = choose_api(c);
	uint32_t count = one_in(&dice, 2) ? 1 : 1 + roll(&dice, MAX_REQUESTS);
	if (api == BUILDERS && card_is("bnxt_re")) // it writes a header only for a batch's last request
		count = 1;
	make_room(c, count);

	struct request requests[MAX_REQUESTS];
	for (uint32_t i = 0; i < count; i++)
		make_request(&requests[i], &dice, &c->abilities, api);
	if (api == BUILDERS && one_in(&dice, 12)) {
		build_batch(c->builders, requests, count);
		ibv_wr_abort(c->builders);
		wipe(c);
		return;
	}
	maybe_make_mistake(c, &requests[roll(&dice, count)], api);
	post(c, requests, count, api);
	posts++;
	posts_that_left_work_waiting += paced && c->slot->waiting;
}

// With no limit, a full send queue refuses the same request.
static void flood(struct connection *c)
{
	if (paced)
		lift_limit(c);
	// The builders of mlx5 and bnxt_re spoil a queue that they find full.
	enum api api = card_is("efa") ? choose_api(c) : POST_SEND;
	struct request request;
	do
		make_request(&request, &dice, &c->abilities, api);
	while (!post(c, &request, 1, api));
	settle();
}

static void take_step(void)
{
	struct connection *c = &connections[roll(&dice, connection_count)];
	if (paced && one_in(&agents_dice, 12))
		change_limit(c);

	uint32_t choice = roll(&dice, 100);
	if (choice < 8)
		change_state(c, roll(&dice, IBV_QPS_ERR + 1));
	else if (choice < 13)
		settle();
	else if (choice < 14)
		flood(c);
	else if (choice < 45 && c->qp->state < IBV_QPS_RTS)
		change_state(c, c->qp->state + 1);
	else if (choice < 25 && c->qp->state > IBV_QPS_RTS)
		change_state(c, c->qp->state == IBV_QPS_SQD ? IBV_QPS_RTS : IBV_QPS_RESET);
	else
		post_some(c);
}

static const struct kind *choose_kind(void)
{
	for (;;) {
		const struct kind *kind = &kinds[roll(&dice, sizeof(kinds) / sizeof(*kinds))];
		if (card_is(kind->card))
			return kind;
	}
}

static void make_qp(struct connection *c, struct ibv_pd *pd, const struct kind *kind)
{
	struct ibv_qp_init_attr_ex attr = {
	    .qp_type = kind->type,
	    .cap = {DEPTH, 1, MAX_SGE, 1, MAX_INLINE},
	    .sq_sig_all = one_in(&dice, 4),
	};
	unsigned extras = kind->type == IBV_QPT_DRIVER ? roll(&dice, (WITH_HINTS | WITH_INLINE_WRITES) + 1) : 0;
	attr.send_ops_flags = kind->opcodes | kind->newer_opcodes;
	c->qp = try_qp(pd, &attr, extras);
	if (!c->qp) { // older providers lack some builders
		extras = 0;
		attr.send_ops_flags = kind->opcodes;
		c->qp = try_qp(pd, &attr, extras);
	}
	if (!c->qp) { // or all
		attr.send_ops_flags = 0;
		c->qp = try_qp(pd, &attr, extras);
	}
	CHECK(c->qp);
	c->builders = ibv_qp_to_qp_ex(c->qp);
	c->abilities = (struct abilities){
	    .type = kind->type,
	    .opcodes = kind->opcodes | (uint32_t)attr.send_ops_flags,
	    .optional_flags = card_is("efa") ? IBV_SEND_SIGNALED : ALL_FLAGS,
	    .required_flags = card_is("efa") && !attr.sq_sig_all ? IBV_SEND_SIGNALED : 0,
	    .cap = attr.cap,
	    .srd_extras = extras,
	    // The bnxt_re of rdma-core 44, which has no builders, leaves gaps between the pieces. The library joins them.
	    .inline_pieces = card_is("bnxt_re") && !c->builders ? 1 : MAX_SGE,
	};
}

static void open_connection(struct connection *c, struct ibv_pd *pd)
{
	const struct kind *kind = choose_kind();
	*c = (struct connection){0};
	make_qp(c, pd, kind);
	printf("QP %u is of type %d, %s builders\n", c->qp->qp_num, kind->type, c->builders ? "with" : "without");
	if (kind->type == IBV_QPT_UD || kind->type == IBV_QPT_DRIVER) {
		c->abilities.ah = ibv_create_ah(pd, &(struct ibv_ah_attr){.dlid = 2, .port_num = 1, .is_global = 1});
		CHECK(c->abilities.ah);
	}
	restart(c);
	if (paced) {
		CHECK(!report_of(c->qp->qp_num).unseen);
		c->slot = slot_of(c->qp);
		change_limit(c);
	}
}

static void close_connection(struct connection *c)
{
	struct ibv_cq *cq = c->qp->send_cq;
	EQUAL(ibv_destroy_qp(c->qp), 0);
	EQUAL(ibv_destroy_cq(cq), 0);
	if (c->abilities.ah)
		EQUAL(ibv_destroy_ah(c->abilities.ah), 0);
}

static void run(struct ibv_pd *pd, struct ibv_pd *thread_domain, uint64_t seed)
{
	dice.state = seed * UINT64_C(0x9e3779b97f4a7c15);
	agents_dice.state = ~dice.state;
	if (one_in(&dice, 2) && thread_domain)
		pd = thread_domain;
	printf("seed %" PRIu64 "%s\n", seed, pd == thread_domain ? ", in a thread domain" : "");
	spoil_inline_data(&dice);

	connection_count = card_is("bnxt_re") ? 1 : MAX_QPS; // see kernel/bnxt_re.c
	for (uint32_t i = 0; i < connection_count; i++)
		open_connection(&connections[i], pd);
	for (int step = 0; step < STEPS; step++)
		take_step();
	settle();
	for (uint32_t i = 0; i < connection_count; i++)
		close_connection(&connections[i]);
}

int main(int argc, char **argv)
{
	CHECK(argc == 5);
	use_own_socket(argv);
	paced = !strcmp(argv[1], "paced");
	card = argv[2];
	uint64_t first = strtoull(argv[3], NULL, 10);
	uint64_t count = strtoull(argv[4], NULL, 10);
	if (paced)
		start_agent();

	struct ibv_context *context = open_card(card);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_td *td = new_td(context);
	struct ibv_pd *thread_domain = new_parent_domain(pd, td);
	for (uint64_t seed = first; seed < first + count; seed++)
		run(pd, thread_domain, seed);
	if (td)
		CHECK(!ibv_dealloc_pd(thread_domain) && !ibv_dealloc_td(td));
	CHECK(!ibv_dealloc_pd(pd) && !ibv_close_device(context));

	if (paced)
		COMPARE(posts_that_left_work_waiting, >, posts / 10.0);
	remove_own_socket();
	return 0;
}
