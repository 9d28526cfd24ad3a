// A hash table from the address of a verbs object to our record of it, which posts read without a lock.
// An entry is reused but never unlinked or freed, so a reader is safe whatever happens to other keys.
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "compiler.h"

// A link in one of the table's chains. It is free while its key is NULL.
struct entry {
	_Alignas(32) _Atomic(const void *) key;
	void *record;
	_Atomic(struct entry *) next;
};

enum { INDEX_BITS = 14 };
// The first entry of each chain.
extern __attribute__((visibility("hidden"))) struct entry index_chains[1 << INDEX_BITS];

ALWAYS_INLINE struct entry *index_chain(const void *key)
{
	uint32_t hash = (uint32_t)(uintptr_t)key * UINT32_C(0x9e3779b1); // Fibonacci hashing: the top bits are the best
	return &index_chains[hash >> (32 - INDEX_BITS)];
}

// Returns the record, or NULL.
ALWAYS_INLINE void *index_find(const void *key)
{
	struct entry *e = index_chain(key);
	while (UNLIKELY(atomic_load_explicit(&e->key, memory_order_acquire) != key)) {
		e = atomic_load_explicit(&e->next, memory_order_acquire);
		if (!e)
			return NULL;
	}
	return e->record;
}

// Returns NULL if there is no memory.
struct entry *index_add(const void *key, void *record);
void index_remove(struct entry *entry);
// Keeps an entry but lets no search find it. That is for an object that is being destroyed: once it is freed, another
// thread's new object may have its address.
void index_hide(struct entry *entry);
void index_unhide(struct entry *entry, const void *key);
void index_after_fork(void);
