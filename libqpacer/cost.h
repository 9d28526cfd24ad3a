// What a work request costs a limit. docs/reference/traffic.md has the rules.
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "compiler.h"

// Older headers lack these two opcodes.
#define WR_FLUSH ((enum ibv_wr_opcode)14)
#define WR_ATOMIC_WRITE ((enum ibv_wr_opcode)15)

// The sizes of headers in bytes, by their names in the InfiniBand specification.
enum {
	ROCE_HEADERS = 58, // Ethernet, IPv4, UDP, BTH and ICRC
	RETH = 16,
	AETH = 4,
	DETH = 8,
	XRCETH = 4,
	IMMEDIATE = 4, // or the key to invalidate
	ATOMIC_ETH = 28,
	FETH = 4,
};

// What one or more requests put on the wire.
struct cost {
	uint64_t bytes;   // with headers
	uint64_t packets; // the sequence numbers that it uses up, which for a READ are its response's packets
	uint64_t fetched; // the part of bytes that comes in: a READ's response
};

static inline uint64_t payload_of(const struct ibv_send_wr *wr)
{
	if (LIKELY(wr->num_sge == 1))
		return wr->sg_list->length;
	uint64_t length = 0;
	for (int i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	return length;
}

ALWAYS_INLINE struct cost cost_by_type(const struct ibv_send_wr *wr, uint64_t payload, enum ibv_qp_type type,
                                       unsigned mtu_shift)
{
	if (UNLIKELY(wr->opcode == IBV_WR_TSO)) {
		uint64_t segments = payload && wr->tso.mss ? (payload - 1) / wr->tso.mss + 1 : 1;
		return (struct cost){payload + segments * wr->tso.hdr_sz, segments, 0};
	}
	if (type == IBV_QPT_RAW_PACKET) // the application supplies the Ethernet header
		return (struct cost){payload, 1, 0};

	uint64_t packets = LIKELY(payload) && type != IBV_QPT_UD ? ((payload - 1) >> mtu_shift) + 1 : 1;
	uint64_t headers = ROCE_HEADERS + (type == IBV_QPT_UD ? DETH : 0) + (type == IBV_QPT_XRC_SEND ? XRCETH : 0);
	uint64_t padded_payload = (payload + 3) & ~(uint64_t)3;
	uint64_t bytes = padded_payload + packets * headers;

	// The four commonest operations have the lowest opcodes, so a table spares them the switch.
	static const uint8_t extra_headers[] = {
	    [IBV_WR_RDMA_WRITE] = RETH,
	    [IBV_WR_RDMA_WRITE_WITH_IMM] = RETH + IMMEDIATE,
	    [IBV_WR_SEND] = 0,
	    [IBV_WR_SEND_WITH_IMM] = IMMEDIATE,
	};
	if (LIKELY(wr->opcode < sizeof(extra_headers)))
		return (struct cost){bytes + extra_headers[wr->opcode], packets, 0};

	switch ((int)wr->opcode) {
	case IBV_WR_SEND_WITH_INV:
		return (struct cost){bytes + IMMEDIATE, packets, 0};
	case WR_ATOMIC_WRITE:
		return (struct cost){bytes + RETH, packets, 0};
	case IBV_WR_RDMA_READ: { // the request, and the response with an AETH in its first and last packets
		uint64_t response = bytes + (packets > 1 ? 2 * AETH : AETH);
		return (struct cost){headers + RETH + response, packets, response};
	}
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return (struct cost){headers + ATOMIC_ETH, 1, 0};
	case WR_FLUSH:
		return (struct cost){headers + FETH + RETH, 1, 0};
	case IBV_WR_LOCAL_INV:
	case IBV_WR_BIND_MW:
		return (struct cost){0, 0, 0};
	default:
		return (struct cost){bytes, packets, 0};
	}
}

// The path MTU is 1 << mtu_shift.
ALWAYS_INLINE struct cost cost_of(const struct ibv_send_wr *wr, uint64_t payload, enum ibv_qp_type type,
                                  unsigned mtu_shift)
{
	// The compiler makes a copy for RC, which has no other type's tests.
	if (LIKELY(type == IBV_QPT_RC))
		return cost_by_type(wr, payload, IBV_QPT_RC, mtu_shift);
	return cost_by_type(wr, payload, type, mtu_shift);
}

// The cost of a list of requests. It may go at once if the bucket covers all but the last.
struct total {
	struct cost cost;
	uint64_t before_last; // the bytes of all but the last request
};

static inline void add_cost(struct total *total, struct cost cost)
{
	total->before_last = total->cost.bytes;
	total->cost.bytes += cost.bytes;
	total->cost.packets += cost.packets;
	total->cost.fetched += cost.fetched;
}
