// Reads send queues, as a card does.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernel.h"

static uint8_t *block_at(const struct queue_pair *qp, uint32_t position)
{
	return qp->blocks + (size_t)(position % qp->block_count) * qp->block_size;
}

void clear_blocks(struct queue_pair *qp, uint32_t first, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		memset(block_at(qp, first + i), 0, qp->block_size);
}

// Returns false if the request has to wait for room in the completion queue.
static bool take_request(struct queue_pair *qp, card_observer *observer)
{
	const struct driver *driver = qp->context->driver;
	uint32_t blocks = driver->blocks_of ? driver->blocks_of(block_at(qp, qp->consumed)) : 1;
	size_t size = (size_t)blocks * qp->block_size;
	_Alignas(uint64_t) uint8_t entry[MAX_ENTRY];
	if (!size || size > sizeof(entry))
		abort(); // the doorbell announces what is no request
	for (uint32_t i = 0; i < blocks; i++)
		memcpy(entry + (size_t)i * qp->block_size, block_at(qp, qp->consumed + i), qp->block_size);

	if (driver->can_complete && !driver->can_complete(qp))
		return false;
	if (observer)
		observer(qp->number, entry, size);
	// A completion frees the blocks for the provider, so it comes last.
	clear_blocks(qp, qp->consumed, blocks);
	if (driver->complete)
		driver->complete(qp, entry);
	qp->consumed += blocks;
	return true;
}

EXPORT uint32_t card_run(card_observer *observer)
{
	uint32_t requests = 0;
	pthread_mutex_lock(&kernel_mutex);
	for (struct queue_pair *qp = queue_pairs; qp < queue_pairs + queue_pairs_used; qp++) {
		bool sends = qp->context && (qp->state == IBV_QPS_RTS || qp->state == IBV_QPS_ERR);
		while (sends && qp->context->driver->pending(qp) && take_request(qp, observer))
			requests++;
	}
	pthread_mutex_unlock(&kernel_mutex);
	return requests;
}

EXPORT void card_wipe(uint32_t qpn)
{
	pthread_mutex_lock(&kernel_mutex);
	struct queue_pair *qp = find_qp(qpn);
	uint32_t pending = qp->context->driver->pending(qp);
	clear_blocks(qp, qp->consumed + pending, qp->block_count - pending);
	pthread_mutex_unlock(&kernel_mutex);
}

static void *run_for_ever(void *unused)
{
	for (;;)
		if (!card_run(NULL))
			usleep(100);
	return unused;
}

static void create_thread(void)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, run_for_ever, NULL))
		abort();
}

void start_card_thread(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, create_thread);
}
