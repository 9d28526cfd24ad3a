// Puts our functions in the place of a provider's, in the tables of pointers that contexts and QPs have.
//
// A provider may put its own back at any time, as mlx5 does when a QP changes state. So each context and QP keeps a
// list of its replacements, which any layer can apply again without knowing the functions in it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A range of machine code.
struct code {
	uintptr_t start;
	size_t size;
};

// Returns the loaded segment that holds a function.
struct code code_around(const void *function);

static inline bool code_holds(struct code code, uintptr_t address)
{
	return address - code.start < code.size;
}

typedef void (*any_function)(void) __attribute__((may_alias));

// One pointer to a provider's function that is to point to ours.
struct replacement {
	any_function *place;
	any_function *saved; // where we keep the provider's function, to call it
	any_function ours;
};

// A QP has the most: one for each of its ibv_wr_* calls.
enum { MAX_REPLACEMENTS = 22 };

// All the replacements in one context or QP. The list does not change once it has been applied.
struct replacements {
	unsigned count;
	struct replacement list[MAX_REPLACEMENTS];
};

void add_replacement(struct replacements *replacements, struct replacement replacement);

// Adds a replacement, and has the compiler check that our function is of the place's type.
#define REPLACE(replacements, place, saved, ours)                                                          \
	add_replacement(replacements, (struct replacement){(any_function *)&(place), (any_function *)&(saved), \
	                                                   (any_function)(__typeof__(place)){ours}})

// Applies the replacements. provider is the provider's code.
void intercept(const struct replacements *replacements, struct code provider);
