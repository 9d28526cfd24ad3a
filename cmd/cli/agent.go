package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"qpacer/agent/linux"
	"qpacer/agent/linux/owner"
	"qpacer/agent/linux/pacer"
	"qpacer/cmd/daemon"
	"qpacer/rdma"
)

const stateDirDefault = "/var/lib/qpacer-agent"

func addMachineFlags(flags *pflag.FlagSet, machine *linux.Config) {
	flags.StringVar(&machine.Sysfs, "sysfs", linux.SysfsDefault, "the `DIR` where sysfs is mounted")
	flags.StringVar(&machine.Debugfs, "debugfs", "", "the `DIR` where debugfs is mounted (default: kernel/debug under --sysfs)")
	flags.BoolVar(&machine.AcceptListingRisk, "accept-listing-risk", false, "list QPs even on a kernel that this could crash (CVE-2026-92512)")
}

func newAgent() *cobra.Command {
	var flags uplinkFlags
	var config daemon.AgentConfig
	var labels map[string]string
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Observe this real host, or with --enforce limit its QPs",
		Long: `Report this host's RDMA devices and counters, and its QPs with their owners and estimated rates.
Without --enforce it changes no device, and a policy reports its QPs as unsupported, observe_only.

With --enforce it sets the rates of running jobs' QPs, where the device can pace them, and on any device
those of jobs that "qpacer run" started. That takes root, or CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH,
CAP_BPF and CAP_PERFMON: "qpacer doctor" says what is missing. Limits stay when the agent stops, and it
enforces its saved policies when it starts, with or without a server.`,
		Example: `  QPACER_TOKEN=... qpacer agent --server https://qpacer.example.com --labels rack=r1,tier=gpu
  sudo qpacer agent --enforce --server https://qpacer.example.com --token-file agent.token --tenant-from slurm_job`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			uplink, err := flags.uplink()
			if err != nil {
				return err
			}
			if err := config.Machine.Owners.Check(); err != nil {
				return misuse("--tenant-from: %v", err)
			}
			if config.Machine.Enforce && config.StateDir == "" {
				return misuse("--state-dir: an agent that enforces needs one, to know its limits again after a restart")
			}
			config.Labels = labels
			if config.Name == "" {
				config.Name, err = os.Hostname()
				if err != nil {
					return fmt.Errorf("%w: pass --host", err)
				}
				config.Name, _, _ = strings.Cut(config.Name, ".")
			}
			return unlessStopped(cmd.Context(), daemon.RunAgent(cmd.Context(), config, uplink))
		},
	}
	flags.addFlags(cmd.Flags())
	addMachineFlags(cmd.Flags(), &config.Machine)
	cmd.Flags().StringVar(&config.Name, "host", "", "the host's `NAME` (default: this machine's, up to the first dot)")
	cmd.Flags().StringToStringVar(&labels, "labels", nil, "the host's labels, as `KEY=VALUE,...`")
	cmd.Flags().BoolVar(&config.Machine.Enforce, "enforce", false, "set limits")
	cmd.Flags().StringVar(&config.StateDir, "state-dir", stateDirDefault, "the `DIR` where it keeps its running totals, and with --enforce its policies")
	cmd.Flags().StringVar(&config.LockFile, "lock-file", linux.LockFileDefault, "the `FILE` by which --enforce keeps a second agent out")
	cmd.Flags().StringVar(&config.Socket, "socket", pacer.SocketDefault, "the `PATH` where --enforce listens for jobs under qpacer run, or \"\" for nowhere")
	cmd.Flags().StringVar(&config.Machine.Owners.TenantFrom, "tenant-from", "",
		"the `LABEL` that names a QP's tenant, where it has it: "+rdma.Join(owner.TenantSources)+" (default: namespace, else user)")
	cmd.Flags().StringVar(&config.Machine.Owners.PodLogs, "pod-logs", owner.PodLogsDefault, "the kubelet's log `DIR`, whose folders name the pods")
	return cmd
}
