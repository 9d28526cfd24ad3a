// QPs from their making to their end, and the agent's comings and goings.
#include <dirent.h>
#include <dlfcn.h>
#include <sys/wait.h>

#include "harness.h"

// Leaves three works held behind one that has gone.
static struct log *back_up(struct ibv_qp *qp)
{
	struct log *log = watch(qp);
	jam(qp);
	for (uint64_t id = 1; id <= 3; id++) {
		struct ibv_sge sge = {.length = MIB};
		struct ibv_send_wr wr = {.wr_id = id, .opcode = IBV_WR_SEND, .sg_list = &sge, .num_sge = 1}, *bad;
		EQUAL(ibv_post_send(qp, &wr, &bad), 0);
	}
	EQUAL(log->count, 1);
	return log;
}

TEST(every_way_of_making_a_qp_is_followed)
{
	start_agent();
	struct ibv_pd *pd = default_pd();
	struct ibv_qp_init_attr plain = {.qp_type = IBV_QPT_RC, .cap.max_send_wr = 8};
	struct ibv_qp_init_attr_ex attr = qp_attributes(IBV_QPT_RC, 8);
	uint64_t efa[3] = {0}, mlx5_with_flags[3] = {1};
	struct ibv_qp *qps[] = {
	    ibv_create_qp(pd, &plain),
	    ibv_create_qp_ex(pd->context, &attr),
	    efadv_create_driver_qp(pd, &plain, 0),
	    efadv_create_qp_ex(pd->context, &attr, efa, sizeof(efa)),
	    mlx5dv_create_qp(pd->context, &attr, mlx5_with_flags),
	    mlx5dv_create_qp(pd->context, &attr, NULL),
	};
	for (size_t i = 0; i < sizeof(qps) / sizeof(void *); i++) {
		struct log *log = back_up(ready(qps[i]));
		uint32_t qpn = qps[i]->qp_num;
		AWAIT(report_of(qpn).state == IBV_QPS_RTS);
		struct report report = report_of(qpn);
		CHECK(!report.unseen && !strcmp(report.device, "null0"));
		EQUAL(ibv_destroy_qp(qps[i]), 0);
		AWAIT(!report_of(qpn).birth);
		EQUAL(log->count, 1);
		free(log);
	}
	CHECK(!hnsdv_create_qp(pd->context, &attr, NULL) && errno == EOPNOTSUPP); // not this provider's
}

TEST(a_qp_that_can_be_posted_to_directly_is_reported_and_left_alone)
{
	start_agent();
	struct ibv_context *context = default_pd()->context;
	struct ibv_qp_init_attr_ex attr = qp_attributes(IBV_QPT_RC, 8), newer = attr;
	newer.send_ops_flags |= 1 << 20;
	uint64_t efa_newer[3] = {0, 0, 2}, mlx5_dc[3] = {2};
	struct ibv_qp *from_birth[] = {
	    efadv_create_qp_ex(context, &attr, efa_newer, sizeof(efa_newer)),
	    mlx5dv_create_qp(context, &attr, mlx5_dc),
	    ibv_create_qp_ex(context, &newer),
	};
	for (size_t i = 0; i < sizeof(from_birth) / sizeof(void *); i++) {
		jam(ready(from_birth[i]));
		EQUAL(post_write(from_birth[i], POST_SEND, 1, 64), 0);
		EQUAL(null_of(from_birth[i])->posted, 2);
		CHECK(report_of(from_birth[i]->qp_num).unseen);
	}

	for (int efa = 0; efa <= 1; efa++) {
		struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 8));
		struct log *log = back_up(qp);
		struct ibv_cq cq = {.context = context};
		void *objects[4] = {qp, NULL, &cq, NULL};
		EQUAL(mlx5dv_init_obj(objects, 2), 0); // only the CQ
		EQUAL(log->count, 1);
		EQUAL(efa ? efadv_query_qp_wqs(qp, objects, objects, 1) : mlx5dv_init_obj(objects, 3), 0);
		EQUAL(log->count, 4);
		AWAIT(report_of(qp->qp_num).unseen);
	}
}

TEST(a_qp_with_no_send_queue_is_reported_too)
{
	start_agent();
	struct ibv_qp *qp = ready(ibv_create_qp(default_pd(), &(struct ibv_qp_init_attr){.qp_type = IBV_QPT_RC}));
	set_limit(qp, CRAWL);
	EQUAL(post_write(qp, POST_SEND, 0, 64), ENOMEM);
}

