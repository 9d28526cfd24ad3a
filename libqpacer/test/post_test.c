// Posting, by both APIs.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "harness.h"

#define EACH_API(api) for (enum api api = POST_SEND; (api) <= BUILDERS; (api)++)

static void check_order(const struct log *log, uint32_t count)
{
	AWAIT(log->count >= count);
	EQUAL(log->count, count);
	for (uint32_t i = 0; i < count; i++)
		EQUAL(log->works[i].wr.wr_id, i);
}

TEST(work_goes_in_order_and_no_faster_than_the_limit)
{
	start_agent();
	agent.software_kbps = 100 * MBPS;
	EACH_API(api)
	{
		struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 16));
		struct log *log = watch(qp);
		uint64_t start = clock_now();
		for (uint64_t id = 0; id < 100; id++) // round the ring several times
			AWAIT(post_write(qp, api, id, 16 * KIB) == 0);
		check_order(log, 100);
		const double bytes = 16 * KIB + 4 * 58 + 16;
		for (uint32_t i = 0; i < 100; i++)
			COMPARE(log->times[i] - start, >=, i * bytes * 80); // 80 ns a byte
		AWAIT(slot_of(qp)->bytes == 100 * bytes);
		EQUAL(slot_of(qp)->packets, 400);
	}
}

TEST(a_list_is_paced_message_by_message)
{
	start_agent();
	agent.software_kbps = CRAWL;
	EACH_API(api)
	{
		struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 8));
		struct ibv_qp_ex *ex = (struct ibv_qp_ex *)qp;
		struct log *log = watch(qp);
		struct ibv_send_wr list[4], *bad;
		struct ibv_sge sge = {.length = MIB};
		if (api == BUILDERS)
			ibv_wr_start(ex);
		for (uint32_t i = 0; i < 4; i++) {
			list[i] =
			    (struct ibv_send_wr){.wr_id = i, .next = i < 3 ? &list[i + 1] : NULL, .sg_list = &sge, .num_sge = 1};
			if (api == BUILDERS) {
				ex->wr_id = i;
				ibv_wr_rdma_write(ex, 0, 0);
				ibv_wr_set_sge(ex, 0, 0, MIB);
			}
		}
		EQUAL(api == BUILDERS ? ibv_wr_complete(ex) : ibv_post_send(qp, list, &bad), 0);
		check_order(log, 1);
		CHECK(slot_of(qp)->waiting);
		set_limit(qp, 0);
		check_order(log, 4);
		AWAIT(!slot_of(qp)->waiting);
	}
}

TEST(a_limited_qp_does_not_hold_up_another)
{
	start_agent();
	struct ibv_qp *slow = ready(new_qp(IBV_QPT_RC, 8)), *paced = ready(new_qp(IBV_QPT_RC, 64));
	struct log *slow_log = watch(slow), *log = watch(paced);
	jam(slow);
	set_limit(paced, GBPS);
	EQUAL(post_write(slow, POST_SEND, 1, 64), 0);
	for (uint64_t id = 0; id < 50; id++)
		EQUAL(post_write(paced, POST_SEND, id, 64 * KIB), 0);
	check_order(log, 50);
	EQUAL(slow_log->count, 1);
}

