#include "slab.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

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

// A returned record, whose first bytes link it to the next.
struct spare {
	struct spare *next;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *carve(struct slab *slab)
{
	if (!slab->chunk || slab->carved + slab->size > CHUNK) {
		char *chunk = mmap(NULL, CHUNK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (chunk == MAP_FAILED)
			return NULL;
		if (__lsan_register_root_region)
			__lsan_register_root_region(chunk, CHUNK);
		slab->chunk = chunk;
		slab->carved = 0;
	}
	char *record = slab->chunk + slab->carved;
	slab->carved += slab->size;
	return record;
}

void *slab_take(struct slab *slab)
{
	pthread_mutex_lock(&mutex);
	struct spare *record = slab->spares;
	if (record) {
		ASAN_UNPOISON_MEMORY_REGION(record, slab->size);
		slab->spares = record->next;
		memset(record, 0, slab->size);
	} else {
		record = carve(slab);
	}
	pthread_mutex_unlock(&mutex);
	return record;
}

void slab_return(struct slab *slab, void *record)
{
	struct spare *spare = record;
	pthread_mutex_lock(&mutex);
	spare->next = slab->spares;
	slab->spares = spare;
	ASAN_POISON_MEMORY_REGION(record, slab->size);
	pthread_mutex_unlock(&mutex);
}

void slab_after_fork(void)
{
	pthread_mutex_init(&mutex, NULL);
}
