// Tests dlsym and dlvsym in a program that is not linked against the verbs.
#include <dlfcn.h>

#include "harness.h"

void failed(const char *file, int line, const char *what, double got, double want)
{
	fprintf(stderr, "%s:%d: not so: %s (%g against %g)\n", file, line, what, got, want);
	_exit(1);
}

static bool is_in(const char *library, void *function)
{
	Dl_info info;
	return dladdr(function, &info) && strstr(info.dli_fname, library);
}

static void *load(const char *name, int flags)
{
	char path[4096] = {0};
	CHECK(readlink("/proc/self/exe", path, sizeof(path) - 32) > 0);
	snprintf(strrchr(path, '/'), 32, "/%s", name);
	void *handle = dlopen(path, RTLD_NOW | flags);
	CHECK(handle);
	return handle;
}

// An argument says that hook.c is loaded too.
int main(int argc, char **argv)
{
	(void)argv;
	EQUAL(dlsym(RTLD_DEFAULT, "the hook's own name") != NULL, argc > 1);
	(void)dlerror();

	// As NCCL does it.
	void *verbs = load("libnull-efa.so", RTLD_LOCAL);
	__typeof__(ibv_alloc_pd) *alloc_pd = dlvsym(verbs, "ibv_alloc_pd", "IBVERBS_1.1");
	struct ibv_pd *pd = alloc_pd(((__typeof__(null_open) *)dlvsym(verbs, "null_open", "IBVERBS_1.1"))());
	CHECK(is_in("libqpacer", (void *)pd->context->ops.post_send));
	CHECK(is_in("libqpacer", dlsym(verbs, "ibv_modify_qp")));
	CHECK(!dlerror());

	// What we do not stand in for is found, or not, as ever.
	CHECK(is_in("libnull", dlvsym(verbs, "ibv_create_qp", "IBVERBS_1.0")));
	CHECK(!dlvsym(verbs, "ibv_create_qp", "IBVERBS_9") && dlerror());
	CHECK(!dlsym(verbs, "hnsdv_create_qp") && dlerror());
	CHECK(!dlsym(verbs, "no_such_function") && strstr(dlerror(), "no_such_function"));

	// A lookup still starts from its caller, whose libraries nobody else can see.
	void *plugin = load("libplugin.so", RTLD_LOCAL);
	void *(*find)(void *, const char *, const char *) = dlsym(plugin, "plugin_find");
	CHECK(!dlsym(RTLD_DEFAULT, "null_open"));
	CHECK(find(RTLD_DEFAULT, "null_open", NULL));
	CHECK(find(RTLD_NEXT, "null_open", NULL) && find(RTLD_NEXT, "null_open", "IBVERBS_1.1"));
	CHECK(is_in("libnull", find(RTLD_NEXT, "ibv_create_qp", NULL)));
	struct ibv_context *context = ((struct ibv_context * (*)(void)) dlsym(plugin, "plugin_open"))();
	CHECK(is_in("libqpacer", (void *)context->ops.post_send));

	load("libnull-efa.so", RTLD_GLOBAL);
	CHECK(is_in("libqpacer", dlvsym(RTLD_DEFAULT, "ibv_create_qp", "IBVERBS_1.1")));
	CHECK(is_in("libqpacer", dlvsym(dlopen(NULL, RTLD_NOW), "ibv_create_qp", "IBVERBS_1.1")));
	puts("the loader's tests passed");
	fflush(stdout);
	_exit(0);
}
