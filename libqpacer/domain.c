#include "domain.h"

#include <pthread.h>

#include "held.h"
#include "real.h"
#include "slab.h"

// A thread domain whose QPs share a latch.
struct domain {
	_Alignas(64) struct latch latch;
	struct ibv_td *td;
	uint32_t parents; // how many name it. It is freed with the last
	// The application writes to the domain's register itself, without the latch. Our thread must not post there.
	bool unseen;
	LIST_HEAD(, qp) members;
};

// A parent domain, which is the protection domain that names a thread domain.
struct parent {
	struct ibv_pd *pd;
	struct domain *domain;
	struct parent *next;
};

static struct slab domain_slab = {.size = sizeof(struct domain)};
static struct slab parent_slab = {.size = sizeof(struct parent)};

// Guards the above, and each device's parents.
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static struct domain *domain_of(const struct device *device, const struct ibv_pd *pd)
{
	for (struct parent *parent = device->parents; parent; parent = parent->next)
		if (parent->pd == pd)
			return parent->domain;
	return NULL;
}

static struct domain *find_or_make_domain(const struct device *device, struct ibv_td *td)
{
	for (struct parent *parent = device->parents; parent; parent = parent->next)
		if (parent->domain->td == td)
			return parent->domain;
	struct domain *domain = slab_take(&domain_slab);
	if (domain)
		domain->td = td;
	return domain;
}

static void add_parent(struct device *device, struct ibv_pd *pd, struct ibv_td *td)
{
	pthread_mutex_lock(&mutex);
	struct parent *parent = slab_take(&parent_slab);
	struct domain *domain = parent ? find_or_make_domain(device, td) : NULL;
	if (domain) {
		domain->parents++;
		*parent = (struct parent){.pd = pd, .domain = domain, .next = device->parents};
		device->parents = parent;
	} else {
		device->unlocked = true; // with no latch to share, the later QPs cannot be paced
		if (parent)
			slab_return(&parent_slab, parent);
	}
	pthread_mutex_unlock(&mutex);
}

static void remove_parent(struct parent **link)
{
	struct parent *parent = *link;
	*link = parent->next;
	parent->domain->parents--;
	if (!parent->domain->parents)
		slab_return(&domain_slab, parent->domain);
	slab_return(&parent_slab, parent);
}

static struct ibv_pd *alloc_parent_with_latch(struct ibv_context *context, struct ibv_parent_domain_init_attr *attr)
{
	struct device *device = device_of(context);
	struct ibv_pd *pd = device->provider.alloc_parent_domain(context, attr);
	if (pd && attr->td)
		add_parent(device, pd, attr->td);
	return pd;
}

static struct ibv_pd *alloc_parent_with_locks(struct ibv_context *context, struct ibv_parent_domain_init_attr *attr)
{
	struct device *device = device_of(context);
	struct ibv_parent_domain_init_attr locked = {.pd = attr->pd};
	if (attr->comp_mask) // an application that was built before the mask's first bit has a shorter structure
		locked = *attr;
	locked.td = NULL;
	return device->provider.alloc_parent_domain(context, &locked);
}

static struct ibv_td *alloc_unpaced_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct device *device = device_of(context);
	struct ibv_td *td = device->provider.alloc_td(context, attr);
	if (td)
		device->unlocked = true;
	return td;
}

// An SRQ that matches tags has a hidden QP, to which the application posts with ibv_post_srq_ops.
static struct ibv_srq *create_srq(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
	struct device *device = device_of(context);
	struct ibv_srq *srq = device->provider.create_srq_ex(context, attr);
	if (!srq)
		return NULL;
	bool matches_tags = attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE && attr->srq_type == IBV_SRQT_TM;
	if (matches_tags)
		stop_pacing_domain(device, attr->pd);
	return srq;
}

void replace_domain_calls(struct ibv_context *context, struct device *device)
{
	switch (device->traits->domains) {
	case DOMAINS_SHARE_A_LATCH:
		REPLACE_EXTENDED(context, device, alloc_parent_domain, alloc_parent_with_latch);
		REPLACE_EXTENDED(context, device, create_srq_ex, create_srq);
		break;
	case DOMAINS_KEEP_LOCKS:
		REPLACE_EXTENDED(context, device, alloc_parent_domain, alloc_parent_with_locks);
		break;
	case DOMAINS_ARE_NOT_PACED:
		// alloc_parent_domain stays as it is, because ionic knows its own contexts by it.
		REPLACE_EXTENDED(context, device, alloc_td, alloc_unpaced_td);
		break;
	}
}

EXPORT int ibv_dealloc_pd(struct ibv_pd *pd)
{
	__typeof__(ibv_dealloc_pd) *dealloc = REAL(pd->context, ibv_dealloc_pd);
	struct device *device = device_of(pd->context);
	if (!device)
		return dealloc(pd);

	// The mutex is held throughout, since another thread's new parent may get the address as soon as it is free.
	pthread_mutex_lock(&mutex);
	struct parent **link = &device->parents;
	while (*link && (*link)->pd != pd)
		link = &(*link)->next;
	int error = dealloc(pd);
	if (!error && *link)
		remove_parent(link);
	pthread_mutex_unlock(&mutex);
	return error;
}

void forget_domains(struct device *device)
{
	pthread_mutex_lock(&mutex);
	while (device->parents)
		remove_parent(&device->parents);
	pthread_mutex_unlock(&mutex);
}

void join_domain(struct qp *q)
{
	pthread_mutex_lock(&mutex);
	q->domain = domain_of(q->device, q->verbs->pd);
	if (q->domain) {
		q->latch = &q->domain->latch;
		LIST_INSERT_HEAD(&q->domain->members, q, in_domain);
		if (q->domain->unseen)
			stop_pacing(q);
	}
	pthread_mutex_unlock(&mutex);
}

void leave_domain(struct qp *q)
{
	if (!q->domain)
		return;
	pthread_mutex_lock(&mutex);
	LIST_REMOVE(q, in_domain);
	pthread_mutex_unlock(&mutex);
}

void stop_pacing_domain(const struct device *device, const struct ibv_pd *pd)
{
	pthread_mutex_lock(&mutex);
	struct domain *domain = domain_of(device, pd);
	if (domain && !domain->unseen) {
		domain->unseen = true;
		for (struct qp *q = LIST_FIRST(&domain->members); q; q = LIST_NEXT(q, in_domain))
			stop_pacing(q);
	}
	pthread_mutex_unlock(&mutex);
}

void domain_after_fork(void)
{
	pthread_mutex_init(&mutex, NULL);
}
