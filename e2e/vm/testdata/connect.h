// What the programs that send to themselves share.
#pragma once

#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d: not so: %s\n", __LINE__, #condition), exit(1)))

// Takes an RC or UC QP to RTS, with a peer on its own port.
static void connect_to(__typeof__(ibv_modify_qp) *modify, union ibv_gid gid, struct ibv_qp *qp, struct ibv_qp *peer)
{
	struct ibv_qp_attr attr = {
	    .qp_state = IBV_QPS_INIT,
	    .port_num = 1,
	    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
	    .path_mtu = IBV_MTU_4096,
	    .dest_qp_num = peer->qp_num,
	    .ah_attr = {.is_global = 1, .port_num = 1, .grh = {.dgid = gid, .sgid_index = 1, .hop_limit = 1}},
	    .min_rnr_timer = 12,
	    .timeout = 20,
	    .retry_cnt = 7,
	    .rnr_retry = 7,
	};
	int rc = qp->qp_type == IBV_QPT_RC ? ~0 : 0;
	CHECK(!modify(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	CHECK(!modify(qp, &attr,
	              IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
	                  (rc & (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER))));
	attr.qp_state = IBV_QPS_RTS;
	CHECK(!modify(qp, &attr,
	              IBV_QP_STATE | IBV_QP_SQ_PSN |
	                  (rc & (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC))));
}
