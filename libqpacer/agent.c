#include "agent.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "wakeup.h"

// How long a verb waits for the agent.
#define PATIENCE SECOND
#define RECONNECT_EVERY (250 * MILLISECOND)

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static char labels[MAX_LABEL_BYTES + 1];

// The mutex guards all that follows.
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t answered; // initialised with the memory

static int memory_fd = -1;
static struct memory *shared;

static struct qp *qps[SLOTS];       // the QP in each slot, or NULL
static uint32_t used;               // no slot from here on has been used
static uint32_t spare_slots[SLOTS]; // those below used that are empty again
static uint32_t spare_count;

static uint32_t last_birth;
static uint32_t last_question;

static int connection = -1; // only the thread closes it
static uint64_t dialled_at;
// The agent has heard of all slots below this one as they are now.
static uint32_t heard;
// Set when a question times out, until the agent answers or reads again. No one waits meanwhile, so a stopped agent
// costs a process PATIENCE once, not once for each QP.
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
	const char *path = getenv("QPACER_SOCKET");
	if (!path || !*path)
		path = DEFAULT_SOCKET;
	if (strlen(path) < sizeof(address.sun_path))
		memcpy(address.sun_path, path, strlen(path) + 1);

	const char *text = getenv("QPACER_QP_LABELS");
	if (text && strlen(text) < sizeof(labels))
		memcpy(labels, text, strlen(text) + 1);
}

// Counts on, and passes over 0, which means none.
static uint32_t next_number(uint32_t number)
{
	return number % UINT32_MAX + 1;
}

// Sizes, seals and maps a new memfd. The seals promise the agent that its own mapping stays valid.
static void *map_sealed(int fd)
{
	if (ftruncate(fd, sizeof(struct memory)))
		return MAP_FAILED;
	if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		return MAP_FAILED;
	return mmap(NULL, sizeof(struct memory), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

static void make_memory(void)
{
	int fd = memfd_create("qpacer", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return;
	void *mapped = map_sealed(fd);
	if (mapped == MAP_FAILED) {
		close(fd);
		return;
	}
	memory_fd = fd;
	shared = mapped;

	pthread_condattr_t monotonic;
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&answered, &monotonic);
}

// Sends the protocol's version and the labels, with the shared memory attached.
static bool send_hello(int fd)
{
	uint32_t protocol = PROTOCOL;
	struct iovec parts[] = {{&protocol, sizeof(protocol)}, {labels, strlen(labels)}};

	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(memory_fd))] = {0};
	struct cmsghdr *rights = (struct cmsghdr *)control;
	rights->cmsg_len = CMSG_LEN(sizeof(memory_fd));
	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(rights), &memory_fd, sizeof(memory_fd));

	struct msghdr hello = {
	    .msg_iov = parts, .msg_iovlen = 2, .msg_control = control, .msg_controllen = sizeof(control)};
	return sendmsg(fd, &hello, MSG_NOSIGNAL) >= 0;
}

static void dial(void)
{
	dialled_at = clock_now();
	if (!address.sun_path[0]) // the path was too long
		return;
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0)
		return;

	int error = connect(fd, (struct sockaddr *)&address, sizeof(address));
	if (error || !send_hello(fd)) {
		close(fd);
		return;
	}
	connection = fd;
	heard = 0;
	agent_is_slow = false;
}

static bool send_report(uint32_t slot)
{
	struct report empty = {.slot = slot, .last_bytes = shared->slots[slot].bytes};
	const struct report *report = qps[slot] ? &qps[slot]->report : &empty;
	return send(connection, report, sizeof(*report), MSG_NOSIGNAL) > 0;
}

// Tells the agent that a slot has changed. What cannot be sent now is left to the thread, which goes on from heard.
static void tell(uint32_t slot)
{
	bool may_send = connection >= 0 && slot <= heard;
	if (may_send && send_report(slot)) {
		if (slot == heard)
			heard++;
		return;
	}

	if (slot < heard)
		heard = slot;
	wake_thread();
}

struct memory *agent_memory(void)
{
	return shared;
}

// There must be one.
static uint32_t take_empty_slot(void)
{
	if (!spare_count)
		return used++;
	spare_count--;
	return spare_slots[spare_count];
}

