// Two verbs that must not overtake held work, and so release it early: ibv_bind_mw and ibv_destroy_ah.
#pragma once

#include "device.h"

// Adds our bind_mw to the replacements in a context.
void replace_bind_mw(struct ibv_context *context, struct device *device);
