#include "lookup.h"

#include <stddef.h>
#include <stdint.h>

bool same_name(const char *a, const char *b)
{
	while (*a && *a == *b) {
		a++;
		b++;
	}
	return *a == *b;
}

// NOLINTBEGIN(performance-no-int-to-ptr): ELF gives addresses as integers

// Returns the table that the library's dynamic section names with this tag, or NULL.
static const void *dynamic_entry(const struct link_map *library, ElfW(Sxword) tag)
{
	for (const ElfW(Dyn) *d = library->l_ld; d->d_tag != DT_NULL; d++) {
		if (d->d_tag != tag)
			continue;
		// The loader relocates these addresses in place, unless the section is read-only.
		ElfW(Addr) address = d->d_un.d_ptr;
		bool is_relocated = address >= library->l_addr;
		return (const void *)(is_relocated ? address : library->l_addr + address);
	}
	return NULL;
}

// Searches the library's DT_GNU_HASH table: four words of header, a Bloom filter, the buckets and the chain.
void *defined_in(const struct link_map *library, const char *name)
{
	const uint32_t *table = dynamic_entry(library, DT_GNU_HASH);
	const ElfW(Sym) *symbols = dynamic_entry(library, DT_SYMTAB);
	const char *names = dynamic_entry(library, DT_STRTAB);
	if (!table || !symbols || !names)
		return NULL;

	uint32_t bucket_count = table[0];
	uint32_t first_symbol = table[1];
	uint32_t bloom_words = table[2];
	const uint32_t *buckets = (const uint32_t *)((const ElfW(Addr) *)(table + 4) + bloom_words);
	const uint32_t *chain = buckets + bucket_count;

	uint32_t hash = 5381;
	for (const char *c = name; *c; c++)
		hash = hash * 33 + (uint8_t)*c;
	for (uint32_t i = buckets[hash % bucket_count]; i; i++) {
		if (symbols[i].st_shndx != SHN_UNDEF && same_name(names + symbols[i].st_name, name))
			return (void *)(library->l_addr + symbols[i].st_value);
		if (chain[i - first_symbol] & 1) // the end of the bucket
			break;
	}
	return NULL;
}

// NOLINTEND(performance-no-int-to-ptr)

const struct link_map *next_library_with(const char *name)
{
	const struct link_map *library = _r_debug.r_map;
	while (library->l_ld != _DYNAMIC) // until it is ours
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

__typeof__(dlsym) *next_dlsym(void)
{
	static _Atomic(void *) cache;
	return next_definition(&cache, "dlsym");
}

__typeof__(dlvsym) *next_dlvsym(void)
{
	static _Atomic(void *) cache;
	return next_definition(&cache, "dlvsym");
}

void *library_of(const void *function, const char **path)
{
	Dl_info info;
	if (!dladdr(function, &info))
		return NULL;
	*path = info.dli_fname;
	return dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

// Before glibc 2.36, RTLD_NEXT finds a function's oldest version, which in libibverbs takes other structures. Asking
// the library that has it finds the current one.
void *next_current_version(const char *name)
{
	void *found = next_dlsym()(RTLD_NEXT, name);
	if (!found)
		return NULL;
	const char *path;
	void *library = library_of(found, &path);
	return library ? next_dlsym()(library, name) : found;
}
