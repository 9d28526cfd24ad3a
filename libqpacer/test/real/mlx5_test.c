// What only the real libmlx5 shows.
#include <infiniband/mlx5dv.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "cards.h"

static struct ibv_pd *mlx5_pd(void)
{
	struct ibv_pd *pd = ibv_alloc_pd(open_card("mlx5"));
	CHECK(pd);
	return pd;
}

static struct ibv_pd *new_thread_domain(struct ibv_pd *pd)
{
	struct ibv_pd *parent = new_parent_domain(pd, new_td(pd->context));
	CHECK(parent);
	return parent;
}

// Checks that a QP with nothing in its send queue holds work under a limit, and delivers it afterwards.
static void check_paced(struct ibv_qp *qp)
{
	jam(qp);
	for (uint64_t id = 1; id <= 3; id++)
		EQUAL(post_write(qp, BUILDERS, id, 64), 0);
	EQUAL(card_run(NULL), 1);
	set_limit(qp, 0);
	AWAIT(!slot_of(qp)->waiting);
	EQUAL(card_run(NULL), 3);
}

// mlx5 replaces wr_complete at RTS and at RESET.
TEST(builders_work_through_every_life_of_a_qp)
{
	start_agent();
	struct ibv_qp *qp = rc_qp(mlx5_pd(), 16);
	for (int life = 0; life < 2; life++) {
		EQUAL(post_write(qp, BUILDERS, 0, 64), EINVAL);
		EQUAL(post_write(ready(qp), BUILDERS, 0, 64), 0);
		EQUAL(card_run(NULL), 1);
		check_paced(qp);
		EQUAL(move(qp, IBV_QPS_RESET), 0);
	}
}

TEST(a_qp_may_change_state_while_a_batch_is_open)
{
	struct ibv_qp *qp = ready(rc_qp(mlx5_pd(), 16));
	struct ibv_qp_ex *ex = ibv_qp_to_qp_ex(qp);
	ibv_wr_start(ex);
	ibv_wr_rdma_write(ex, 0, 0);
	ibv_wr_set_sge(ex, 0, 0, 64);
	EQUAL(move(qp, IBV_QPS_RTS), 0);
	EQUAL(ibv_wr_complete(ex), 0);
	EQUAL(card_run(NULL), 1);
}

static atomic_bool posting_is_over;

static void *modify_again_and_again(void *qp)
{
	while (!posting_is_over) {
		EQUAL(move(qp, IBV_QPS_RTS), 0);
		usleep(1);
	}
	return NULL;
}

TEST(one_thread_may_modify_a_qp_while_another_posts)
{
	struct ibv_qp *qp = ready(rc_qp(mlx5_pd(), 64));
	struct ibv_qp_ex *ex = ibv_qp_to_qp_ex(qp);
	pthread_t modifier;
	CHECK(!pthread_create(&modifier, NULL, modify_again_and_again, qp));
	for (int round = 0; round < 3000; round++) {
		for (int i = 1; i <= 32; i++) {
			ex->wr_flags = i == 32 ? IBV_SEND_SIGNALED : 0;
			EQUAL(post_write(qp, BUILDERS, i, 64), 0);
		}
		EQUAL(card_run(NULL), 32);
		EQUAL(ibv_poll_cq(qp->send_cq, 1, &(struct ibv_wc){0}), 1);
	}
	posting_is_over = true;
	pthread_join(modifier, NULL);
}

// mlx5dv_devx_qp_modify is one way to such a change.
TEST(builders_work_after_a_state_change_that_the_library_did_not_see)
{
	start_agent();
	struct ibv_qp *qp = rc_qp(mlx5_pd(), 16);
	__typeof__(ibv_modify_qp) *modify = (void *)qp->context->ops._compat_modify_qp;
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		EQUAL(modify(qp, &(struct ibv_qp_attr){.qp_state = state}, IBV_QP_STATE), 0);
	check_paced(qp);
}

static void *register_of(struct ibv_qp *qp)
{
	struct mlx5dv_qp inside = {0};
	EQUAL(mlx5dv_init_obj(&(struct mlx5dv_obj){.qp = {qp, &inside}}, MLX5DV_OBJ_QP), 0);
	return inside.bf.reg;
}

// Each of UCX's workers writes to its domain's register with no lock.
TEST(each_thread_domain_has_a_register_of_its_own)
{
	enum { DOMAINS = 32 };
	struct ibv_pd *pd = mlx5_pd();
	void *registers[DOMAINS];
	for (int i = 0; i < DOMAINS; i++) {
		struct ibv_pd *domain = new_thread_domain(pd);
		registers[i] = register_of(rc_qp(domain, 4));
		CHECK(register_of(rc_qp(domain, 4)) == registers[i]);
		for (int earlier = 0; earlier < i; earlier++)
			CHECK(registers[earlier] != registers[i]);
	}
}

