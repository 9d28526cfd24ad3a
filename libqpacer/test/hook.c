// Stands in for dlsym, as the libraries that share out GPUs or trace MPI do. With HOOK_OPENS_LIBC set, it looks for
// glibc's in another way.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static void *find_glibcs(void)
{
	void *place = getenv("HOOK_OPENS_LIBC") ? dlopen("libc.so.6", RTLD_LAZY) : RTLD_NEXT;
	const char *versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"};
	void *found = NULL;
	for (size_t i = 0; !found && i < sizeof(versions) / sizeof(*versions); i++)
		found = dlvsym(place, "dlsym", versions[i]);
	return found;
}

void *dlsym(void *handle, const char *name)
{
	static __typeof__(dlsym) *glibcs;
	if (!glibcs)
		glibcs = find_glibcs();
	return strcmp(name, "the hook's own name") ? glibcs(handle, name) : &glibcs;
}
