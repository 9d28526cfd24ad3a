// The commands of Linux's rdma/ib_user_verbs.h. Each is a header, the core's request and the driver's. Its response
// is the core's and then the driver's.
#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>

#include "kernel.h"

enum { FIRST_QPN = 100 };

pthread_mutex_t kernel_mutex = PTHREAD_MUTEX_INITIALIZER;
struct queue_pair queue_pairs[MAX_OBJECTS];
uint32_t queue_pairs_used;

static struct completion_queue completion_queues[MAX_OBJECTS];
static uint32_t completion_queues_used;
static uint32_t handles; // of all other objects, about which nothing is kept

struct command {
	struct context *context;
	const struct driver *driver;
	bool extended;
	const void *request; // without the address of the response, which a plain command has first
	void *response;
	size_t response_size;
	// An extended command says how large the core's parts are.
	size_t core_request_size;
	size_t core_response_size;
};

static struct command parse(struct context *context, const struct ib_uverbs_cmd_hdr *header)
{
	static uint64_t no_response[MAX_ENTRY];
	struct command command = {
	    .context = context, .driver = context->driver, .request = header + 1, .response = no_response};
	if (header->command & IB_USER_VERBS_CMD_FLAG_EXTENDED) {
		const struct ib_uverbs_ex_cmd_hdr *more = command.request;
		command.extended = true;
		command.request = more + 1;
		if (more->response)
			command.response = pointer_of(more->response);
		command.response_size = (header->out_words + more->provider_out_words) * sizeof(uint64_t);
		command.core_request_size = header->in_words * sizeof(uint64_t);
		command.core_response_size = header->out_words * sizeof(uint64_t);
	} else if (header->out_words) {
		const uint64_t *address = command.request;
		command.request = address + 1;
		command.response = pointer_of(*address);
		command.response_size = header->out_words * sizeof(uint32_t);
	}
	return command;
}

// The sizes are those of the plain command's structures.
static struct driver_data driver_data_of(const struct command *command, size_t request_size, size_t response_size)
{
	request_size = command->extended ? command->core_request_size : request_size - sizeof(uint64_t);
	response_size = command->extended ? command->core_response_size : response_size;
	return (struct driver_data){
	    .request = (const char *)command->request + request_size,
	    .response = (char *)command->response + response_size,
	    .response_size = command->response_size - response_size,
	};
}

