// Finds functions in the loaded libraries without calling dlsym, which the library stands in for.
//
// All but the last two may be called before anything is initialised, by a sanitizer's or an allocator's
// start-up code. That is why they call nothing in libc, and why lookup.c is never built with a sanitizer.
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>

bool same_name(const char *a, const char *b);
// Returns the library's own definition of a function, or NULL.
void *defined_in(const struct link_map *library, const char *name);
// Returns the first library after ours that defines the name, or NULL.
const struct link_map *next_library_with(const char *name);

// These return the dlsym and the dlvsym that ours stand in for.
__typeof__(dlsym) *next_dlsym(void);
__typeof__(dlvsym) *next_dlvsym(void);

// Returns the current version of a function, from the first library after ours that has it, or NULL.
void *next_current_version(const char *name);
// Returns a handle of the loaded library that holds a function, and its path. On failure it returns NULL.
void *library_of(const void *function, const char **path);