TEST(an_unknown_providers_thread_domain_is_passed_on_and_ends_pacing)
{
	start_agent();
	struct ibv_context *context = default_pd()->context;
	struct ibv_td *td = ibv_alloc_td(context, &(struct ibv_td_init_attr){0});
	struct ibv_parent_domain_init_attr domain = {.pd = default_pd(), .td = td};
	struct null_pd *parent = (struct null_pd *)ibv_alloc_parent_domain(context, &domain);
	CHECK(td && parent && parent->td == td);
	CHECK(report_of(ready(new_qp(IBV_QPT_RC, 8))->qp_num).unseen);
	free(parent);
	free(td);
}

// There, polling changes the send queue, and would not be safe beside the library's thread.
TEST(efa_keeps_its_locks_in_a_thread_domain)
{
	start_agent();
	void *efa = dlopen(beside_program("libnull-efa.so"), RTLD_NOW);
	struct ibv_pd *pd = ibv_alloc_pd(((__typeof__(null_open) *)dlsym(efa, "null_open"))());
	struct ibv_td *td = ibv_alloc_td(pd->context, &(struct ibv_td_init_attr){0});
	struct ibv_parent_domain_init_attr domain = {.pd = pd, .td = td};
	struct null_pd *parent = (struct null_pd *)ibv_alloc_parent_domain(pd->context, &domain);
	CHECK(parent && !parent->td && domain.td == td);
	struct ibv_qp_init_attr attr = {.qp_type = IBV_QPT_RC, .cap.max_send_wr = 8, .sq_sig_all = 1};
	back_up(ready(ibv_create_qp(&parent->pd, &attr)));
	free(parent);
	free(td);
	free(pd);
}

// As a profiler would.
static __typeof__(ibv_post_send) *wrapped;
static int wrapper_calls;

static int wrapper(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	wrapper_calls++;
	return wrapped(qp, wr, bad);
}

TEST(a_provider_may_put_all_its_functions_back)
{
	start_agent();
	struct ibv_qp *qp = new_qp(IBV_QPT_RC, 8);
	null_of(qp)->modified = null_put_functions_back;
	struct log *log = back_up(ready(qp));
	EQUAL(post_write(qp, BUILDERS, 4, 64), 0);
	EQUAL(log->count, 1);
	set_limit(qp, 0);
	AWAIT(log->count == 5);
}

TEST(another_library_may_wrap_the_librarys_functions)
{
	start_agent();
	struct ibv_qp *qp = new_qp(IBV_QPT_RC, 8);
	wrapped = qp->context->ops.post_send;
	qp->context->ops.post_send = wrapper;
	back_up(ready(qp));
	EQUAL(wrapper_calls, 4);
}

TEST(a_provider_that_takes_no_locks_is_left_alone)
{
	start_agent();
	setenv("MLX5_SINGLE_THREADED", "1", 1); // too late for the library to take back
	struct ibv_pd *pd = ibv_alloc_pd(null_open());
	struct ibv_qp *qp =
	    ready(ibv_create_qp(pd, &(struct ibv_qp_init_attr){.qp_type = IBV_QPT_RC, .cap.max_send_wr = 8}));
	CHECK(report_of(qp->qp_num).unseen);
	free(pd);
}

TEST(a_qp_is_born_with_a_hardware_limit)
{
	start_agent();
	agent.hardware_kbps = 5 * GBPS;
	for (int paces = 0; paces <= 1; paces++) { // a device that refuses the rate still makes the transition
		struct ibv_qp *qp = new_qp(IBV_QPT_RC, 8);
		null_of(qp)->paces = paces;
		ready(qp);
		EQUAL(null_of(qp)->device_kbps, paces * 5 * GBPS);
		AWAIT(report_of(qp->qp_num).state == IBV_QPS_RTS);
		EQUAL(report_of(qp->qp_num).born_kbps, paces * 5 * GBPS);
	}
	EQUAL(agent.questions, 5); // two for each, and one more while the agent made up for the refusal
}

TEST(the_applications_own_rate_goes_through_and_is_reported)
{
	start_agent();
	agent.hardware_kbps = 5 * GBPS;
	struct ibv_qp *qp = new_qp(IBV_QPT_RC, 8);
	null_of(qp)->paces = true;
	CHECK(!move(qp, IBV_QPS_INIT) && !move(qp, IBV_QPS_RTR));
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTS, .rate_limit = GBPS};
	EQUAL(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_RATE_LIMIT), 0);
	EQUAL(null_of(qp)->device_kbps, GBPS);
	AWAIT(report_of(qp->qp_num).own.count == 1);
	CHECK(report_of(qp->qp_num).own.kbps == GBPS && !report_of(qp->qp_num).born_kbps);

	EQUAL(ibv_modify_qp_rate_limit(qp, &(struct ibv_qp_rate_limit_attr){2 * GBPS, 9000, 1500, 0}), 0);
	AWAIT(report_of(qp->qp_num).own.count == 2);
	struct report report = report_of(qp->qp_num);
	CHECK(report.own.kbps == 2 * GBPS && report.own.burst == 9000 && report.own.packet == 1500);
}

