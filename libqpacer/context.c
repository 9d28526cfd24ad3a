#include "context.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "domain.h"
#include "follow.h"
#include "modify.h"
#include "order.h"
#include "post.h"
#include "provider.h"
#include "real.h"
#include "slab.h"

// With one of these set, a provider takes no locks, and our thread could not post beside the application's.
static const char *const single_threaded[] = {"MLX5_SINGLE_THREADED", "BNXT_SINGLE_THREADED", NULL};

static struct slab device_slab = {.size = sizeof(struct device)};

// Keeps two threads from following one context.
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

__attribute__((constructor)) static void keep_provider_locks(void)
{
	for (const char *const *name = single_threaded; *name; name++)
		unsetenv(*name);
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

// Returns a record that nothing knows of yet, or NULL.
static struct device *make_record(struct ibv_context *context)
{
	struct device *device = slab_take(&device_slab);
	if (!device)
		return NULL;
	const char *provider_path = find_real(context, device->real);
	device->traits = traits_of(provider_path);
	device->code = code_around((void *)context->ops.poll_cq);
	device->unlocked = is_single_threaded();

	replace_post_send(context, device);
	replace_bind_mw(context, device);
	replace_create_qp(context, device);
	replace_modify_rate(context, device);
	replace_domain_calls(context, device);
	return device;
}

void follow_context(struct ibv_context *context)
{
	if (device_of(context))
		return;
	// This takes the loader's lock, which must not be waited for with the mutex held.
	struct device *device = make_record(context);
	if (!device)
		return;

	pthread_mutex_lock(&mutex);
	if (!device_of(context)) // another thread may have been first
		device->entry = index_add(context, device);
	if (device->entry)
		intercept_context(device);
	else
		slab_return(&device_slab, device);
	pthread_mutex_unlock(&mutex);
}

void forget_context(struct ibv_context *context, struct device *device)
{
	forget_domains(device);
	// The provider may still use QPs of its own while it closes.
	context->ops.post_send = device->provider.context.ops.post_send;
	index_remove(device->entry);
	slab_return(&device_slab, device);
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

void context_after_fork(void)
{
	pthread_mutex_init(&mutex, NULL);
}
