// Memory for our records, in pages that hold nothing else.
//
// After ibv_fork_init, a child lacks every page that a registered buffer touches. A record that malloc had put beside
// such a buffer would be missing there, and the child must be able to reach all of them.
#include <string.h>
#include <sys/mman.h>

#include "pacer.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

enum { CHUNK = 256 * 1024 };

// In a job that has a leak checker, this tells it where else to look for pointers.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the sanitizer's name
__attribute__((weak)) void __lsan_register_root_region(const void *address, size_t size);

struct spare {
	struct spare *next;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *carve(struct pool *pool)
{
	if (!pool->chunk || pool->carved + pool->size > CHUNK) {
		char *chunk = mmap(NULL, CHUNK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (chunk == MAP_FAILED)
			return NULL;
		if (__lsan_register_root_region)
			__lsan_register_root_region(chunk, CHUNK);
		pool->chunk = chunk;
		pool->carved = 0;
	}
	char *record = pool->chunk + pool->carved;
	pool->carved += pool->size;
	return record;
}

void *pool_take(struct pool *pool)
{
	pthread_mutex_lock(&mutex);
	struct spare *record = pool->spares;
	if (record) {
		ASAN_UNPOISON_MEMORY_REGION(record, pool->size);
		pool->spares = record->next;
		memset(record, 0, pool->size);
	} else {
		record = carve(pool);
	}
	pthread_mutex_unlock(&mutex);
	return record;
}

void pool_return(struct pool *pool, void *record)
{
	struct spare *spare = record;
	pthread_mutex_lock(&mutex);
	spare->next = pool->spares;
	pool->spares = spare;
	ASAN_POISON_MEMORY_REGION(record, pool->size);
	pthread_mutex_unlock(&mutex);
}

void pool_after_fork(void)
{
	pthread_mutex_init(&mutex, NULL);
}