// Posts one of each operation through the builders, from buffers that are spoilt straight afterwards.
static uint32_t build_everything(struct ibv_qp *qp)
{
	struct ibv_qp_ex *ex = (struct ibv_qp_ex *)qp;
	char text[] = "inline data";
	struct ibv_sge list[] = {{1, 2, 3}, {4, 5, 6}};
	uint32_t id = 0;
#define NEXT(call) (ex->wr_id = ++id, ex->wr_flags = id % 2 ? IBV_SEND_SIGNALED : IBV_SEND_FENCE, call)
	ibv_wr_start(ex);
	NEXT(ibv_wr_send(ex)), ibv_wr_set_inline_data(ex, text, 6);
	NEXT(ibv_wr_send_imm(ex, 7)), ibv_wr_set_inline_data_list(ex, 2, (struct ibv_data_buf[]){{text + 7, 4}, {text, 2}});
	NEXT(ibv_wr_send_inv(ex, 8)), ibv_wr_set_sge_list(ex, 2, list);
	NEXT(ibv_wr_rdma_write(ex, 9, 10)), ibv_wr_set_sge(ex, 11, 12, 13);
	NEXT(ibv_wr_rdma_write_imm(ex, 14, 15, 16)), ibv_wr_set_sge_list(ex, 0, NULL);
	NEXT(ibv_wr_rdma_read(ex, 17, 18)), ibv_wr_set_sge(ex, 19, 20, 21);
	NEXT(ibv_wr_atomic_cmp_swp(ex, 22, 24, 25, 26)), ibv_wr_set_sge(ex, 27, 28, 8);
	NEXT(ibv_wr_atomic_fetch_add(ex, 29, 32, 33)), ibv_wr_set_sge(ex, 34, 35, 8);
	NEXT(ibv_wr_local_inv(ex, 36));
	NEXT(null_of(qp)->later.atomic_write(ex, 37, 40, text));
	NEXT(null_of(qp)->later.flush(ex, 41, 42, 43, 1, 2));
	memset(text, 'x', sizeof(text));
	memset(list, 0xff, sizeof(list));
	EQUAL(ibv_wr_complete(ex), 0);
	ibv_wr_start(ex);
	EQUAL(ex->wr_id, id);
	ibv_wr_abort(ex);
	return id;
}

static void check_same(const struct null_work *got, const struct null_work *want)
{
	EQUAL(got->wr.wr_id, want->wr.wr_id);
	EQUAL(got->wr.opcode, want->wr.opcode);
	EQUAL(got->wr.send_flags, want->wr.send_flags);
	EQUAL(got->wr.imm_data, want->wr.imm_data);
	EQUAL(got->length, want->length);
	EQUAL(got->wr.wr.rdma.remote_addr, want->wr.wr.rdma.remote_addr);
	EQUAL(got->wr.wr.rdma.rkey, want->wr.wr.rdma.rkey);
	if (want->wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || want->wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		EQUAL(got->wr.wr.atomic.rkey, want->wr.wr.atomic.rkey);
		EQUAL(got->wr.wr.atomic.swap, want->wr.wr.atomic.swap);
	}
	CHECK(!memcmp(got->bytes, want->bytes, sizeof(got->bytes)));
	CHECK(want->wr.send_flags & IBV_SEND_INLINE || !memcmp(got->sge, want->sge, sizeof(got->sge)));
}

TEST(built_work_reaches_the_provider_as_it_would_without_the_library)
{
	start_agent();
	struct ibv_context *unfollowed = null_open(); // it has no protection domain of its own
	struct ibv_qp_init_attr_ex attr = qp_attributes(IBV_QPT_RC, 16);
	struct ibv_qp *bare = ready(ibv_create_qp_ex(unfollowed, &attr));
	struct ibv_qp *free_running = ready(new_qp(IBV_QPT_RC, 16)), *jammed = ready(new_qp(IBV_QPT_RC, 16));
	jam(jammed);
	struct log *want = watch(bare), *at_once = watch(free_running), *later = watch(jammed);

	uint32_t count = build_everything(bare);
	build_everything(free_running);
	build_everything(jammed);
	EQUAL(at_once->count, count);
	EQUAL(later->count, 0);
	set_limit(jammed, 0);
	AWAIT(later->count == count);
	for (uint32_t i = 0; i < count; i++) {
		check_same(&at_once->works[i], &want->works[i]);
		check_same(&later->works[i], &want->works[i]);
	}
	AWAIT(slot_of(jammed)->bytes == slot_of(free_running)->bytes + 1063424);
	ibv_destroy_qp(bare);
	ibv_close_device(unfollowed);
	free(want);
}

