#include "real.h"

#include "lookup.h"

#define HOOK_NAME(name) #name,
static const char *const names[HOOK_COUNT] = {HOOKS(HOOK_NAME)};

// A context's provider is linked against the libibverbs that made the context. Looking there finds that one however it
// was loaded, even where a Python wheel has brought a second copy under another name.
const char *find_real(struct ibv_context *context, void *real[HOOK_COUNT])
{
	const char *path = "";
	void *provider = library_of((void *)context->ops.poll_cq, &path);
	struct code ours = code_around((void *)find_real);

	for (int i = 0; i < HOOK_COUNT; i++) {
		real[i] = provider ? next_dlsym()(provider, names[i]) : NULL;
		if (!real[i] || code_holds(ours, (uintptr_t)real[i]))
			real[i] = next_current_version(names[i]);
	}

	(void)dlerror(); // the application must not find our failed lookups there
	return provider ? path : "";
}

void *real_function(struct ibv_context *context, enum hook hook)
{
	struct device *device = device_of(context);
	if (device)
		return device->real[hook];
	void *real[HOOK_COUNT];
	find_real(context, real);
	return real[hook];
}

int modify_latched(struct qp *q, struct ibv_qp_attr *attr, int mask)
{
	int error = REAL(q->verbs->context, ibv_modify_qp)(q->verbs, attr, mask);
	intercept_builders(q);
	intercept_context(q->device);
	return error;
}
