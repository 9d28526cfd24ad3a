// The socket to the agent, and the memory shared with it. Nothing here waits for the agent but agent_ask.
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "pacer.h"

// How long a verb waits for the agent.
#define PATIENCE SECOND
#define RECONNECT_EVERY (250 * MILLISECOND)

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static char labels[MAX_LABEL_BYTES + 1];

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t answered; // initialised with the memory
static int memory = -1;
static struct memory *shared;
static struct slot *slots; // its first part
static struct qp *qps[SLOTS];
static uint32_t used; // no slot from here on has been used
static uint32_t spare[SLOTS], spares;
static uint32_t births, questions;

static int connection = -1; // only the thread closes it
static uint64_t dialled_at;
// The agent has heard of all slots below this one as they are now.
static uint32_t heard;
// Set from a question that timed out until the agent stirs. No one waits meanwhile, so a stopped agent costs a process
// PATIENCE once, not once for each QP.
static bool agent_is_slow;

// A thread that was cancelled in one of our socket calls would keep the lock for ever.
static _Thread_local int cancel_state __attribute__((tls_model("initial-exec")));

static void take_lock(void)
{
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&mutex);
}

static void drop_lock(void)
{
	pthread_mutex_unlock(&mutex);
	pthread_setcancelstate(cancel_state, NULL);
}

// The environment is read at the start, because applications change theirs.
__attribute__((constructor)) static void read_environment(void)
{
	const char *path = getenv("QPACER_SOCKET"), *text = getenv("QPACER_QP_LABELS");
	path = path && *path ? path : DEFAULT_SOCKET;
	if (strlen(path) < sizeof(address.sun_path))
		memcpy(address.sun_path, path, strlen(path) + 1);
	if (text && strlen(text) < sizeof(labels))
		memcpy(labels, text, strlen(text) + 1);
}

static bool make_memory(void)
{
	size_t size = sizeof(struct memory);
	int fd = memfd_create("qpacer", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return false;
	void *mapped = MAP_FAILED;
	if (!ftruncate(fd, (off_t)size) && !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (mapped == MAP_FAILED) {
		close(fd);
		return false;
	}
	memory = fd;
	shared = mapped;
	slots = shared->slots;
	pthread_condattr_t monotonic;
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&answered, &monotonic);
	return true;
}

static void dial(void)
{
	dialled_at = clock_now();
	int fd = address.sun_path[0] ? socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0) : -1;
	if (fd < 0)
		return;
	uint32_t protocol = PROTOCOL;
	struct iovec parts[] = {{&protocol, sizeof(protocol)}, {labels, strlen(labels)}};
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(memory))] = {0};
	struct msghdr hello = {
	    .msg_iov = parts, .msg_iovlen = 2, .msg_control = control, .msg_controllen = sizeof(control)};
	struct cmsghdr *rights = (struct cmsghdr *)control;
	*rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(memory)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
	memcpy(CMSG_DATA(rights), &memory, sizeof(memory));
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) || sendmsg(fd, &hello, MSG_NOSIGNAL) < 0) {
		close(fd);
		return;
	}
	connection = fd;
	heard = 0;
	agent_is_slow = false;
}

static bool send_report(uint32_t slot)
{
	struct report empty = {.slot = slot, .last_bytes = slots[slot].bytes};
	return send(connection, qps[slot] ? &qps[slot]->report : &empty, sizeof(empty), MSG_NOSIGNAL) > 0;
}

// What cannot be sent now is left to the thread.
static void tell(uint32_t slot)
{
	if (connection >= 0 && slot <= heard && send_report(slot)) {
		heard += slot == heard;
		return;
	}
	heard = slot < heard ? slot : heard;
	thread_wake();
}

struct memory *agent_memory(void)
{
	return shared;
}

bool agent_add(struct qp *q, bool unseen)
{
	take_lock();
	bool added = (slots || make_memory()) && (spares || used < SLOTS);
	if (added) {
		uint32_t slot = spares ? spare[--spares] : used++;
		births = births % UINT32_MAX + 1; // never 0
		q->birth = births;
		q->report = (struct report){.slot = slot,
		                            .birth = births,
		                            .qpn = q->verbs->qp_num,
		                            .state = IBV_QPS_RESET,
		                            .type = (uint8_t)q->verbs->qp_type,
		                            .unseen = unseen,
		                            .devx = q->devx};
		memcpy(q->report.device, q->verbs->context->device->name, sizeof(q->report.device));
		slots[slot].birth = births;
		slots[slot].bytes = 0;
		slots[slot].fetched = 0;
		slots[slot].packets = 0;
		slots[slot].waiting = 0;
		q->slot = unseen ? &q->private_slot : &slots[slot];
		qps[slot] = q;
		tell(slot);
	}
	drop_lock();
	return added;
}