#define DRIVER_DATA(command, name) \
	driver_data_of(command, sizeof(struct ib_uverbs_##name), sizeof(struct ib_uverbs_##name##_resp))

void respond(struct driver_data data, const void *response, size_t size)
{
	memcpy(data.response, response, size < data.response_size ? size : data.response_size);
}

struct queue_pair *find_qp(uint32_t number)
{
	return &queue_pairs[number - FIRST_QPN];
}

static int get_context(const struct command *command)
{
	struct ib_uverbs_get_context_resp *response = command->response;
	response->async_fd = eventfd(0, EFD_CLOEXEC);
	response->num_comp_vectors = 1;
	command->driver->open(DRIVER_DATA(command, get_context));
	return 0;
}

static int query_device(const struct command *command)
{
	*(struct ib_uverbs_query_device_resp *)command->response = (struct ib_uverbs_query_device_resp){
	    .vendor_id = command->driver->vendor_id,
	    .vendor_part_id = command->driver->part_id,
	    .max_qp = MAX_OBJECTS,
	    .max_qp_wr = 32768,
	    .max_sge = 6,
	    .max_sge_rd = 1,
	    .max_cqe = 1 << 20,
	    .max_qp_rd_atom = 16,
	    .max_qp_init_rd_atom = 16,
	    .atomic_cap = IBV_ATOMIC_HCA,
	    .phys_port_cnt = 1,
	};
	if (command->extended)
		((struct ib_uverbs_ex_query_device_resp *)command->response)->response_length = command->core_response_size;
	if (command->driver->query_device)
		command->driver->query_device(DRIVER_DATA(command, query_device));
	return 0;
}

static int query_port(const struct command *command)
{
	*(struct ib_uverbs_query_port_resp *)command->response = (struct ib_uverbs_query_port_resp){
	    .state = IBV_PORT_ACTIVE,
	    .max_mtu = IBV_MTU_4096,
	    .active_mtu = IBV_MTU_4096,
	    .lid = 1,
	    .link_layer = IBV_LINK_LAYER_INFINIBAND,
	    .gid_tbl_len = 1,
	    .pkey_tbl_len = 1,
	};
	return 0;
}

static int alloc_pd(const struct command *command)
{
	((struct ib_uverbs_alloc_pd_resp *)command->response)->pd_handle = ++handles;
	if (command->driver->alloc_pd)
		command->driver->alloc_pd(DRIVER_DATA(command, alloc_pd));
	return 0;
}

static int register_memory(const struct command *command)
{
	handles++;
	*(struct ib_uverbs_reg_mr_resp *)command->response =
	    (struct ib_uverbs_reg_mr_resp){.mr_handle = handles, .lkey = handles, .rkey = handles};
	return 0;
}

static int create_ah(const struct command *command)
{
	((struct ib_uverbs_create_ah_resp *)command->response)->ah_handle = ++handles;
	if (command->driver->create_ah)
		command->driver->create_ah(handles, DRIVER_DATA(command, create_ah));
	return 0;
}

// A plain request to make a CQ or a QP begins as the extended one does.

static int create_cq(const struct command *command)
{
	if (completion_queues_used == MAX_OBJECTS)
		return ENOMEM;
	const struct ib_uverbs_ex_create_cq *request = command->request;
	struct ib_uverbs_create_cq_resp *response = command->response;
	response->cq_handle = completion_queues_used++;
	response->cqe = request->cqe;
	struct completion_queue *cq = &completion_queues[response->cq_handle];
	cq->size = request->cqe;
	if (command->driver->create_cq)
		command->driver->create_cq(cq, DRIVER_DATA(command, create_cq));
	return 0;
}

static int create_qp(const struct command *command)
{
	uint32_t place = 0;
	while (place < MAX_OBJECTS && queue_pairs[place].context)
		place++;
	if (place == MAX_OBJECTS)
		return ENOMEM;
	if (place == queue_pairs_used)
		queue_pairs_used++;

	struct queue_pair *qp = &queue_pairs[place];
	*qp = (struct queue_pair){.context = command->context, .number = FIRST_QPN + place};
	memcpy(&qp->attr, command->request, offsetof(struct ib_uverbs_ex_create_qp, comp_mask));
	qp->send_cq = &completion_queues[qp->attr.send_cq_handle];
	*(struct ib_uverbs_create_qp_resp *)command->response = (struct ib_uverbs_create_qp_resp){
	    .qp_handle = qp->number,
	    .qpn = qp->number,
	    .max_send_wr = qp->attr.max_send_wr,
	    .max_recv_wr = qp->attr.max_recv_wr,
	    .max_send_sge = qp->attr.max_send_sge,
	    .max_recv_sge = qp->attr.max_recv_sge,
	    .max_inline_data = qp->attr.max_inline_data,
	};
	command->driver->create_qp(qp, DRIVER_DATA(command, create_qp));
	return 0;
}

// The transitions of Linux's ib_modify_qp_is_ok.
static bool may_move(enum ibv_qp_state from, enum ibv_qp_state to)
{
	switch (to) {
	case IBV_QPS_RESET:
		return true;
	case IBV_QPS_INIT:
		return from == IBV_QPS_RESET || from == IBV_QPS_INIT;
	case IBV_QPS_RTR:
		return from == IBV_QPS_INIT;
	case IBV_QPS_RTS:
		return from == IBV_QPS_RTR || from == IBV_QPS_RTS || from == IBV_QPS_SQD;
	case IBV_QPS_SQD:
		return from == IBV_QPS_RTS || from == IBV_QPS_SQD;
	case IBV_QPS_ERR:
		return from != IBV_QPS_RESET;
	default:
		return false;
	}
}

static int modify_qp(const struct command *command)
{
	const struct ib_uverbs_modify_qp *request = command->request;
	struct queue_pair *qp = find_qp(request->qp_handle);
	if (request->attr_mask & IBV_QP_RATE_LIMIT)
		return EOPNOTSUPP;
	if (!(request->attr_mask & IBV_QP_STATE))
		return 0;
	if (!may_move(qp->state, request->qp_state))
		return EINVAL;

	qp->state = request->qp_state;
	if (qp->state == IBV_QPS_RESET) {
		clear_blocks(qp, 0, qp->block_count);
		qp->consumed = 0;
		if (command->driver->reset_qp)
			command->driver->reset_qp(qp);
	}
	return 0;
}

static int query_qp(const struct command *command)
{
	const struct queue_pair *qp = find_qp(*(const uint32_t *)command->request);
	struct ib_uverbs_query_qp_resp *response = command->response;
	response->qp_state = qp->state;
	response->cur_qp_state = qp->state;
	return 0;
}

static int destroy_qp(const struct command *command)
{
	find_qp(*(const uint32_t *)command->request)->context = NULL;
	return 0;
}

int uverbs_command(struct context *context, const void *bytes)
{
	const struct ib_uverbs_cmd_hdr *header = bytes;
	struct command command = parse(context, header);
	memset(command.response, 0, command.response_size);

	switch (header->command & IB_USER_VERBS_CMD_COMMAND_MASK) {
	case IB_USER_VERBS_CMD_GET_CONTEXT:
		return get_context(&command);
	case IB_USER_VERBS_CMD_QUERY_DEVICE:
		return query_device(&command);
	case IB_USER_VERBS_CMD_QUERY_PORT:
		return query_port(&command);
	case IB_USER_VERBS_CMD_ALLOC_PD:
		return alloc_pd(&command);
	case IB_USER_VERBS_CMD_REG_MR:
		return register_memory(&command);
	case IB_USER_VERBS_CMD_CREATE_AH:
		return create_ah(&command);
	case IB_USER_VERBS_CMD_CREATE_CQ:
		return create_cq(&command);
	case IB_USER_VERBS_CMD_CREATE_QP:
		return create_qp(&command);
	case IB_USER_VERBS_CMD_MODIFY_QP:
		return modify_qp(&command);
	case IB_USER_VERBS_CMD_QUERY_QP:
		return query_qp(&command);
	case IB_USER_VERBS_CMD_DESTROY_QP:
		return destroy_qp(&command);
	case IB_USER_VERBS_CMD_DESTROY_CQ:
	case IB_USER_VERBS_CMD_DESTROY_AH:
	case IB_USER_VERBS_CMD_DEREG_MR:
	case IB_USER_VERBS_CMD_DEALLOC_PD:
		return 0;
	default:
		return EOPNOTSUPP;
	}
}
