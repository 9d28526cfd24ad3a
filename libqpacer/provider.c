// How the providers differ. The facts are from rdma-core's source, and test/real checks those of mlx5, efa and bnxt_re.
#include <errno.h>
#include <link.h>
#include <string.h>

#include "pacer.h"

static const struct traits known[] = {
    {.name = "mlx5", .domains = DOMAINS_SHARE_A_LATCH, .flushes_late_work = true, .too_large_error = ENOMEM},
    {.name = "efa", .domains = DOMAINS_KEEP_LOCKS, .takes_only_signaled = true, .too_large_error = EINVAL},
    {.name = "bnxt_re", .lacks_local_invalidate = true, .too_large_error = ENOMEM},
    {.name = "hns", .domains = DOMAINS_KEEP_LOCKS, .too_large_error = EINVAL},
    {.name = "rxe", .flushes_late_work = true, .too_large_error = ENOSPC},
};

static const struct traits unknown = {.too_large_error = EINVAL};

const struct traits *traits_of(const char *path)
{
	for (size_t i = 0; i < sizeof(known) / sizeof(*known); i++)
		if (strstr(basename(path), known[i].name))
			return &known[i];
	return &unknown;
}

static bool srd_takes(const struct qp *q, const struct ibv_send_wr *wr, bool is_inline)
{
	if (wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_SEND_WITH_IMM)
		return true;
	if (is_inline)
		return q->inlines_writes && wr->opcode != IBV_WR_RDMA_READ;
	return wr->num_sge <= 1;
}

bool provider_takes(const struct qp *q, const struct ibv_send_wr *wr, bool is_inline)
{
	const struct traits *traits = q->device->traits;
	if (traits->lacks_local_invalidate && wr->opcode == IBV_WR_LOCAL_INV)
		return false;
	if (q->verbs->qp_type == IBV_QPT_DRIVER && !srd_takes(q, wr, is_inline))
		return false;
	if (!traits->takes_only_signaled)
		return true;
	unsigned flags = wr->send_flags | (q->signals_all ? IBV_SEND_SIGNALED : 0);
	return (flags & ~(unsigned)IBV_SEND_INLINE) == IBV_SEND_SIGNALED;
}

// Widens the range to the segment that holds its start.
static int find_segment(struct dl_phdr_info *library, size_t size, void *argument)
{
	(void)size;
	struct code *code = argument;
	for (int i = 0; i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
		uintptr_t start = library->dlpi_addr + segment->p_vaddr;
		if (segment->p_type == PT_LOAD && code->start - start < segment->p_memsz) {
			*code = (struct code){start, segment->p_memsz};
			return 1;
		}
	}
	return 0;
}

struct code code_around(const void *function)
{
	struct code code = {.start = (uintptr_t)function};
	dl_iterate_phdr(find_segment, &code);
	return code;
}

void intercept(const struct device *device, any_function *place, any_function *saved, any_function ours)
{
	any_function found = __atomic_load_n(place, __ATOMIC_RELAXED);
	if (!found || found == ours)
		return;
	// Another library that has put its function over ours calls ours in turn, so we must not call it.
	bool is_providers = (uintptr_t)found - device->code.start < device->code.size;
	if (*saved && !is_providers)
		return;
	__atomic_store_n(saved, found, __ATOMIC_RELAXED);
	__atomic_store_n(place, ours, __ATOMIC_RELEASE);
}
