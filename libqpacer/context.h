// Follows contexts. close.c sees to their end.
//
// However a context was opened, it needs a protection domain before it can have a QP that sends. That is when we put
// our functions into it, for the verbs that are inline calls through the context.
#pragma once

#include "device.h"

// Starts to follow a context, unless it is followed already.
void follow_context(struct ibv_context *context);
// Stops following a context whose QPs have been forgotten, and frees its record.
void forget_context(struct ibv_context *context, struct device *device);
void context_after_fork(void);
