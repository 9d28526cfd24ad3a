// The vendors' functions, with their structures left opaque so that building needs none of their headers.
#pragma once

#include <infiniband/verbs.h>

struct ibv_qp *efadv_create_driver_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr, uint32_t driver_type);
struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, void *vendor,
                                  uint32_t size);
struct efa_builders *efadv_qp_from_ibv_qp_ex(struct ibv_qp_ex *qp);
int efadv_query_qp_wqs(struct ibv_qp *qp, void *send_queue, void *receive_queue, uint32_t size);
struct ibv_qp *hnsdv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, void *vendor);
struct ibv_qp *mlx4dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, void *vendor);
struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, void *vendor);
struct mlx5dv_devx_obj *mlx5dv_devx_obj_create(struct ibv_context *context, const void *in, size_t in_size, void *out,
                                               size_t out_size);
int mlx5dv_devx_obj_destroy(struct mlx5dv_devx_obj *object);
int manadv_init_obj(void *objects, uint64_t kinds);
int mlx4dv_init_obj(void *objects, uint64_t kinds);
int mlx5dv_init_obj(void *objects, uint64_t kinds);
