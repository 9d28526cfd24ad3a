// A stand-in for the kernel and for three cards, under which the real libibverbs and its providers run unchanged.
//
//   syscalls.c  takes the system calls that are meant for /dev/infiniband
//   uverbs.c    answers the commands that are the same for every card
//   card.c      reads what a provider leaves in a send queue
//   mlx5.c, efa.c and bnxt_re.c have what is particular to each card
//   make-sysfs  writes the folder that SYSFS_PATH must name
//
// Link it before libibverbs, or preload it. No data moves, and nothing is received. Only mlx5 completes work.
// This file is what a test may ask of the cards.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { MAX_ENTRY = 512 }; // bytes of a request

typedef void card_observer(uint32_t qpn, const uint8_t *entry, size_t size);

// Takes the work that each doorbell announces, and zeroes its place in the send queue. The observer, which may be NULL,
// sees each entry first. Returns the count of requests. With STAND_IN_RUNS set, a thread does this all the time.
uint32_t card_run(card_observer *observer);

// Zeroes what a refused or aborted post has left in the free part of a send queue. Nobody may be posting.
void card_wipe(uint32_t qpn);

// Calls mprotect on all of mlx5's doorbell registers, so that a test can catch a thread as it writes to one.
void card_protect_registers(int protection);