TEST(the_path_mtu_is_counted)
{
	start_agent();
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 8));
	EQUAL(ibv_modify_qp(qp, &(struct ibv_qp_attr){.path_mtu = IBV_MTU_1024}, IBV_QP_PATH_MTU), 0);
	EQUAL(post_write(qp, POST_SEND, 0, MIB), 0);
	EQUAL(slot_of(qp)->bytes, 1107984);
}

TEST(reset_drops_held_work_and_the_limit)
{
	start_agent();
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 8));
	struct log *log = back_up(qp);
	EQUAL(move(qp, IBV_QPS_RESET), 0);
	EQUAL(post_write(qp, POST_SEND, 8, 64), EINVAL);
	EQUAL(post_write(ready(qp), POST_SEND, 9, MIB), 0);
	EQUAL(post_write(qp, POST_SEND, 10, MIB), 0);
	EQUAL(log->count, 3);
	EQUAL(log->works[1].wr.wr_id, 9);
}

static void check_flushed(const struct log *log, uint32_t count)
{
	EQUAL(log->count, count);
	for (uint32_t i = 1; i < count; i++)
		CHECK(log->works[i].wr.wr_id == i && log->works[i].flushed);
}

TEST(err_flushes_held_work_at_once)
{
	start_agent();
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 8));
	struct log *log = back_up(qp);
	EQUAL(move(qp, IBV_QPS_ERR), 0);
	EQUAL(post_write(qp, POST_SEND, 4, MIB), 0);
	EQUAL(post_write(qp, BUILDERS, 5, MIB), 0);
	check_flushed(log, 6);
	EQUAL(slot_of(qp)->bytes, 1063424);
}

// The second provider brings a libibverbs of its own, as some Python wheels do.
TEST(a_provider_that_refuses_work_in_err_gets_it_before)
{
	start_agent();
	void *efa = dlopen(beside_program("libnull-efa.so"), RTLD_NOW);
	CHECK(efa);
	struct ibv_pd *pd = ibv_alloc_pd(((__typeof__(null_open) *)dlsym(efa, "null_open"))());
	struct ibv_qp *qp = ready(
	    ibv_create_qp(pd, &(struct ibv_qp_init_attr){.qp_type = IBV_QPT_RC, .cap.max_send_wr = 8, .sq_sig_all = 1}));
	Dl_info maker;
	CHECK(dladdr(qp->context->device, &maker) && strstr(maker.dli_fname, "efa"));
	null_of(qp)->refuses_in_err = true;
	struct log *log = back_up(qp);
	EQUAL(move(qp, IBV_QPS_ERR), 0);
	EQUAL(log->count, 4);
	free(pd);
}

TEST(a_qp_that_fails_by_itself_is_flushed)
{
	start_agent();
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 8));
	struct log *log = back_up(qp);
	null_of(qp)->device_state = IBV_QPS_ERR;
	AWAIT(log->count == 4);
	check_flushed(log, 4);
}

TEST(a_qp_that_cannot_be_destroyed_keeps_its_work)
{
	start_agent();
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 8));
	struct log *log = back_up(qp);
	null_of(qp)->busy_for = 1;
	EQUAL(ibv_destroy_qp(qp), EBUSY);
	EQUAL(post_write(qp, BUILDERS, 4, 64), 0);
	EQUAL(log->count, 1);
	set_limit(qp, 0);
	AWAIT(log->count == 5);
	EQUAL(ibv_destroy_qp(qp), 0);
	free(log);
}

TEST(closing_a_device_ends_its_qps)
{
	start_agent();
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 8));
	struct log *log = back_up(qp);
	struct slot *slot = slot_of(qp);
	uint64_t birth = slot->birth;
	EQUAL(ibv_close_device(qp->context), 0);
	write_limit(slot, birth, 0, 0, 0);
	AWAIT(!report_of(qp->qp_num).birth);
	EQUAL(log->count, 1);
	free(log);
	free(null_of(qp)->batch);
	free(qp);
}

TEST(a_new_qp_ignores_the_limit_of_the_last_in_its_slot)
{
	start_agent();
	struct ibv_qp *old = ready(new_qp(IBV_QPT_RC, 8));
	struct slot *slot = slot_of(old);
	uint64_t birth = slot->birth;
	jam(old);
	EQUAL(ibv_destroy_qp(old), 0);
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 8));
	CHECK(slot_of(qp) == slot && slot->bytes == 0);
	write_limit(slot, birth, CRAWL, 0, 0);
	for (int i = 0; i < 3; i++)
		EQUAL(post_write(qp, POST_SEND, 0, MIB), 0);
	EQUAL(null_of(qp)->posted, 3);
}