static void put_in_slot(struct qp *q, uint32_t number, bool unseen)
{
	last_birth = next_number(last_birth);
	q->birth = last_birth;
	q->report = (struct report){
	    .slot = number,
	    .birth = q->birth,
	    .qpn = q->verbs->qp_num,
	    .state = IBV_QPS_RESET,
	    .type = (uint8_t)q->verbs->qp_type,
	    .unseen = unseen,
	    .devx = q->devx,
	};
	memcpy(q->report.device, q->verbs->context->device->name, sizeof(q->report.device));

	struct slot *slot = &shared->slots[number];
	slot->birth = q->birth;
	slot->bytes = 0;
	slot->fetched = 0;
	slot->packets = 0;
	slot->waiting = 0;

	q->slot = unseen ? &q->private_slot : slot;
	qps[number] = q;
}

bool agent_add(struct qp *q, bool unseen)
{
	take_lock();
	if (!shared)
		make_memory();
	bool has_room = shared && (spare_count || used < SLOTS);
	if (has_room) {
		uint32_t slot = take_empty_slot();
		put_in_slot(q, slot, unseen);
		tell(slot);
	}
	drop_lock();
	return has_room;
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
		uint32_t slot = q->report.slot;
		qps[slot] = NULL;
		shared->slots[slot].birth = 0;
		spare_slots[spare_count] = slot;
		spare_count++;
		tell(slot);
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

static bool agent_may_answer(void)
{
	return connection >= 0 && !agent_is_slow;
}

// The thread reads the answer, and clears the question.
static void ask_and_wait(struct qp *q, struct verb verb)
{
	last_question = next_number(last_question);
	q->report.question = last_question;
	q->report.next = verb;
	tell(q->report.slot);

	struct timespec deadline = timespec_of(clock_now() + PATIENCE);
	while (q->report.question && agent_may_answer()) {
		int error = pthread_cond_timedwait(&answered, &mutex, &deadline);
		if (error == ETIMEDOUT && q->report.question)
			agent_is_slow = true;
	}
	q->report.question = 0;
}

uint32_t agent_ask(struct qp *q, struct verb verb)
{
	take_lock();
	q->answer_kbps = 0;
	if (is_ours(q) && connection < 0) {
		dial();
		wake_thread();
	}
	if (is_ours(q) && agent_may_answer())
		ask_and_wait(q, verb);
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
		uint16_t count = q->report.own.count % UINT16_MAX + 1; // never 0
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

static void take_answer(const struct answer *answer)
{
	agent_is_slow = false;
	struct qp *q = answer->slot < used ? qps[answer->slot] : NULL;
	if (q && q->report.question == answer->question) {
		q->report.question = 0;
		q->answer_kbps = answer->kbps;
	}
}

// Reads until the socket is empty. An error, its end or a message of another size closes it.
static void read_answers(void)
{
	struct answer answer;
	ssize_t size = recv(connection, &answer, sizeof(answer), 0);
	while (size == sizeof(answer)) {
		take_answer(&answer);
		size = recv(connection, &answer, sizeof(answer), 0);
	}

	bool is_empty = size < 0 && errno == EAGAIN;
	if (!is_empty) {
		close(connection);
		connection = -1;
	}
	pthread_cond_broadcast(&answered);
}

// Sends the reports that the agent has not heard, until the socket is full.
static void catch_up(void)
{
	while (heard < used) {
		if (!send_report(heard))
			return;
		heard++;
		agent_is_slow = false; // it is reading again, and may never have been sent the question
	}
}

static bool needs_connection(void)
{
	bool has_qps = used > spare_count;
	return has_qps && connection < 0;
}

uint64_t agent_serve(struct pollfd *socket, uint64_t now)
{
	take_lock();
	if (socket->revents && connection >= 0)
		read_answers();

	bool may_dial = !dialled_at || now >= dialled_at + RECONNECT_EVERY;
	if (needs_connection() && may_dial)
		dial();
	if (connection >= 0)
		catch_up();

	*socket = (struct pollfd){.fd = connection, .events = heard < used ? POLLIN | POLLOUT : POLLIN};
	uint64_t due = needs_connection() ? dialled_at + RECONNECT_EVERY : NEVER;
	drop_lock();
	return due;
}

void agent_each_qp(void (*visit)(struct qp *q))
{
	for (uint32_t i = 0; i < used; i++)
		if (qps[i])
			visit(qps[i]);
}

void agent_after_fork(void)
{
	pthread_mutex_init(&mutex, NULL);

	for (uint32_t i = 0; i < used; i++)
		qps[i] = NULL;
	used = 0;
	spare_count = 0;

	if (shared) {
		munmap(shared, sizeof(*shared));
		close(memory_fd);
	}
	shared = NULL;
	memory_fd = -1;

	if (connection >= 0)
		close(connection);
	connection = -1;
	dialled_at = 0;
}
