// How the rest of the library gets the attention of our thread, which thread.c runs. Nothing here waits.
#pragma once

#include "qp.h"

// Makes the thread go round its loop once more.
void wake_thread(void);
// Has the thread release the QP's held work from that time on. Called with the QP's latch.
void list_with_thread(struct qp *q, uint64_t due);

// The rest is for thread.c.

// A QP can fail without a word to us, and its held work must then be flushed, not paced. So the thread asks the device
// this often about each QP whose backlog would last longer than this.
#define CHECK_EVERY (250 * MILLISECOND)

// Makes the eventfd that wake_thread writes to, and says whether it could.
bool wakeup_open(void);
void wakeup_close(void);
// Returns that eventfd, or -1.
int wakeup_fd(void);
// Returns the QPs that were listed since the last call, linked by next.
struct qp *take_arrivals(void);
// Says that the thread is about to sleep until due, so that a QP that is due earlier wakes it. Returns due, or 0 if a
// QP has arrived already.
uint64_t set_alarm(uint64_t due);
// Says that the thread is awake.
void clear_alarm(void);
void wakeup_after_fork(void);
