// The exported functions of libibverbs and of the vendors' libraries that we stand in for.
#pragma once

#define HOOKS(X)               \
	X(ibv_alloc_pd)            \
	X(ibv_import_pd)           \
	X(ibv_dealloc_pd)          \
	X(ibv_close_device)        \
	X(ibv_create_qp)           \
	X(ibv_modify_qp)           \
	X(ibv_destroy_qp)          \
	X(ibv_destroy_ah)          \
	X(efadv_create_driver_qp)  \
	X(efadv_create_qp_ex)      \
	X(efadv_qp_from_ibv_qp_ex) \
	X(efadv_query_qp_wqs)      \
	X(hnsdv_create_qp)         \
	X(manadv_init_obj)         \
	X(mlx4dv_create_qp)        \
	X(mlx4dv_init_obj)         \
	X(mlx5dv_create_qp)        \
	X(mlx5dv_devx_obj_create)  \
	X(mlx5dv_devx_obj_destroy) \
	X(mlx5dv_init_obj)

// Numbers them, as HOOK_ibv_alloc_pd and so on.
#define HOOK_NUMBER(name) HOOK_##name,
enum hook { HOOKS(HOOK_NUMBER) HOOK_COUNT };
