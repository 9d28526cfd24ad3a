// Finds and calls the real functions: the exported ones that ours stand in for.
#pragma once

#include "qp.h"

// Fills in the functions that the context's own libraries have, and returns its provider's file name.
const char *find_real(struct ibv_context *context, void *real[HOOK_COUNT]);

// Returns the function that ours stands in for, or NULL if the context's libraries lack it.
void *real_function(struct ibv_context *context, enum hook hook);
#define REAL(context, name) ((__typeof__(name) *)real_function(context, HOOK_##name))

// Calls the real ibv_modify_qp, and puts back those of our functions that it displaces. Called with the QP's latch.
int modify_latched(struct qp *q, struct ibv_qp_attr *attr, int mask);
