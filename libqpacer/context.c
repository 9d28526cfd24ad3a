// Follows contexts from their making to their end.
//
// However a context was opened, it needs a protection domain before it can have a QP that sends. That is when we put
// our functions into it, for the verbs that are inline calls through the context.
#include <stdlib.h>
#include <string.h>

#include "pacer.h"

// With one of these set, a provider takes no locks, and our thread could not post beside the application's.
static const char *const single_threaded[] = {"MLX5_SINGLE_THREADED", "BNXT_SINGLE_THREADED", NULL};

static struct pool device_pool = {.size = sizeof(struct device)};

// Keeps two threads from following one context.
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

// This may touch only static data and what comes from a pool: see pool.c.
static void after_fork(void)
{
	pthread_mutex_init(&mutex, NULL);
	pool_after_fork();
	index_after_fork();
	domain_after_fork();
	thread_after_fork();
	agent_after_fork();
}

__attribute__((constructor)) static void start(void)
{
	for (const char *const *name = single_threaded; *name; name++)
		unsetenv(*name);
	pthread_atfork(NULL, NULL, after_fork);
}

void *real_function(struct ibv_context *context, enum hook hook)
{
	struct device *device = index_find(context);
	if (device)
		return device->real[hook];
	void *real[HOOK_COUNT];
	find_real(context, real);
	return real[hook];
}

void intercept_context(struct ibv_context *context, struct device *device)
{
	intercept_qps(context, device);
	intercept_domains(context, device);
}

// The application may have set a variable again.
static bool is_single_threaded(void)
{
	for (const char *const *name = single_threaded; *name; name++) {
		const char *value = getenv(*name);
		if (value && strcmp(value, "0") != 0)
			return true;
	}
	return false;
}

void follow_context(struct ibv_context *context)
{
	struct device *device = index_find(context) ? NULL : pool_take(&device_pool);
	if (!device)
		return;
	// These come before the mutex, which must not be held while waiting for the loader's.
	device->traits = traits_of(find_real(context, device->real));
	device->code = code_around((void *)context->ops.poll_cq);
	device->unlocked = is_single_threaded();

	pthread_mutex_lock(&mutex);
	if (!index_find(context))
		device->entry = index_add(context, device);
	if (device->entry)
		intercept_context(context, device);
	else
		pool_return(&device_pool, device);
	pthread_mutex_unlock(&mutex);
}

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	follow_context(context);
	return REAL(context, ibv_alloc_pd)(context);
}

EXPORT struct ibv_pd *ibv_import_pd(struct ibv_context *context, uint32_t handle)
{
	follow_context(context);
	return REAL(context, ibv_import_pd)(context, handle);
}

EXPORT int ibv_close_device(struct ibv_context *context)
{
	__typeof__(ibv_close_device) *close_device = REAL(context, ibv_close_device);
	struct device *device = index_find(context);
	if (device) {
		for (struct qp *q = agent_any_qp(device); q; q = agent_any_qp(device)) {
			if (q->devx)
				forget_devx_qp(q);
			else
				forget_qp(q);
		}
		forget_domains(device);
		// The provider may still use QPs of its own while it closes.
		context->ops.post_send = device->provider.context.ops.post_send;
		index_rekey(device->entry, NULL);
		pool_return(&device_pool, device);
	}
	return close_device(context);
}
