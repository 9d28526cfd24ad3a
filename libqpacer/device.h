// What we keep about a device that the application has opened.
#pragma once

#include <infiniband/verbs.h>
#include <stdatomic.h>

#include "hooks.h"
#include "index.h"
#include "intercept.h"

// What we do when the application makes a thread domain, under which a provider takes no locks.
enum domain_rule {
	// The provider gets the domain, and we pace none of the context's later QPs.
	DOMAINS_ARE_NOT_PACED,
	// The provider gets the domain, because it owns a doorbell register. Its QPs share a latch, which keeps our thread
	// off that register while the application posts. This needs a provider whose polling is safe beside a post.
	DOMAINS_SHARE_A_LATCH,
	// The provider is not told of the domain, and so keeps its locks. This is for one whose domains own nothing, and
	// whose polling would not be safe beside our thread's posts.
	DOMAINS_KEEP_LOCKS,
};

// What we know of a provider, which is the vendor's plug-in of libibverbs. provider.c has the table.
struct traits {
	const char *name; // a part of its file's name
	enum domain_rule domains;
	int too_large_error;      // its answer to a batch with more scatter entries or inline bytes than the QP has
	bool flushes_late_work;   // work that is posted to a failed QP is flushed, not refused
	bool takes_only_signaled; // a request must have IBV_SEND_SIGNALED, and may have only IBV_SEND_INLINE besides
	bool lacks_local_invalidate;
};

// Our record of an ibv_context.
struct device {
	void *real[HOOK_COUNT];        // the exported functions that ours stand in for. A missing one is NULL
	struct verbs_context provider; // those of its functions that ours have replaced
	const struct traits *traits;
	struct code code;       // the provider's
	atomic_bool unlocked;   // the provider takes no locks, so our thread must not post
	struct parent *parents; // its parent domains, which domain.c keeps
	struct entry *entry;    // in the index
	struct replacements replacements;
};

// Returns the record of a context, or NULL if we do not follow it.
ALWAYS_INLINE struct device *device_of(const struct ibv_context *context)
{
	return index_find(context);
}

// Says whether a context has a place for one of the extended functions. They are added at the front of struct
// verbs_context, so an older context lacks the first ones.
static inline bool context_has_place(struct ibv_context *context, size_t offset)
{
	const struct verbs_context *extended = verbs_get_ctx(context);
	return extended && extended->sz >= sizeof(*extended) - offset;
}

// These add to the replacements in a context: one of its ops, or one of its extended functions.
#define REPLACE_OP(context_, device, name, ours) \
	REPLACE(&(device)->replacements, (context_)->ops.name, (device)->provider.context.ops.name, ours)
#define REPLACE_EXTENDED(context, device, name, ours)                     \
	if (context_has_place(context, offsetof(struct verbs_context, name))) \
	REPLACE(&(device)->replacements, verbs_get_ctx(context)->name, (device)->provider.name, ours)

// Puts our functions into the context, or back into it.
static inline void intercept_context(const struct device *device)
{
	intercept(&device->replacements, device->code);
}
