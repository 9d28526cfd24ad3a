// Random work requests, and the two ways to post them.
#pragma once

#include "cards.h"

enum { MAX_REQUESTS = 5 };

// The same seed gives the same numbers.
struct dice {
	uint64_t state;
};

// Returns a number below the bound.
uint32_t roll(struct dice *dice, uint32_t bound);

static inline bool one_in(struct dice *dice, uint32_t count)
{
	return roll(dice, count) == 0;
}

// What a QP can be given.
struct abilities {
	enum ibv_qp_type type;
	uint32_t opcodes; // a bit for each
	unsigned optional_flags;
	unsigned required_flags;
	struct ibv_qp_cap cap;
	uint32_t inline_pieces;
	unsigned srd_extras;
	struct ibv_ah *ah; // NULL unless its requests are addressed
};

enum mistake { TOO_MANY_SGES, TOO_MUCH_INLINE, WRONG_OPCODE, WRONG_FLAGS, WRONGLY_INLINE, MISTAKES };

struct request {
	struct ibv_send_wr wr;
	struct ibv_sge sges[MAX_SGE + 1];
	// An SRD READ or WRITE has both a destination and a remote address, which share their place in wr.
	struct ibv_ah *ah;
	uint32_t remote_qpn;
	bool has_hint;
};

// Makes a valid request. Inline data is in a buffer that spoil_inline_data changes.
void make_request(struct request *request, struct dice *dice, const struct abilities *abilities, enum api api);
void make_mistake(struct request *request, enum mistake mistake, const struct abilities *abilities);
void spoil_inline_data(struct dice *dice);

// Returns the error, and sets the count of requests that were accepted.
int post_as_list(struct ibv_qp *qp, struct request *requests, uint32_t count, uint32_t *accepted);
// Opens a batch and puts the requests into it.
void build_batch(struct ibv_qp_ex *qp, const struct request *requests, uint32_t count);
