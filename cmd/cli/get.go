package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"qpacer/client"
	"qpacer/cmd/terminal"
	"qpacer/rdma"
	"qpacer/wire"
)

const auditLimitDefault = 50

func newGet() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get",
		Short: "Show policies, hosts, devices, QPs and more",
		Example: `  qpacer get policies
  qpacer get policy train
  qpacer get qps --status rejected
  qpacer get devices -o json`,
	}
	r := newRemote(cmd)
	r.offerCSV(cmd)
	cmd.AddCommand(
		newGetPolicies(r), newGetRevisions(r), newGetPools(r), newGetGrants(r), newGetHolders(r),
		newGetHosts(r), newGetDevices(r), newGetQPs(r), newGetCounters(r), newGetFindings(r),
		newGetUsage(r), newGetEvents(r), newGetAudit(r), newGetQueueDepth(r), newGetFleet(r),
		&cobra.Command{
			Use: "tokens", Aliases: []string{"token"}, Short: "List the tokens, without their secrets",
			Example: "  qpacer get tokens",
			Args:    arguments(0, 0), RunE: r.run(r.listTokens),
		})
	return cmd
}

// fetchNamed shows one thing as itself, and several as a list.
func fetchNamed[T any](r *remote, names []string, fetch func(string) (T, error), table func([]T) *terminal.Table) error {
	items := make([]T, len(names))
	for i, name := range names {
		var err error
		items[i], err = fetch(name)
		if err != nil {
			return err
		}
	}
	if len(items) == 1 {
		return show(r, items[0], func() { r.stdout.Table(table(items)) })
	}
	return showList(r, "", items, table)
}

func newGetHosts(r *remote) *cobra.Command {
	return &cobra.Command{
		Use: "hosts [NAME...]", Aliases: []string{"host"}, Short: "List hosts and their labels",
		Example: "  qpacer get hosts\n  qpacer get host gpu-1 -o yaml",
		Args:    names(0, many), ValidArgsFunction: r.hostNames(many),
		RunE: r.run(func(names []string) error {
			if len(names) == 0 {
				return fetchList(r, "hosts", 0, r.hosts, hostTable)
			}
			return fetchNamed(r, names, func(name string) (wire.Host, error) { return r.api.Host(r.ctx, name) }, hostTable)
		}),
	}
}

// within narrows a selector of devices to HOST or HOST/DEVICE. It fails if there is no such host or device, which
// would otherwise look like an empty list.
func (r *remote) within(selector, path string) (string, error) {
	var narrow string
	var err error
	if rdma.CheckName(path) == nil {
		narrow = "host=" + path
		_, err = r.api.Host(r.ctx, path)
	} else {
		narrow = "host=" + strings.Replace(path, "/", ",device=", 1)
		_, err = r.device(path)
	}
	if client.Is(err, wire.Forbidden) {
		err = nil // a tenant is not told which there are
	}
	return strings.TrimSuffix(narrow+","+selector, ","), err
}

func (r *remote) device(path string) (wire.Device, error) {
	host, name, err := parseDevice(path)
	if err != nil {
		return wire.Device{}, err
	}
	return r.api.Device(r.ctx, host, name)
}

func newGetDevices(r *remote) *cobra.Command {
	var selector string
	cmd := &cobra.Command{
		Use: "devices [HOST[/DEVICE]]", Aliases: []string{"device"}, Short: "List devices and what they can limit, or show one's capabilities",
		Example: "  qpacer get devices --devices driver=mlx5\n  qpacer get device gpu-1/bnxt_re0",
		Args:    arguments(0, 2), ValidArgsFunction: r.deviceNames(1),
		RunE: r.run(func(args []string) (err error) {
			path := strings.Join(args, "/")
			if strings.Contains(path, "/") {
				return fetchNamed(r, []string{path}, r.device, func(one []wire.Device) *terminal.Table { return deviceDetails(one[0]) })
			}
			if len(args) > 0 {
				selector, err = r.within(selector, path)
				if err != nil {
					return err
				}
			}
			return fetchList(r, "devices", 0, r.devices(selector), deviceTable)
		}),
	}
	addDevicesFlag(cmd, &selector)
	return cmd
}

func newGetQPs(r *remote) *cobra.Command {
	var filter client.Filter
	var limit uint
	cmd := &cobra.Command{
		Use: "qps [HOST[/DEVICE[/QPN]]]", Aliases: []string{"qp"}, Short: "List QPs with their measured rates and limits",
		Example: "  qpacer get qps gpu-1/bnxt_re0\n  qpacer get qps --qps tenant=train --status unsupported",
		Args:    arguments(0, 3), ValidArgsFunction: r.deviceNames(1),
		RunE: r.run(func(args []string) (err error) {
			path := strings.Join(args, "/")
			if strings.Count(path, "/") > 1 {
				host, device, qpn, err := parseQP(path)
				if err != nil {
					return err
				}
				return fetchNamed(r, []string{path}, func(string) (wire.QP, error) { return r.api.QP(r.ctx, host, device, qpn) }, qpTable)
			}
			if len(args) > 0 {
				filter.DeviceSelector, err = r.within(filter.DeviceSelector, path)
				if err != nil {
					return err
				}
			}
			return fetchList(r, "QPs", limit, r.qps(filter), qpTable)
		}),
	}
	r.addFilterFlags(cmd, &filter)
	cmd.Flags().UintVar(&limit, "limit", 0, "show only the first `N`")
	return cmd
}