TEST(with_no_agent_nothing_waits_and_one_that_starts_later_is_told)
{
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 8));
	for (int i = 0; i < 100; i++)
		EQUAL(post_write(qp, i % 2, 0, MIB), 0);
	EQUAL(null_of(qp)->posted, 100);
	start_agent();
	EQUAL(slot_of(qp)->bytes, 100 * 1063440);
	EQUAL(report_of(qp->qp_num).state, IBV_QPS_RTS);
}

TEST(a_limit_outlasts_the_agent_and_the_next_takes_it_over)
{
	start_agent();
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 8));
	struct log *log = back_up(qp);
	kill_agent();
	ready(new_qp(IBV_QPT_RC, 8));
	EQUAL(post_write(qp, POST_SEND, 4, 64), 0);
	start_agent();
	EQUAL(slot_of(qp)->limit, CRAWL);
	EQUAL(log->count, 1);
	set_limit(qp, 0);
	AWAIT(log->count == 5);
}

TEST(a_limit_expires_with_no_agent)
{
	start_agent();
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 8));
	struct log *log = back_up(qp);
	struct slot *slot = slot_of(qp);
	kill_agent();
	uint64_t expiry = clock_now() + 200 * MILLISECOND;
	write_limit(slot, slot->birth, CRAWL, 0, expiry);
	AWAIT(log->count == 4);
	COMPARE(log->times[1], >=, expiry);
}

TEST(a_stopped_agent_is_waited_for_once_and_catches_up_later)
{
	start_agent();
	ready(new_qp(IBV_QPT_RC, 1));
	agent.stopped = true;
	static struct ibv_qp *qps[1000]; // more reports than the socket holds
	uint64_t start = clock_now();
	for (int i = 0; i < 1000; i++)
		qps[i] = ready(new_qp(IBV_QPT_RC, 1));
	COMPARE(clock_now() - start, >=, SECOND);
	COMPARE(clock_now() - start, <, 30 * SECOND);
	uint32_t gone = qps[0]->qp_num;
	EQUAL(ibv_destroy_qp(qps[0]), 0);

	agent.stopped = false;
	for (int i = 999; i > 0; i -= 37)
		AWAIT(report_of(qps[i]->qp_num).state == IBV_QPS_RTS);
	CHECK(!report_of(gone).birth);
	EQUAL(agent.hellos, 1);
	agent.software_kbps = CRAWL;
	EQUAL(slot_of(ready(new_qp(IBV_QPT_RC, 1)))->limit, CRAWL);
}

#ifndef __SANITIZE_THREAD__ // it cannot start a thread in the child of a process that had several
TEST(a_forked_child_starts_afresh)
{
	start_agent();
	struct ibv_qp *parents = ready(new_qp(IBV_QPT_RC, 8));
	struct log *log = back_up(parents);
	struct slot *slot = slot_of(parents);
	agent.software_kbps = 100 * MBPS;
	pid_t child = fork();
	if (!child) {
		struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 8));
		struct log *own = watch(qp);
		uint64_t start = clock_now();
		for (int i = 0; i < 2; i++)
			EQUAL(post_write(qp, POST_SEND, 0, MIB), 0);
		AWAIT(own->count == 2);
		COMPARE(own->times[1] - start, >=, 80 * MIB);

		EQUAL(post_write(parents, POST_SEND, 9, 64), 0); // without the parent's held work
		CHECK(log->count == 2 && log->works[1].wr.wr_id == 9);
		_exit(ibv_destroy_qp(parents));
	}
	int status;
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	EQUAL(agent.hellos, 2);
	CHECK(slot->bytes == 1063424 && slot->waiting);
	write_limit(slot, slot->birth, 0, 0, 0);
	AWAIT(log->count == 4);
}
#endif

// Adds up how often the library's thread has gone to sleep.
static long sleeps(void)
{
	long total = -1;
	DIR *tasks = opendir("/proc/self/task");
	CHECK(tasks);
	for (struct dirent *task; (task = readdir(tasks));) {
		char path[300], status[4096] = {0};
		snprintf(path, sizeof(path), "/proc/self/task/%s/status", task->d_name);
		FILE *file = fopen(path, "r");
		if (file && fread(status, 1, sizeof(status) - 1, file) && strstr(status, "Name:\tqpacer\n"))
			total = strtol(strchr(strstr(status, "\nvoluntary_ctxt"), ':') + 1, NULL, 10);
		if (file)
			fclose(file);
	}
	closedir(tasks);
	CHECK(total >= 0);
	return total;
}

static bool sleeps_on(void)
{
	long before = sleeps();
	usleep(700000); // longer than any of its timers
	return sleeps() == before;
}

TEST(idle_qps_never_wake_the_thread)
{
	start_agent();
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 8));
	struct log *log = back_up(qp);
	set_limit(qp, GBPS);
	AWAIT(log->count == 4);
	AWAIT(sleeps_on());
}
