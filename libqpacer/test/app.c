// A verbs program on the null provider, for the tests of the agent's side. It reads commands, one a line, and answers
// each with a number. In the folder that its argument names, it keeps a file for each QP with what the kernel would
// show.
#include "harness.h"

static void show(struct ibv_qp *qp)
{
	char draft[32], name[32];
	snprintf(draft, sizeof(draft), ".%u", qp->qp_num);
	snprintf(name, sizeof(name), "%u", qp->qp_num);
	FILE *file = fopen(draft, "w");
	CHECK(file);
	fprintf(file, "%d %d %d\n", getpid(), qp->state, qp->state >= IBV_QPS_RTR ? PEER : 0);
	CHECK(!fclose(file) && !rename(draft, name));
}

static long obey(const char *command, uint32_t number)
{
	static struct ibv_qp *qp;
	if (!strcmp(command, "create")) { // a QP that takes a rate if the number is not 0
		qp = new_qp(IBV_QPT_RC, 16);
		null_of(qp)->paces = number;
		null_of(qp)->modified = show;
		return qp->qp_num;
	}
	CHECK(qp);
	if (!strcmp(command, "move")) // answers with the device's rate
		return move(qp, number) ? -1 : (long)null_of(qp)->device_kbps;
	if (!strcmp(command, "write")) // answers with the count of writes that have reached the device, as "posted" does
		CHECK(!post_write(qp, POST_SEND, 0, number));
	if (!strcmp(command, "write") || !strcmp(command, "posted"))
		return (long)__atomic_load_n(&null_of(qp)->posted, __ATOMIC_RELAXED);
	if (!strcmp(command, "rate"))
		return ibv_modify_qp_rate_limit(qp, &(struct ibv_qp_rate_limit_attr){.rate_limit = number});
	static struct mlx5dv_devx_obj *devx;
	if (!strcmp(command, "devx")) { // an RC QP with this number
		uint8_t in[272] = {0x05, 0x00};
		uint8_t out[16] = {[9] = number >> 16, number >> 8, number};
		devx = mlx5dv_devx_obj_create(qp->context, in, sizeof(in), out, sizeof(out));
		return devx ? (long)number : -1;
	}
	if (!strcmp(command, "undevx"))
		return mlx5dv_devx_obj_destroy(devx);
	if (!strcmp(command, "direct"))
		return mlx5dv_init_obj((void *[2]){qp}, 1);
	CHECK(!strcmp(command, "destroy"));
	char name[32];
	snprintf(name, sizeof(name), "%u", qp->qp_num);
	return unlink(name) || ibv_destroy_qp(qp);
}

int main(int argc, char **argv)
{
	CHECK(argc == 2 && !chdir(argv[1]));
	for (char line[64]; fgets(line, sizeof(line), stdin); fflush(stdout)) {
		char *number = line + strcspn(line, " \n");
		uint32_t value = (uint32_t)strtoul(number, NULL, 10);
		*number = 0;
		printf("%ld\n", obey(line, value));
	}
	return 0;
}
