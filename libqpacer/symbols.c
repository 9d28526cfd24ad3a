// A program that loads libibverbs itself, as NCCL does, asks dlsym or dlvsym for each function and never meets a
// preloaded one. So we stand in for those two as well.
//
// They may be called before anything is initialised, by a sanitizer's or an allocator's start-up code. That is why
// they call nothing in libc unless a verb is asked for, and why this file is never built with a sanitizer.
#include <dlfcn.h>
#include <link.h>

#include "pacer.h"
#include "vendors.h"

#define HOOK_ROW(name) {#name, (void *)(name)},
static const struct {
	const char *name;
	void *ours;
} hooks[HOOK_COUNT] = {HOOKS(HOOK_ROW)};

static bool same(const char *a, const char *b)
{
	while (*a && *a == *b)
		a++, b++;
	return *a == *b;
}

// NOLINTBEGIN(performance-no-int-to-ptr): ELF gives addresses as integers

static const void *dynamic_entry(const struct link_map *library, ElfW(Sxword) tag)
{
	for (const ElfW(Dyn) *d = library->l_ld; d->d_tag != DT_NULL; d++)
		if (d->d_tag == tag) // the loader relocates these in place, unless they are read-only
			return (const void *)(d->d_un.d_ptr + (d->d_un.d_ptr < library->l_addr ? library->l_addr : 0));
	return NULL;
}

// Looks a function up in one library's DT_GNU_HASH table.
static void *defined_in(const struct link_map *library, const char *name)
{
	const uint32_t *table = dynamic_entry(library, DT_GNU_HASH);
	const ElfW(Sym) *symbols = dynamic_entry(library, DT_SYMTAB);
	const char *names = dynamic_entry(library, DT_STRTAB);
	if (!table || !symbols || !names)
		return NULL;
	uint32_t bucket_count = table[0], first_symbol = table[1], bloom_words = table[2];
	const uint32_t *buckets = (const uint32_t *)((const ElfW(Addr) *)(table + 4) + bloom_words);
	const uint32_t *chain = buckets + bucket_count;

	uint32_t hash = 5381;
	for (const char *c = name; *c; c++)
		hash = hash * 33 + (uint8_t)*c;
	for (uint32_t i = buckets[hash % bucket_count]; i; i++) {
		if (symbols[i].st_shndx != SHN_UNDEF && same(names + symbols[i].st_name, name))
			return (void *)(library->l_addr + symbols[i].st_value);
		if (chain[i - first_symbol] & 1) // the end of the bucket
			break;
	}
	return NULL;
}

// NOLINTEND(performance-no-int-to-ptr)

// The first library after this one that defines the name, or NULL.
static const struct link_map *next_library_with(const char *name)
{
	const struct link_map *library = _r_debug.r_map;
	while (library->l_ld != _DYNAMIC)
		library = library->l_next;
	library = library->l_next;
	while (library && !defined_in(library, name))
		library = library->l_next;
	return library;
}

// What dlsym(RTLD_NEXT, name) would say, for the two functions that cannot be found that way.
static void *next_definition(_Atomic(void *) *cache, const char *name)
{
	if (!*cache)
		*cache = defined_in(next_library_with(name), name);
	return *cache;
}

static _Atomic(void *) dlsym_cache, dlvsym_cache;
#define next_dlsym ((__typeof__(dlsym) *)next_definition(&dlsym_cache, "dlsym"))
#define next_dlvsym ((__typeof__(dlvsym) *)next_definition(&dlvsym_cache, "dlvsym"))

// Another library that stands in for dlsym asks for glibc's by its version, or by glibc's handle, and would go round
// ours. So it gets ours. That is safe only if ours leads straight to glibc: otherwise it might lead back to the asker.
static void *stand_in_for_lookup(void *handle, const char *name, const char *version)
{
	const struct link_map *next = next_library_with(name);
	bool next_is_glibc = defined_in(next, "dlinfo");
	if (!next_is_glibc)
		return NULL;
	void *found = version ? next_dlvsym(handle, name, version) : next_dlsym(handle, name);
	if (found != defined_in(next, name))
		return NULL;
	return same(name, "dlsym") ? (void *)dlsym : (void *)dlvsym;
}

// Before glibc 2.36, RTLD_NEXT finds a function's oldest version, which in libibverbs takes other structures. Asking
// the library that has it finds the current one.
static void *next_current_version(const char *name)
{
	void *found = next_dlsym(RTLD_NEXT, name);
	Dl_info info;
	void *library = found && dladdr(found, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	return library ? next_dlsym(library, name) : found;
}

// Returns our function if the lookup would find the current version of one that we stand in for.
static void *stand_in(void *handle, const char *name, const char *version)
{
	if (same(name, "dlsym") || same(name, "dlvsym"))
		return stand_in_for_lookup(handle, name, version);
	for (int i = 0; i < HOOK_COUNT && handle != RTLD_NEXT; i++) {
		if (!same(name, hooks[i].name))
			continue;
		void *found = next_dlsym(handle, name);
		if (found == hooks[i].ours) { // the whole program is being searched
			handle = RTLD_NEXT;
			found = next_current_version(name);
		}
		return found && (!version || next_dlvsym(handle, name, version) == found) ? hooks[i].ours : NULL;
	}
	return NULL;
}

// These two must end in a tail call, because glibc takes the meaning of RTLD_NEXT from its return address.
// The Makefile sees to that, and a test checks it.

EXPORT void *dlsym(void *handle, const char *name)
{
	void *ours = stand_in(handle, name, NULL);
	return ours ? ours : next_dlsym(handle, name);
}

EXPORT void *dlvsym(void *handle, const char *name, const char *version)
{
	void *ours = stand_in(handle, name, version);
	return ours ? ours : next_dlvsym(handle, name, version);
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
	const char *theirs = next ? ((__typeof__(__asan_default_options) *)defined_in(next, __func__))() : NULL;
	for (size_t i = sizeof(OUR_OPTIONS) - 1; theirs && *theirs && i < sizeof(options) - 1; i++)
		options[i] = *theirs++;
	return options;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

// A context's provider is linked against the libibverbs that made the context. Looking there finds that one however it
// was loaded, even where a Python wheel has brought a second copy under another name.
const char *find_real(struct ibv_context *context, void *real[HOOK_COUNT])
{
	Dl_info info;
	void *provider =
	    dladdr((void *)context->ops.poll_cq, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	for (int i = 0; i < HOOK_COUNT; i++) {
		real[i] = provider ? next_dlsym(provider, hooks[i].name) : NULL;
		if (!real[i] || real[i] == hooks[i].ours)
			real[i] = next_current_version(hooks[i].name);
	}
	(void)dlerror(); // the application must not find our failed lookups there
	return provider ? info.dli_fname : "";
}
