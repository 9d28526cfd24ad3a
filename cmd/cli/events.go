package cli

import (
	"cmp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"qpacer/client"
	"qpacer/cmd/terminal"
	"qpacer/wire"
)

const eventLimitDefault = 50

func newGetEvents(r *remote) *cobra.Command {
	var filter client.EventFilter
	var flags periodFlags
	var limit uint
	cmd := &cobra.Command{
		Use: "events", Aliases: []string{"event"}, Short: "List what has happened to policies, hosts and devices, newest first",
		Example: "  qpacer get events --from 22:00 --to 06:00\n  qpacer get events --policy noisy\n  qpacer get events --kind finding --host gpu-1",
		Args:    arguments(0, 0),
		RunE: r.run(func([]string) (err error) {
			filter.Period, err = flags.period(time.Now())
			if err != nil {
				return err
			}
			return fetchList(r, "events", limit, func(page client.Page) (wire.List[wire.Event], error) { return r.api.Events(r.ctx, filter, page) }, eventTable)
		}),
	}
	flags.add(cmd, "")
	cmd.Flags().StringVar(&filter.Kind, "kind", "", "only these `KINDS`, separated by commas: policy, finding, or one such as policy.expire")
	completeFlag(cmd, "kind", wire.EventKinds...)
	cmd.Flags().StringVar(&filter.Host, "host", "", "only this `HOST`'s, or HOST/DEVICE's")
	cmd.Flags().StringVar(&filter.Policy, "policy", "", "only this `POLICY`'s")
	cmd.Flags().UintVar(&limit, "limit", eventLimitDefault, "show only the newest `N`, or with 0 all")
	return cmd
}

func eventTable(events []wire.Event) *terminal.Table {
	table := terminal.NewTable("TIME", "KIND", "SUBJECT", "DETAIL")
	for _, e := range events {
		table.Row(localTime(e.Time), e.Kind, cmp.Or(e.Policy, strings.TrimSuffix(e.Host+"/"+e.Device, "/")), e.Detail)
	}
	return table
}
