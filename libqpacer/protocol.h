// What the library and the agent say to each other. agent/linux/pacer/protocol.go is the other end.
//
// The library connects to the agent's SOCK_SEQPACKET socket and sends a hello, with its shared memory attached. From
// then on it sends a report whenever a QP changes. Each report is the whole truth about one slot, so one that could not
// be sent is made good by the next. Numbers are in the machine's byte order.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define DEFAULT_SOCKET "/run/qpacer/agent.sock"

enum {
	PROTOCOL = 0x71700002, // "qp", and the version
	MAX_LABEL_BYTES = 4096,
	SLOTS = 65536,
	SHARES = 1024,
};

// One QP's counts and limit.
struct slot {
	// The library writes these.
	_Alignas(64) _Atomic uint64_t birth; // 0 once the QP is gone
	_Atomic uint64_t bytes;
	// Raised before the device is given the work, so that the QP's sequence number is never ahead of it.
	_Atomic uint64_t packets;
	_Atomic uint32_t waiting; // 1 while work is held

	// The agent writes these, and the edition last.
	_Atomic uint32_t share;   // which of the shares the QP spends from too, counted from 1. 0 is none
	_Atomic uint64_t limit;   // burst in bytes << 32 | kbps. 0 is no limit
	_Atomic uint64_t expiry;  // nanoseconds on CLOCK_MONOTONIC. 0 is never
	_Atomic uint64_t edition; // birth << 32 | a count of changes. A QP ignores what was meant for an earlier one

	_Atomic uint64_t fetched; // the part of bytes that READs bring in. The library writes it
};

// The limit of a shaper that several QPs may spend from.
struct share {
	// The agent writes these, and the edition last.
	_Alignas(64) _Atomic uint64_t mark; // names the share, so that the next agent finds the same one
	_Atomic uint64_t limit;             // depth in bytes << 32 | kbps
	_Atomic uint64_t expiry;
	_Atomic uint64_t changed_at; // on the same clock
	_Atomic uint64_t edition;

	// The library writes this: for how many nanoseconds work has waited in all. Bit 0 is set while some waits.
	//   total << 1                while none waits
	//   (clock - total) << 1 | 1  while some does. The total grows with the clock, so this needs no updates
	_Atomic uint64_t waited;
};

// The shared memory is a memfd that is sealed against shrinking. It belongs to the process, so limits and counts
// outlast an agent.
struct memory {
	struct slot slots[SLOTS];
	struct share shares[SHARES];
};

// A hello is PROTOCOL as a uint32_t, followed by the labels as "a=1,b=2".

// A rate that the application sets itself.
struct own_limit {
	uint32_t kbps;
	uint32_t burst;
	uint16_t packet;
	uint16_t count; // of the limits that it has set, with this one. 0 says that there is none
};

// A modify verb that the application is about to make.
struct verb {
	uint32_t state; // the QP's own, if the verb leaves it there
	uint32_t peer;  // the QP that it connects to, or 0
	struct own_limit own;
};

// The library's message to the agent: all that there is to say about one slot.
struct report {
	uint32_t slot;
	uint32_t birth; // tells apart the QPs that have had this slot. 0 says that the slot is empty
	uint32_t qpn;
	uint8_t state;      // enum ibv_qp_state
	uint8_t type;       // enum ibv_qp_type
	uint8_t unseen;     // 1 if the application can post to this QP without the library
	uint8_t devx;       // 1 if it was made with DEVX, so that the kernel does not list it
	uint32_t born_kbps; // the last answer's rate, if the device took it with the verb
	struct own_limit own;
	// Not 0 while the application waits for an answer before it makes the next verb. The report after that tells what
	// came of the verb. If the verb is empty, the question is whether the agent has finished with the QP.
	uint32_t question;
	struct verb next;
	char device[64];
	uint64_t last_bytes; // in the report of an empty slot, the count of the QP that was there
};

// The agent's reply to a report that has a question.
struct answer {
	uint32_t slot;
	uint32_t question;
	uint32_t kbps; // a rate to add to the transition, or 0. A software limit is in the slot by now
};

_Static_assert(sizeof(struct slot) == 64 && sizeof(struct share) == 64 && sizeof(struct report) == 128 &&
                   sizeof(struct answer) == 12,
               "the agent relies on these layouts");
