// Usage: own_limit DEVICE KBPS
//
// A job that gives its one QP a rate, prints "ready" and waits. It sends nothing.
#include <rdma/ib_user_verbs.h>
#include <string.h>
#include <unistd.h>

#include "connect.h"

struct extended_modify {
	struct ib_uverbs_cmd_hdr header;
	struct ib_uverbs_ex_cmd_hdr extended_header;
	struct ib_uverbs_ex_modify_qp command;
};

// libibverbs has these two for its providers.
int ibv_cmd_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, void *command, size_t size);
int ibv_cmd_modify_qp_ex(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct extended_modify *command,
                         size_t size, struct ib_uverbs_ex_modify_qp_resp *response, size_t response_size);

// Soft-RoCE's provider uses the older command, which cannot carry a rate. This stands in for it with the
// extended one, which the providers of pacing cards use.
int ibv_cmd_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, void *command, size_t size)
{
	(void)command;
	(void)size;
	struct extended_modify extended = {0};
	struct ib_uverbs_ex_modify_qp_resp response = {0};
	return ibv_cmd_modify_qp_ex(qp, attr, mask, &extended, sizeof(extended), &response, sizeof(response));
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
	CHECK(argc == 3);
	uint32_t kbps = (uint32_t)strtol(argv[2], NULL, 10);
	struct ibv_context *context = open_device(argv[1]);
	union ibv_gid gid;
	CHECK(context && !ibv_query_gid(context, 1, 1, &gid));
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 4, NULL, NULL, 0);
	CHECK(pd && cq);
	struct ibv_qp_init_attr attr = {.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
	struct ibv_qp *qp = ibv_create_qp(pd, &attr);
	CHECK(qp);
	connect_to(ibv_modify_qp, gid, qp, qp);
	CHECK(!ibv_modify_qp(qp, &(struct ibv_qp_attr){.rate_limit = kbps}, IBV_QP_RATE_LIMIT));
	puts("ready");
	pause();
}