TEST(held_work_is_a_copy)
{
	start_agent();
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_RAW_PACKET, 8));
	jam(qp);
	struct log *log = watch(qp);
	char text[] = "inline data";
	struct ibv_sge pieces[] = {{(uintptr_t)text + 7, 4, 0}, {(uintptr_t)text, 6, 0}},
	               gathered[] = {{1, 2, 3}, {4, 5, 6}};
	struct ibv_send_wr list[] =
	    {
	        {.wr_id = 0,
	         .next = &list[1],
	         .opcode = IBV_WR_SEND,
	         .sg_list = pieces,
	         .num_sge = 2,
	         .send_flags = IBV_SEND_INLINE},
	        {.wr_id = 1, .opcode = IBV_WR_TSO, .sg_list = gathered, .num_sge = 2, .tso = {text, 6, 1400}},
	    },
	                   *bad;
	EQUAL(ibv_post_send(qp, list, &bad), 0);
	struct ibv_qp_ex *ex = (struct ibv_qp_ex *)qp;
	ibv_wr_start(ex);
	ex->wr_id = 2;
	ibv_wr_send_tso(ex, text + 7, 4, 1200);
	ibv_wr_set_sge(ex, 0, 0, 5000);
	EQUAL(ibv_wr_complete(ex), 0);
	memset(text, 'x', sizeof(text));
	memset(gathered, 0, sizeof(gathered));
	memset(list, 0, sizeof(list));

	EQUAL(log->count, 0);
	set_limit(qp, 0);
	check_order(log, 3);
	CHECK(!strcmp(log->works[0].bytes, "datainline"));
	CHECK(!strcmp(log->works[1].bytes, "inline") && log->works[1].sge[1].lkey == 6);
	CHECK(!strcmp(log->works[2].bytes, "data") && log->works[2].wr.tso.mss == 1200);
}

TEST(a_full_send_queue_refuses_work)
{
	start_agent();
	EACH_API(api)
	{
		struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 4));
		struct log *log = watch(qp);
		jam(qp);
		for (uint64_t id = 1; id <= 3; id++)
			EQUAL(post_write(qp, api, id, 64), 0);

		// Of two that do not both fit, a batch takes neither and a list takes the first.
		struct ibv_qp_ex *ex = (struct ibv_qp_ex *)qp;
		ibv_wr_start(ex);
		ibv_wr_send(ex);
		ibv_wr_send(ex);
		EQUAL(ibv_wr_complete(ex), ENOMEM);
		struct ibv_send_wr second = {.wr_id = 99}, first = {.wr_id = 4, .next = &second}, *bad = NULL;
		EQUAL(ibv_post_send(qp, &first, &bad), ENOMEM);
		CHECK(bad == &second);
		EQUAL(post_write(qp, api, 99, 64), ENOMEM);

		set_limit(qp, 0);
		check_order(log, 5);
	}
}

TEST(held_work_waits_for_room_in_the_providers_queue)
{
	start_agent();
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 4));
	struct log *log = watch(qp);
	null_of(qp)->stalled = true;
	jam(qp);
	for (uint64_t id = 1; id <= 4; id++)
		EQUAL(post_write(qp, POST_SEND, id, 64), 0);
	set_limit(qp, 0);
	check_order(log, 4);
	EQUAL(post_write(qp, POST_SEND, 5, 64), 0);
	null_of(qp)->stalled = false;
	check_order(log, 6);
}

TEST(bad_work_gets_the_providers_own_error_and_costs_nothing)
{
	start_agent();
	struct ibv_qp *qp = new_qp(IBV_QPT_RC, 8);
	struct log *log = watch(qp);
	set_limit(qp, CRAWL);
	EQUAL(post_write(qp, POST_SEND, 9, MIB), EINVAL); // not yet in RTS
	EQUAL(post_write(qp, BUILDERS, 9, MIB), EINVAL);
	EQUAL(slot_of(qp)->bytes + slot_of(qp)->packets, 0);

	jam(ready(qp));
	struct ibv_sge many[NULL_MAX_SGE + 1] = {{.length = NULL_MAX_INLINE + 1}};
	struct ibv_send_wr wrong = {.sg_list = many, .num_sge = NULL_MAX_SGE + 1}, good = {.wr_id = 1, .next = &wrong},
	                   *bad;
	EQUAL(ibv_post_send(qp, &good, &bad), E2BIG);
	CHECK(bad == &wrong);
	wrong = (struct ibv_send_wr){.sg_list = many, .num_sge = 1, .send_flags = IBV_SEND_INLINE};
	EQUAL(ibv_post_send(qp, &wrong, &bad), EMSGSIZE);

	struct ibv_qp_ex *ex = (struct ibv_qp_ex *)qp;
	for (int mistake = 0; mistake < 4; mistake++) {
		ibv_wr_start(ex);
		for (int i = 0; i < (mistake == 0 ? 20 : 1); i++)
			ibv_wr_send(ex);
		if (mistake == 1)
			ibv_wr_set_sge_list(ex, NULL_MAX_SGE + 1, many);
		if (mistake == 2)
			ibv_wr_set_inline_data(ex, many, NULL_MAX_INLINE + 1);
		if (mistake == 3)
			ibv_wr_abort(ex);
		else
			EQUAL(ibv_wr_complete(ex), mistake == 0 ? ENOMEM : ENOSPC); // as soft-RoCE does
	}
	set_limit(qp, 0);
	EQUAL(post_write(qp, BUILDERS, 2, 0), 0);
	check_order(log, 3);
	EQUAL(slot_of(qp)->bytes, 1063424 + 74 + 74);
}

