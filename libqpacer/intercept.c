#include "intercept.h"

#include <assert.h>
#include <link.h>

// A callback for dl_iterate_phdr. Its argument is a struct code with only an address in start. If one of this
// library's segments holds that address, it sets the argument to the whole segment, and ends the search.
static int find_segment(struct dl_phdr_info *library, size_t size, void *argument)
{
	(void)size;
	struct code *code = argument;
	for (int i = 0; i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
		struct code range = {library->dlpi_addr + segment->p_vaddr, segment->p_memsz};
		if (segment->p_type == PT_LOAD && code_holds(range, code->start)) {
			*code = range;
			return 1;
		}
	}
	return 0;
}

struct code code_around(const void *function)
{
	struct code code = {.start = (uintptr_t)function};
	dl_iterate_phdr(find_segment, &code);
	return code;
}

void add_replacement(struct replacements *replacements, struct replacement replacement)
{
	assert(replacements->count < MAX_REPLACEMENTS);
	replacements->list[replacements->count] = replacement;
	replacements->count++;
}

static void apply(const struct replacement *replacement, struct code provider)
{
	any_function found = __atomic_load_n(replacement->place, __ATOMIC_RELAXED);
	if (!found || found == replacement->ours)
		return;

	// Where we have been before, a function that is not the provider's is another library's wrapper round ours.
	// It stays in place: if ours called it in turn, the two would call each other for ever.
	bool is_over_ours = *replacement->saved && !code_holds(provider, (uintptr_t)found);
	if (is_over_ours)
		return;

	__atomic_store_n(replacement->saved, found, __ATOMIC_RELAXED);
	__atomic_store_n(replacement->place, replacement->ours, __ATOMIC_RELEASE);
}

void intercept(const struct replacements *replacements, struct code provider)
{
	for (unsigned i = 0; i < replacements->count; i++)
		apply(&replacements->list[i], provider);
}
