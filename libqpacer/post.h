// ibv_post_send. A post never sleeps, since its thread may have other QPs to serve and completions to collect. What a
// limit does not let go is copied and held.
#pragma once

#include "device.h"

// Adds our post_send to the replacements in a context.
void replace_post_send(struct ibv_context *context, struct device *device);
