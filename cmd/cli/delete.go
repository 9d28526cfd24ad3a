package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"qpacer/client"
	"qpacer/wire"
)

// deletion is what delete writes as JSON or YAML, for each thing that is gone.
type deletion struct {
	Kind   string     `json:"kind"`
	Name   string     `json:"name"`
	DryRun bool       `json:"dry_run"`
	Plan   *wire.Plan `json:"plan,omitempty"`
	// Holders may still hold a deleted policy's limit.
	Holders []wire.Holder `json:"holders,omitempty"`
}

func newDelete() *cobra.Command {
	var paths []string
	cmd := &cobra.Command{
		Use:   "delete",
		Short: "Delete policies, hosts, devices or tokens",
		Example: `  qpacer delete policy noisy
  qpacer delete -f train.yaml --dry-run
  qpacer delete host gpu-7`,
	}
	r := newRollout(cmd)
	addFilenameFlag(cmd, &paths, "delete the policies named in a `FILE` or folder, or in - for standard input")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(paths) == 0 {
			return misuse("delete needs -f FILE, or one of %s", subcommands(cmd))
		}
		return r.run(func([]string) error {
			policies, err := readPolicies(paths)
			if err != nil {
				return err
			}
			var names []string
			for _, p := range policies {
				names = append(names, p.Name)
			}
			return r.deletePolicies(names)
		})(cmd, args)
	}
	cmd.AddCommand(&cobra.Command{
		Use: "policy NAME...", Aliases: []string{"policies"}, Short: "Delete policies, which lifts their limits",
		Long:    "Delete policies, and wait for the hosts to lift their limits. Exit 3 names the hosts and devices that may still hold one.",
		Example: "  qpacer delete policy noisy --dry-run",
		Args:    policyArguments(1, many), ValidArgsFunction: r.policyNames(many), RunE: r.run(r.deletePolicies),
	}, &cobra.Command{
		Use: "host NAME...", Aliases: []string{"hosts"}, Short: "Forget hosts that are not connected, with their devices",
		Example: "  qpacer delete host gpu-7",
		Args:    names(1, many), ValidArgsFunction: r.hostNames(many),
		RunE: r.run(func(names []string) error { return r.deleteEach("host", names, r.dryRun, r.deleteHost) }),
	}, &cobra.Command{
		Use: "device HOST/DEVICE...", Aliases: []string{"devices"}, Short: "Forget devices that are not connected",
		Example: "  qpacer delete device gpu-7/mlx5_0",
		Args:    arguments(1, many), ValidArgsFunction: r.deviceNames(many),
		RunE: r.run(func(names []string) error { return r.deleteEach("device", names, r.dryRun, r.deleteDevice) }),
	}, &cobra.Command{
		Use: "token NAME...", Aliases: []string{"tokens"}, Short: "Revoke tokens",
		Example: "  qpacer delete token grafana",
		Args:    names(1, many), ValidArgsFunction: r.tokenNames(),
		RunE: r.run(func(names []string) error { return r.deleteEach("token", names, r.dryRun, r.deleteToken) }),
	})
	return cmd
}

// deletePolicies deletes each in turn, and fails if a host may still hold one's limit.
func (r *rollout) deletePolicies(names []string) error {
	var deleted []deletion
	var held []wire.Holder
	err := each(names, func(name string) error {
		plan, err := r.deletePolicy(name)
		if r.dryRun {
			if err == nil {
				deleted = append(deleted, deletion{Kind: "policy", Name: name, DryRun: true, Plan: plan})
			}
			return err
		}
		wasGone := client.Is(err, wire.NotFound)
		if err != nil && !wasGone {
			return err
		}

		holders, holdersErr := client.Collect(r.holders(name))
		held = append(held, holders...)
		// A policy that was gone but still has holders was deleted before, and this run reports how that stands.
		if wasGone && len(holders) == 0 {
			return err
		}
		if !wasGone {
			deleted = append(deleted, deletion{Kind: "policy", Name: name, Plan: plan, Holders: holders})
		}
		if holdersErr != nil {
			return &exit{exitNotEnforced, fmt.Errorf("policy %s is deleted, but whether its limit is lifted is not known: %w", name, holdersErr)}
		}
		return nil
	})
	err = errors.Join(err, r.stillHeld(held))
	return r.showDeleted(deleted, err)
}

// deletePolicy returns the plan of the delete's dry run, since the real delete has no answer.
func (r *rollout) deletePolicy(name string) (*wire.Plan, error) {
	var preview wire.Applied
	send := func(options client.Options) (wire.Applied, error) {
		answer, err := r.api.DeletePolicy(r.ctx, name, options)
		if options.DryRun {
			preview = answer
		}
		return preview, err
	}
	_, err := r.store(policyWrite{names: []string{name}, send: send})
	return preview.Plan, err
}

// deleteEach deletes hosts, devices or tokens. The API has no dry run for those, so in a dry run remove only
// checks that it could delete the thing.
func (r *remote) deleteEach(kind string, names []string, dryRun bool, remove func(name string, dryRun bool) error) error {
	var deleted []deletion
	err := each(names, func(name string) error {
		if err := remove(name, dryRun); err != nil {
			return err
		}
		deleted = append(deleted, deletion{Kind: kind, Name: name, DryRun: dryRun})
		if dryRun {
			r.say("%s %s would be deleted.\n", kind, name)
		} else {
			r.say("%s %s deleted.\n", kind, name)
		}
		return nil
	})
	return r.showDeleted(deleted, err)
}

func (r *remote) showDeleted(deleted []deletion, failure error) error {
	if len(deleted) == 0 {
		return failure
	}
	return errors.Join(failure, showData(r, wire.List[deletion]{Items: deleted}))
}

func (r *remote) deleteHost(name string, dryRun bool) error {
	if !dryRun {
		return r.api.DeleteHost(r.ctx, name)
	}
	host, err := r.api.Host(r.ctx, name)
	if host.Connected {
		return fmt.Errorf("host %q is connected: stop its agent first", name)
	}
	return err
}

func (r *remote) deleteDevice(path string, dryRun bool) error {
	host, name, err := parseDevice(path)
	if err != nil {
		return err
	}
	if !dryRun {
		return r.api.DeleteDevice(r.ctx, host, name)
	}
	device, err := r.api.Device(r.ctx, host, name)
	if device.Connected {
		return fmt.Errorf("device %q is connected: stop its host's agent first", path)
	}
	return err
}

func (r *remote) deleteToken(name string, dryRun bool) error {
	if !dryRun {
		return r.api.DeleteToken(r.ctx, name)
	}
	tokens, err := client.Collect(r.tokens)
	if err == nil && !slices.ContainsFunc(tokens, func(t wire.Token) bool { return t.Name == name }) {
		return fmt.Errorf(`there is no token %q: "qpacer get tokens" lists them`, name)
	}
	return err
}
