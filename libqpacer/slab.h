// Memory for our records, in pages that hold nothing else.
//
// After ibv_fork_init, a child lacks every page that a registered buffer touches. A record that malloc had put beside
// such a buffer would be missing there, and the child must be able to reach all of them.
#pragma once

#include <stddef.h>

// Hands out records of one size. Only size is to be set at the start.
struct slab {
	size_t size;
	struct spare *spares; // records that were returned
	char *chunk;          // the pages that new records are cut from
	size_t carved;        // how many bytes of the chunk are used
};

// Returns a zeroed record, or NULL.
void *slab_take(struct slab *slab);
void slab_return(struct slab *slab, void *record);
void slab_after_fork(void);