// A QP that came through a fork is the parent's to report.
static bool is_ours(const struct qp *q)
{
	return qps[q->report.slot] == q;
}

void agent_remove(struct qp *q)
{
	take_lock();
	if (is_ours(q)) {
		qps[q->report.slot] = NULL;
		slots[q->report.slot].birth = 0;
		spare[spares++] = q->report.slot;
		tell(q->report.slot);
	}
	drop_lock();
}

struct qp *agent_any_qp(const struct device *device)
{
	struct qp *found = NULL;
	take_lock();
	for (uint32_t i = 0; i < used && !found; i++)
		if (qps[i] && qps[i]->device == device)
			found = qps[i];
	drop_lock();
	return found;
}

uint32_t agent_ask(struct qp *q, struct verb verb)
{
	take_lock();
	q->answer_kbps = 0;
	if (is_ours(q) && connection < 0) {
		dial();
		thread_wake();
	}
	if (is_ours(q) && connection >= 0 && !agent_is_slow) {
		questions = questions % UINT32_MAX + 1;
		q->report.question = questions;
		q->report.next = verb;
		tell(q->report.slot);
		struct timespec deadline = timespec_of(clock_now() + PATIENCE);
		while (q->report.question && connection >= 0 && !agent_is_slow)
			if (pthread_cond_timedwait(&answered, &mutex, &deadline) == ETIMEDOUT && q->report.question)
				agent_is_slow = true;
		q->report.question = 0;
	}
	uint32_t kbps = q->answer_kbps;
	drop_lock();
	return kbps;
}

static void tell_and_unlock(struct qp *q)
{
	if (is_ours(q))
		tell(q->report.slot);
	drop_lock();
}

void agent_tell(struct qp *q, uint32_t born_kbps, const struct own_limit *own)
{
	take_lock();
	q->report.state = (uint8_t)q->verbs->state;
	q->report.born_kbps = born_kbps;
	if (own) {
		uint16_t count = q->report.own.count % UINT16_MAX + 1;
		q->report.own = *own;
		q->report.own.count = count;
	} else if (q->verbs->state == IBV_QPS_RESET) {
		q->report.own = (struct own_limit){0};
	}
	tell_and_unlock(q);
}

void agent_tell_unseen(struct qp *q)
{
	take_lock();
	q->report.unseen = 1;
	tell_and_unlock(q);
}

static void read_answers(void)
{
	struct answer answer;
	ssize_t size;
	while ((size = recv(connection, &answer, sizeof(answer), 0)) == sizeof(answer)) {
		agent_is_slow = false;
		struct qp *q = answer.slot < used ? qps[answer.slot] : NULL;
		if (q && q->report.question == answer.question) {
			q->report.question = 0;
			q->answer_kbps = answer.kbps;
		}
	}
	if (size >= 0 || errno != EAGAIN) {
		close(connection);
		connection = -1;
	}
	pthread_cond_broadcast(&answered);
}

uint64_t agent_serve(struct pollfd *socket, uint64_t now)
{
	take_lock();
	if (socket->revents && connection >= 0)
		read_answers();
	bool has_qps = used > spares;
	if (connection < 0 && has_qps && (!dialled_at || now >= dialled_at + RECONNECT_EVERY))
		dial();
	while (connection >= 0 && heard < used && send_report(heard)) {
		heard++;
		agent_is_slow = false; // it is reading again, and may never have been sent the question
	}
	*socket = (struct pollfd){.fd = connection, .events = heard < used ? POLLIN | POLLOUT : POLLIN};
	uint64_t due = connection < 0 && has_qps ? dialled_at + RECONNECT_EVERY : NEVER;
	drop_lock();
	return due;
}

// The child starts afresh. The QPs that it inherits stay the parent's, which posts their held work.
void agent_after_fork(void)
{
	pthread_mutex_init(&mutex, NULL);
	for (uint32_t i = 0; i < used; i++) {
		struct qp *q = qps[i];
		qps[i] = NULL;
		if (!q)
			continue;
		unlock(q->latch);
		unlock(&q->building);
		q->slot = &q->private_slot;
		q->spender = (struct spender){0};
		discard_held(q);
		q->listed = false;
	}
	if (slots) {
		munmap(shared, sizeof(*shared));
		close(memory);
	}
	if (connection >= 0)
		close(connection);
	shaper_after_fork();
	shared = NULL;
	slots = NULL;
	connection = memory = -1;
	used = spares = 0;
	dialled_at = 0;
}