TEST(the_accepted_part_of_a_list_is_counted)
{
	start_agent();
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 8));
	struct ibv_send_wr refused = {.wr_id = 7}, good = {.next = &refused}, *bad;
	null_of(qp)->refused_id = 7;
	EQUAL(ibv_post_send(qp, &good, &bad), EINVAL);
	EQUAL(slot_of(qp)->bytes, 74);
	EQUAL(slot_of(qp)->packets, 1);
}

TEST(held_work_that_the_provider_refuses_fails_the_qp)
{
	start_agent();
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 8));
	struct log *log = watch(qp);
	null_of(qp)->refused_id = 2;
	jam(qp);
	for (uint64_t id = 1; id <= 3; id++)
		EQUAL(post_write(qp, POST_SEND, id, 64), 0);
	set_limit(qp, 0);
	check_order(log, 4);
	CHECK(!log->works[1].flushed && log->works[2].flushed && log->works[3].flushed);
}

TEST(a_bind_keeps_its_place_in_the_queue)
{
	start_agent();
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_RC, 8));
	struct ibv_qp_ex *ex = (struct ibv_qp_ex *)qp;
	struct ibv_mw window = {.context = qp->context, .type = IBV_MW_TYPE_1};
	struct log *log = watch(qp);
	jam(qp);
	EQUAL(post_write(qp, POST_SEND, 1, 64), 0);
	EQUAL(ibv_bind_mw(qp, &window, &(struct ibv_mw_bind){.wr_id = 2}), 0);
	EQUAL(post_write(qp, POST_SEND, 3, 64), 0);
	ibv_wr_start(ex);
	ex->wr_id = 4;
	ibv_wr_bind_mw(ex, &window, 5, &(struct ibv_mw_bind_info){.length = 6});
	EQUAL(ibv_wr_complete(ex), 0);
	EQUAL(post_write(qp, POST_SEND, 5, 64), 0); // the debt stands
	check_order(log, 5);
	CHECK(log->works[4].wr.bind_mw.rkey == 5 && log->works[4].wr.bind_mw.bind_info.length == 6);
}

static struct ibv_ah *new_ah(void)
{
	struct ibv_ah *ah = calloc(1, sizeof(*ah));
	ah->context = default_pd()->context;
	return ah;
}

TEST(an_address_handle_may_be_destroyed_once_its_work_is_posted)
{
	start_agent();
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_UD, 8));
	struct ibv_ah *handles[] = {new_ah(), new_ah()};
	struct log *log = watch(qp);
	jam(qp);
	for (uint32_t i = 0; i < 2; i++) {
		struct ibv_send_wr wr = {.wr_id = i + 1, .opcode = IBV_WR_SEND, .wr.ud = {handles[i], 70 + i, 0}}, *bad;
		EQUAL(ibv_post_send(qp, &wr, &bad), 0);
	}
	EQUAL(ibv_destroy_ah(handles[0]), 0);
	check_order(log, 2);
	EQUAL(ibv_destroy_ah(handles[1]), 0);
	check_order(log, 3);
	EQUAL(log->works[2].remote_qpn, 71);
}

static void build_srd_write(struct ibv_qp_ex *ex, struct ibv_ah *ah)
{
	ibv_wr_rdma_write(ex, 5, 6);
	ibv_wr_set_sge(ex, 0, 0, 64);
	ibv_wr_set_ud_addr(ex, ah, 70, 0);
}

