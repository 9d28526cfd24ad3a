// QPs that are made with mlx5's DEVX, by a command straight to the firmware. We cannot pace them and the kernel does
// not list them, so the agent would not know of them unless we told it.
#pragma once

#include "qp.h"

// Stops following such a QP, and frees its record.
void forget_devx_qp(struct qp *q);
