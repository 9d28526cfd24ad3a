#include "index.h"

#include <pthread.h>

#include "slab.h"

struct entry index_chains[1 << INDEX_BITS];
static struct slab entry_slab = {.size = sizeof(struct entry)};
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

struct entry *index_add(const void *key, void *record)
{
	pthread_mutex_lock(&mutex);
	struct entry *e = index_chain(key);
	while (e && e->key) {
		if (!e->next)
			e->next = slab_take(&entry_slab);
		e = e->next;
	}
	if (e) {
		e->record = record;
		e->key = key; // last, since it shows the entry to readers
	}
	pthread_mutex_unlock(&mutex);
	return e;
}

void index_remove(struct entry *entry)
{
	entry->key = NULL;
}

void index_hide(struct entry *entry)
{
	entry->key = entry; // no verbs object has this address
}

void index_unhide(struct entry *entry, const void *key)
{
	entry->key = key;
}

void index_after_fork(void)
{
	pthread_mutex_init(&mutex, NULL);
}
