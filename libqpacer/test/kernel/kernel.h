// What the stand-in's files share. One mutex guards all of its state.
#pragma once

#include <infiniband/verbs.h>
#include <pthread.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdbool.h>

#include "card.h"

#define EXPORT __attribute__((visibility("default")))

enum { PAGE = 4096, MAX_OBJECTS = 4096 };

// A command's parts that belong to the card's driver. The response has been zeroed.
struct driver_data {
	const void *request;
	void *response;
	size_t response_size;
};

// An open device.
struct context {
	const struct driver *driver;
	void *doorbell; // where a card has one for all QPs
};

struct completion_queue {
	uint32_t size;
	uint32_t produced;
	void *entries;
	const uint32_t *doorbell;
};

struct queue_pair {
	struct context *context; // NULL if the place is free
	uint32_t number;
	enum ibv_qp_state state;
	struct ib_uverbs_ex_create_qp attr;
	struct completion_queue *send_cq;
	uint32_t user_index; // mlx5's name for it in completions

	// The send queue is a ring of blocks. A request takes one or more.
	uint8_t *blocks;
	uint32_t block_size;
	uint32_t block_count;
	uint32_t consumed;  // counts blocks, and wraps only when 32 bits do
	uint32_t announced; // bnxt_re's last doorbell for it
	void *doorbell;
};

// Every driver has open, create_qp, mapped and pending.
struct driver {
	uint32_t vendor_id, part_id; // as in make-sysfs
	void (*open)(struct driver_data data);
	void (*query_device)(struct driver_data data);
	void (*alloc_pd)(struct driver_data data);
	void (*create_cq)(struct completion_queue *cq, struct driver_data data);
	void (*create_qp)(struct queue_pair *qp, struct driver_data data);
	void (*create_ah)(uint32_t handle, struct driver_data data);
	void (*reset_qp)(struct queue_pair *qp);
	// Returns an errno.
	int (*ioctl)(struct ib_uverbs_ioctl_hdr *header);
	// Hears of the memory that a provider has mapped at that offset.
	void (*mapped)(struct context *context, uint64_t offset, void *memory);
	// Says how many blocks the request that begins with this one takes.
	uint32_t (*blocks_of)(const uint8_t *block);
	// Says whether the completion queue has room.
	bool (*can_complete)(const struct queue_pair *qp);
	void (*complete)(struct queue_pair *qp, const uint8_t *entry);
	// Counts the blocks that the doorbell announces and that have not been consumed.
	uint32_t (*pending)(struct queue_pair *qp);
};

extern const struct driver mlx5_driver, efa_driver, bnxt_re_driver;

extern pthread_mutex_t kernel_mutex;
extern struct queue_pair queue_pairs[MAX_OBJECTS];
extern uint32_t queue_pairs_used; // no place from here on has been used

// Carries out a command that was written to a device, and returns an errno.
int uverbs_command(struct context *context, const void *command);
// Gives as much of a response as the provider has room for.
void respond(struct driver_data data, const void *response, size_t size);
struct queue_pair *find_qp(uint32_t number);
void clear_blocks(struct queue_pair *qp, uint32_t first, uint32_t count);
void start_card_thread(void);

static inline void *pointer_of(uint64_t address)
{
	return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr): the kernel's ABI gives addresses so
}
