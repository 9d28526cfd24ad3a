// SPDX-License-Identifier: GPL-2.0 OR MIT
// Makes the soft-RoCE device rxe1 accept a rate on RC QPs, as a pacing card would. It slows nothing down.
//
// In /sys/kernel/debug/pacing:
//   rates     "QPN RATE_KBPS CALLS" for each QP that has been given a rate
//   queries   how often the driver was asked about a QP, which on a card is a firmware command
//   refuse    an errno to refuse every rate with, or 0
//   delay_us  how long a query or a rate takes, as firmware would
//   stall     while this is 1, a rate does not return
//   stalled   how many are waiting for that
#include <linux/debugfs.h>
#include <linux/delay.h>
#include <linux/module.h>
#include <rdma/ib_verbs.h>

static DEFINE_XARRAY(rates); // by QPN: calls << 32 | kbps
static atomic_t queries, stalled;
static u32 refuse, delay_us, stall;
static struct ib_device_ops driver;

static void firmware(void)
{
	if (delay_us)
		fsleep(delay_us);
}

static int modify(struct ib_qp *qp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	int rest = mask & ~IB_QP_RATE_LIMIT;
	unsigned long calls;
	int err;

	if (rest == mask)
		return driver.modify_qp(qp, attr, mask, udata);
	if (qp->qp_type != IB_QPT_RC)
		return -EOPNOTSUPP;
	if (attr->rate_limit && (attr->rate_limit < 8000 || attr->rate_limit > 100000000))
		return -EINVAL;
	firmware();
	atomic_inc(&stalled);
	while (READ_ONCE(stall))
		msleep(10);
	atomic_dec(&stalled);
	if (refuse)
		return -(int)refuse;
	err = rest ? driver.modify_qp(qp, attr, rest, udata) : 0;
	if (err)
		return err;
	calls = (xa_to_value(xa_load(&rates, qp->qp_num)) >> 32) + 1;
	return xa_err(xa_store(&rates, qp->qp_num, xa_mk_value(calls << 32 | attr->rate_limit), GFP_KERNEL));
}

static int query(struct ib_qp *qp, struct ib_qp_attr *attr, int mask, struct ib_qp_init_attr *init)
{
	atomic_inc(&queries);
	firmware();
	return driver.query_qp(qp, attr, mask, init);
}

static int destroy(struct ib_qp *qp, struct ib_udata *udata)
{
	xa_erase(&rates, qp->qp_num);
	return driver.destroy_qp(qp, udata);
}

static int rates_show(struct seq_file *file, void *unused)
{
	unsigned long qpn;
	void *entry;

	xa_for_each(&rates, qpn, entry)
	    seq_printf(file, "%lu %u %lu\n", qpn, (u32)xa_to_value(entry), xa_to_value(entry) >> 32);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(rates);

static int wrap(struct ib_device *device)
{
	if (strcmp(dev_name(&device->dev), "rxe1") != 0)
		return -EOPNOTSUPP;
	driver = device->ops;
	device->ops.modify_qp = modify;
	device->ops.query_qp = query;
	device->ops.destroy_qp = destroy;
	return 0;
}

static struct ib_client client = {.name = "pacing", .add = wrap};

// There is no exit function, so the module cannot be unloaded from under the device.
static int __init start(void)
{
	struct dentry *dir = debugfs_create_dir("pacing", NULL);

	debugfs_create_file("rates", 0444, dir, NULL, &rates_fops);
	debugfs_create_atomic_t("queries", 0444, dir, &queries);
	debugfs_create_u32("refuse", 0644, dir, &refuse);
	debugfs_create_u32("delay_us", 0644, dir, &delay_us);
	debugfs_create_u32("stall", 0644, dir, &stall);
	debugfs_create_atomic_t("stalled", 0444, dir, &stalled);
	return ib_register_client(&client);
}
module_init(start);
MODULE_LICENSE("Dual MIT/GPL");
