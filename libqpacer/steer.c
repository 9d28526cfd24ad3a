// By default, UCX on mlx5 and libfabric on EFA write to send queues themselves, where we cannot pace them. Each has a
// setting that makes it use the verbs. We give those to a job that has not chosen for itself, here and not in qpacer
// run, so that they reach it however the library was loaded.
#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Every transport but mlx5's own. Without ud_mlx5:aux, UCX would keep that one for making connections.
// UCX before 1.11 knows no '^', and would use only what is listed, so the list ends in "all". Later ones pass over it.
static const char verbs_transports[] = "^rc_mlx5,dc_mlx5,ud_mlx5,ud_mlx5:aux,all";

// bash defines its own setenv and unsetenv, for a table of variables that it has not made yet. So we call libc's.
#define IN_LIBC(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static bool file_chooses_transports(const char *folder)
{
	if (!folder)
		return false;
	char path[PATH_MAX];
	int length = snprintf(path, sizeof(path), "%s/ucx.conf", folder);
	if (length >= (int)sizeof(path))
		return false;
	FILE *file = fopen(path, "re");
	if (!file)
		return false;

	bool chooses = false;
	char line[256];
	while (!chooses && fgets(line, sizeof(line), file)) {
		const char *name = strstr(line, "UCX_TLS");
		bool is_comment = name && strcspn(line, "#;") < (size_t)(name - line);
		chooses = name && !is_comment;
	}
	fclose(file);
	return chooses;
}

// Says whether one of UCX's configuration files sets UCX_TLS. Our variable would override it.
static bool files_choose_transports(void)
{
	return file_chooses_transports("/etc/ucx") || file_chooses_transports(getenv("HOME")) ||
	       file_chooses_transports(getenv("UCX_CONFIG_DIR")) || file_chooses_transports(".");
}

static void steer_ucx(void)
{
	// Our own value is no choice of the job's. A script may have passed it on to a job that has its own ucx.conf.
	const char *chosen = getenv("UCX_TLS");
	if (chosen && strcmp(chosen, verbs_transports) != 0)
		return;
	if (files_choose_transports()) {
		IN_LIBC(unsetenv)("UCX_TLS");
		return;
	}
	IN_LIBC(setenv)("UCX_TLS", verbs_transports, true);
	// UCX before 1.18 would write to each rank's output that a transport which we rule out is not there.
	IN_LIBC(setenv)("UCX_WARN_INVALID_CONFIG", "n", false);
}

static void steer_libfabric(void)
{
	if (!getenv("FI_EFA_USE_DATA_PATH_DIRECT"))
		IN_LIBC(setenv)("FI_EFA_USE_DATA_PATH_DIRECT", "0", true);
}

__attribute__((constructor)) static void steer(void)
{
	steer_ucx();
	steer_libfabric();
}
