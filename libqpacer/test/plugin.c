// A library that is linked against the verbs and loaded with RTLD_LOCAL, as an MPI transport or a Python module is.
#include <dlfcn.h>

#include "null.h"

struct ibv_context *plugin_open(void);
void *plugin_find(void *handle, const char *name, const char *version);

struct ibv_context *plugin_open(void)
{
	return ibv_alloc_pd(null_open())->context;
}

void *plugin_find(void *handle, const char *name, const char *version)
{
	void *volatile found = version ? dlvsym(handle, name, version) : dlsym(handle, name); // not a tail call
	return found;
}
