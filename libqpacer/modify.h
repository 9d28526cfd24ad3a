// The verbs that change a QP's state or its rate. The agent is asked before them, so that a QP is born limited.
#pragma once

#include "device.h"

// Adds our modify_qp_rate_limit to the replacements in a context.
void replace_modify_rate(struct ibv_context *context, struct device *device);
