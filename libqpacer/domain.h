// Thread domains. With one, the application promises that a single thread uses the domain's QPs, and the provider drops
// its locks. Our thread would break that promise, so each provider has a rule: see enum domain_rule.
#pragma once

#include "qp.h"

// Adds the functions that the provider's rule calls for to the replacements in a context.
void replace_domain_calls(struct ibv_context *context, struct device *device);
// Gives a new QP the latch of its thread domain, if it has one.
void join_domain(struct qp *q);
void leave_domain(struct qp *q);
// Stops pacing the present and future QPs of pd's thread domain, if it has one.
void stop_pacing_domain(const struct device *device, const struct ibv_pd *pd);
void forget_domains(struct device *device);
void domain_after_fork(void);