// libfabric leaves a batch open from one call to the next when it is told that more will follow.
TEST(srd_writes_are_released_even_while_a_batch_stays_open)
{
	start_agent();
	struct ibv_qp *qp = ready(new_qp(IBV_QPT_DRIVER, 8));
	struct ibv_qp_ex *ex = (struct ibv_qp_ex *)qp;
	struct ibv_ah *ah = new_ah();
	struct log *log = watch(qp);
	jam(qp);
	ibv_wr_start(ex);
	ex->wr_flags = IBV_SEND_SIGNALED;
	ex->wr_id = 1;
	build_srd_write(ex, ah);
	EQUAL(ibv_wr_complete(ex), 0);

	ibv_wr_start(ex);
	ex->wr_flags = 0;
	ex->wr_id = 2;
	build_srd_write(ex, ah);
	set_limit(qp, 0);
	check_order(log, 2);
	CHECK(ex->wr_id == 2 && ex->wr_flags == 0);
	EQUAL(ibv_wr_complete(ex), 0);
	check_order(log, 3);
	const struct null_work *work = &log->works[1];
	CHECK(work->built && work->ah == ah && work->remote_qpn == 70 && work->wr.wr.rdma.remote_addr == 6);
	EQUAL(work->wr.send_flags, IBV_SEND_SIGNALED);
	ibv_destroy_ah(ah);
}

enum { THREADS = 4, POSTS = 3000 };

struct crowd {
	struct ibv_qp *qp;
	_Atomic uint64_t started, arrived;
	uint64_t next[THREADS];
};

static void check_each_threads_order(struct null_qp *qp, const struct null_work *work)
{
	struct crowd *crowd = qp->observer;
	EQUAL(work->wr.wr_id / THREADS, crowd->next[work->wr.wr_id % THREADS]++);
	crowd->arrived++;
}

static void *post_many(void *argument)
{
	struct crowd *crowd = argument;
	uint64_t thread = crowd->started++;
	for (uint64_t i = 0; i < POSTS; i++) {
		AWAIT(post_write(crowd->qp, thread % 2, i * THREADS + thread, 4 * KIB) == 0);
		if (i % 100 == 0) { // others come and go meanwhile, with work held
			struct ibv_qp *other = ready(new_qp(IBV_QPT_RC, 4));
			for (int n = 0; n < 4; n++)
				EQUAL(post_write(other, POST_SEND, 0, 64 * KIB), 0);
			EQUAL(ibv_destroy_qp(other), 0);
		}
	}
	return NULL;
}

TEST(threads_share_a_qp_while_its_limit_changes)
{
	start_agent();
	agent.software_kbps = GBPS;
	struct crowd crowd = {.qp = ready(new_qp(IBV_QPT_RC, 64))};
	null_of(crowd.qp)->observe = check_each_threads_order;
	null_of(crowd.qp)->observer = &crowd;
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, post_many, &crowd);
	for (uint32_t turn = 0; crowd.arrived < THREADS * POSTS; turn++, usleep(1000))
		set_limit(crowd.qp, turn % 8 * GBPS / 4);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	AWAIT(slot_of(crowd.qp)->packets == THREADS * POSTS);
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) // they make calls of their own
TEST(a_post_that_need_not_wait_makes_no_system_call)
{
	start_agent();
	struct ibv_qp *unlimited = ready(new_qp(IBV_QPT_RC, 8)), *limited = ready(new_qp(IBV_QPT_RC, 8));
	set_limit(limited, UINT32_MAX);
	join_share(limited, 1);
	set_share(1, UINT32_MAX, 0);
	// Reading the clock is one where the kernel's clock source allows no other way.
	struct sock_filter only_exit[] = {
	    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
	    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 1, 0),
	    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {sizeof(only_exit) / sizeof(*only_exit), only_exit};
	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
	for (int i = 0; i < 1000000; i++)
		CHECK(!post_write(unlimited, i % 2, 0, MIB) && !post_write(limited, i % 2, 0, 64));
	_exit(null_of(limited)->posted != 1000000);
}
#endif
