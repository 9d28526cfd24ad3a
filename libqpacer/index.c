// A hash table from the address of a verbs object to our record of it, which posts read without a lock.
// An entry is reused but never unlinked or freed, so a reader is safe whatever happens to other keys.
#include "pacer.h"

struct entry index_chains[1 << INDEX_BITS];
static struct pool entry_pool = {.size = sizeof(struct entry)};
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

struct entry *index_add(const void *key, void *record)
{
	pthread_mutex_lock(&mutex);
	struct entry *e = index_chain(key);
	while (e && e->key) {
		if (!e->next)
			e->next = pool_take(&entry_pool);
		e = e->next;
	}
	if (e) {
		e->record = record;
		e->key = key;
	}
	pthread_mutex_unlock(&mutex);
	return e;
}

void index_rekey(struct entry *entry, const void *key)
{
	entry->key = key;
}

void index_after_fork(void)
{
	pthread_mutex_init(&mutex, NULL);
}