static struct slot *neighbour;

// The application is stopped in its write to the register. If the library's thread writes there too, the process dies.
static void linger_at_register(int signal)
{
	(void)signal;
	write_limit(neighbour, neighbour->birth, 0, 0, 0);
	usleep(300000); // the thread reads a limit every 0.1 s
	card_protect_registers(PROT_READ | PROT_WRITE);
}

TEST(the_thread_keeps_off_a_domains_register_while_the_application_writes_it)
{
	start_agent();
	struct ibv_pd *domain = new_thread_domain(mlx5_pd());
	struct ibv_qp *limited = ready(rc_qp(domain, 16));
	struct ibv_qp *busy = ready(rc_qp(domain, 16));
	for (enum api api = POST_SEND; api <= BUILDERS; api++) {
		jam(limited);
		EQUAL(post_write(limited, api, 1, 64), 0);
		neighbour = slot_of(limited);
		CHECK(neighbour->waiting);

		CHECK(!sigaction(SIGSEGV, &(struct sigaction){.sa_handler = linger_at_register}, NULL));
		card_protect_registers(PROT_NONE);
		EQUAL(post_write(busy, api, 2, 64), 0);
		AWAIT(!neighbour->waiting);
		EQUAL(card_run(NULL), 3);
	}
}

TEST(a_domain_whose_register_the_application_has_is_left_alone)
{
	start_agent();
	struct ibv_pd *pd = mlx5_pd();
	struct ibv_pd *domain = new_thread_domain(pd);
	struct ibv_qp *earlier = ready(rc_qp(domain, 16));
	jam(earlier);
	EQUAL(post_write(earlier, BUILDERS, 1, 64), 0);

	register_of(rc_qp(domain, 16));
	EQUAL(card_run(NULL), 2);
	struct ibv_qp *later = ready(rc_qp(domain, 16));
	AWAIT(report_of(earlier->qp_num).unseen && report_of(later->qp_num).unseen);
	check_paced(ready(rc_qp(new_thread_domain(pd), 16)));
}

TEST(parents_of_one_thread_domain_share_its_fate_and_its_end)
{
	start_agent();
	struct ibv_pd *pd = mlx5_pd();
	for (int life = 0; life < 2; life++) { // the second may get the first's addresses
		struct ibv_td *td = new_td(pd->context);
		struct ibv_pd *parents[] = {new_parent_domain(pd, td), new_parent_domain(pd, td)};
		struct ibv_qp *qps[] = {ready(rc_qp(parents[0], 16)), rc_qp(parents[1], 16)};
		check_paced(qps[0]);
		register_of(qps[1]);
		AWAIT(report_of(qps[0]->qp_num).unseen);

		for (int i = 0; i < 2; i++) {
			uint32_t qpn = qps[i]->qp_num;
			EQUAL(ibv_dealloc_td(td), EBUSY);
			EQUAL(ibv_dealloc_pd(parents[i]), EBUSY);
			struct ibv_cq *cq = qps[i]->send_cq;
			EQUAL(ibv_destroy_qp(qps[i]), 0);
			EQUAL(ibv_destroy_cq(cq), 0);
			EQUAL(ibv_dealloc_pd(parents[i]), 0);
			AWAIT(!report_of(qpn).birth);
		}
		EQUAL(ibv_dealloc_td(td), 0);
	}
	struct ibv_context *context = pd->context;
	EQUAL(ibv_dealloc_pd(pd), 0);
	EQUAL(ibv_close_device(context), 0);
}

// The sanitizers keep blocks of different sizes on different pages, and need their own to be in the child.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
// After ibv_fork_init, a child lacks every page that a registered buffer touches.
TEST(a_child_starts_when_registered_buffers_are_all_over_the_heap)
{
	EQUAL(ibv_fork_init(), 0);
	start_agent();
	struct ibv_pd *pd = mlx5_pd();
	char *first = malloc(4 * KIB);
	for (int i = 0; i < 8; i++) {
		struct ibv_qp *qp = ready(rc_qp(i % 2 ? new_thread_domain(pd) : pd, 16));
		jam(qp);
		EQUAL(post_write(qp, BUILDERS, 1, 64), 0);
	}
	char *last = malloc(64 * KIB);
	CHECK(first < last);
	// The C library's own child handler needs the first page.
	CHECK(ibv_reg_mr(pd, first + 4 * KIB - 1, last - first, IBV_ACCESS_LOCAL_WRITE));

	pid_t child = fork();
	if (!child) {
		execlp("true", "true", NULL);
		_exit(1);
	}
	int status = -1;
	EQUAL(waitpid(child, &status, 0), child);
	EQUAL(status, 0);
}
#endif
