// A program that loads libibverbs itself, as NCCL does, asks dlsym or dlvsym for each function and never meets a
// preloaded one. So we stand in for those two as well.
//
// They may be called before anything is initialised, by a sanitizer's or an allocator's start-up code. That is why
// they call nothing in libc unless a verb is asked for, and why this file is never built with a sanitizer.
#include "compiler.h"
#include "hooks.h"
#include "lookup.h"
#include "vendors.h"

// Our function for each name in HOOKS.
#define HOOK_ROW(name) {#name, (void *)(name)},
static const struct {
	const char *name;
	void *ours;
} hooks[HOOK_COUNT] = {HOOKS(HOOK_ROW)};

// Another library that stands in for dlsym asks for glibc's by its version, or by glibc's handle, and would go round
// ours. So it gets ours. That is safe only if ours leads straight to glibc: otherwise it might lead back to the asker.
static void *stand_in_for_lookup(void *handle, const char *name, const char *version)
{
	const struct link_map *next = next_library_with(name);
	bool next_is_glibc = defined_in(next, "dlinfo");
	if (!next_is_glibc)
		return NULL;
	void *found = version ? next_dlvsym()(handle, name, version) : next_dlsym()(handle, name);
	if (found != defined_in(next, name))
		return NULL;
	return same_name(name, "dlsym") ? (void *)dlsym : (void *)dlvsym;
}

// Returns our function if the lookup would find the current version of the one that it stands in for, or else NULL.
static void *stand_in_for_verb(void *handle, const char *name, const char *version, void *ours)
{
	void *found = next_dlsym()(handle, name);
	if (found == ours) { // the whole program is being searched, so look at what comes after us
		handle = RTLD_NEXT;
		found = next_current_version(name);
	}
	if (!found)
		return NULL;
	bool wants_current = !version || next_dlvsym()(handle, name, version) == found;
	return wants_current ? ours : NULL;
}

// Returns the function of ours that a lookup is to find, or NULL if it is to go on as it would without us.
static void *stand_in(void *handle, const char *name, const char *version)
{
	if (same_name(name, "dlsym") || same_name(name, "dlvsym"))
		return stand_in_for_lookup(handle, name, version);
	if (handle == RTLD_NEXT)
		return NULL;
	for (int i = 0; i < HOOK_COUNT; i++)
		if (same_name(name, hooks[i].name))
			return stand_in_for_verb(handle, name, version, hooks[i].ours);
	return NULL;
}

// These two must end in a tail call, because glibc takes the meaning of RTLD_NEXT from its return address.
// The Makefile sees to that, and a test checks it.

EXPORT void *dlsym(void *handle, const char *name)
{
	void *ours = stand_in(handle, name, NULL);
	return ours ? ours : next_dlsym()(handle, name);
}

EXPORT void *dlvsym(void *handle, const char *name, const char *version)
{
	void *ours = stand_in(handle, name, version);
	return ours ? ours : next_dlvsym()(handle, name, version);
}

// AddressSanitizer ends a job in which any library is loaded before its own, lest that one hide its functions. We hide
// none. It asks this function for its options as it starts, and a library of the job's may have one too.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the sanitizer's name
const char *__asan_default_options(void);
EXPORT const char *__asan_default_options(void)
{
#define OUR_OPTIONS "verify_asan_link_order=0:"
	static char options[4096] = OUR_OPTIONS;
	const struct link_map *next = next_library_with(__func__);
	if (!next)
		return options;

	__typeof__(__asan_default_options) *their_options = defined_in(next, __func__);
	const char *theirs = their_options();
	char *end = options + sizeof(OUR_OPTIONS) - 1;
	for (size_t i = 0; theirs && theirs[i] && i < sizeof(options) - sizeof(OUR_OPTIONS); i++)
		end[i] = theirs[i];
	return options;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
