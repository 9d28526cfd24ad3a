// Follows QPs from their making to their end. To follow a QP is to keep a record of it, and to tell the agent of it.
//
// A QP is unseen if the application can post to it without us. It is followed but not paced, and the agent is told so.
#pragma once

#include "qp.h"

// Adds our create_qp_ex to the replacements in a context.
void replace_create_qp(struct ibv_context *context, struct device *device);
// Starts to follow a QP that was just made, and returns it. NULL is passed on. A QP that we cannot follow runs as it
// would without us, and the agent is not told of it.
struct ibv_qp *follow(struct ibv_qp *qp, const struct ibv_qp_init_attr_ex *attr, bool unseen);
// The same for a QP that was made with the older attributes.
struct ibv_qp *follow_plain(struct ibv_qp *qp, const struct ibv_qp_init_attr *attr);
// Stops following a QP, and frees its record.
void forget_qp(struct qp *q);
// Makes a QP unseen, because the application is about to get the address of its send queue.
void lose_sight(struct ibv_qp *qp);