func newGetCounters(r *remote) *cobra.Command {
	return &cobra.Command{
		Use: "counters HOST/DEVICE", Aliases: []string{"counter"}, Short: "Show a device's counters, under its driver's names and in its units",
		Example: "  qpacer get counters gpu-1/bnxt_re0",
		Args:    arguments(1, 2), ValidArgsFunction: r.deviceNames(1),
		RunE: r.run(func(args []string) error {
			host, device, err := parseDevice(args...)
			if err != nil {
				return err
			}
			counters, err := r.api.Counters(r.ctx, host, device)
			if err != nil {
				return err
			}
			return show(r, counters, func() {
				r.stdout.Table(counterTable(counters))
				for _, port := range counters.Ports {
					if len(port.Saturated) > 0 {
						writeWarnings(r.stdout, []string{fmt.Sprintf("on port %d, these have stopped at their maximum: %s", port.Port, rdma.Join(port.Saturated))})
					}
				}
			})
		}),
	}
}

func newGetFindings(r *remote) *cobra.Command {
	return &cobra.Command{
		Use: "findings [HOST[/DEVICE]]", Aliases: []string{"finding"}, Short: "List what is wrong, critical first",
		Example: "  qpacer get findings\n  qpacer get findings gpu-1",
		Args:    arguments(0, 1), ValidArgsFunction: r.hostNames(1),
		RunE: r.run(func(args []string) error {
			var host string
			if len(args) > 0 {
				host = args[0]
				// A misspelt host must not look healthy.
				if _, err := r.within("", host); err != nil {
					return err
				}
			}
			list := func(page client.Page) (wire.List[wire.Finding], error) { return r.api.Findings(r.ctx, host, page) }
			return fetchList(r, "findings", 0, list, findingTable)
		}),
	}
}

func newGetUsage(r *remote) *cobra.Command {
	var query usageQuery
	cmd := &cobra.Command{
		Use: "usage", Aliases: []string{"usages"}, Short: "Sum the measured rates by a label, busiest first",
		Example: "  qpacer get usage\n  qpacer get usage --by host --qps tenant=batch",
		Args:    arguments(0, 0),
		RunE: r.run(func([]string) error {
			table := func(sums []wire.Usage) *terminal.Table { return usageTable(query.by, sums, 0) }
			return fetchList(r, "QPs", 0, r.usage(query.by, query.filter), table)
		}),
	}
	query.addFlags(r, cmd)
	return cmd
}

func newGetAudit(r *remote) *cobra.Command {
	var limit uint
	var filter client.AuditFilter
	var flags periodFlags
	cmd := &cobra.Command{
		Use: "audit", Aliases: []string{"audits"}, Short: "List who changed what, newest first",
		Example: "  qpacer get audit\n  qpacer get audit --resource policies/train --from 7d\n  qpacer get audit --limit 0 -o json",
		Args:    arguments(0, 0),
		RunE: r.run(func([]string) (err error) {
			filter.Period, err = flags.period(time.Now())
			if err != nil {
				return err
			}
			return fetchList(r, "audit records", limit, func(page client.Page) (wire.List[wire.AuditRecord], error) {
				return r.api.SearchAudit(r.ctx, filter, page)
			}, auditTable)
		}),
	}
	flags.add(cmd, "")
	cmd.Flags().StringVar(&filter.Resource, "resource", "", "only this `PATH` and those under it, such as policies/train or hosts")
	cmd.Flags().UintVar(&limit, "limit", auditLimitDefault, "show only the newest `N`, or with 0 all")
	return cmd
}

func newGetQueueDepth(r *remote) *cobra.Command {
	var requested int
	var metadata bool
	cmd := &cobra.Command{
		Use: "queue-depth INITIATOR TARGET", Aliases: []string{"queue-depths"}, Short: "Work out the depth of an NVMe over RDMA queue between two devices",
		Example: "  qpacer get queue-depth gpu-1/bnxt_re0 store-1/mlx5_0 --requested 1024",
		Args:    arguments(2, 2), ValidArgsFunction: r.deviceNames(2),
		RunE: r.run(func(args []string) error {
			depths, err := r.api.QueueDepth(r.ctx, args[0], args[1], requested, metadata)
			if err != nil {
				return err
			}
			return show(r, depths, func() {
				table := terminal.NewTable("RULE", "DEPTH", "SQSIZE", "LIMITED BY")
				table.Row("by_capability", depths.ByCapability.Depth, depths.ByCapability.SQSize, depths.ByCapability.LimitedBy)
				table.Row("upstream", depths.Upstream.Depth, depths.Upstream.SQSize, depths.Upstream.LimitedBy)
				r.stdout.Table(table)
				if depths.Assumption != "" {
					r.stdout.Printf("%s\n", depths.Assumption)
				}
			})
		}),
	}
	cmd.Flags().IntVar(&requested, "requested", rdma.DefaultQueueDepth, fmt.Sprintf("the `DEPTH` to ask for, from %d to %d", rdma.MinQueueDepth, rdma.MaxQueueDepth))
	cmd.Flags().BoolVar(&metadata, "metadata", false, "the target's port has metadata (T10-PI) enabled")
	return cmd
}
