package cli

import (
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"qpacer/policy"
	"qpacer/rdma"
)

// many is no bound on a command's arguments.
const many = math.MaxInt

// names accepts from least to most arguments that are each a name.
func names(least, most int) cobra.PositionalArgs { return checked(least, most, rdma.CheckName) }

// policyArguments is like names, but accepts the colon in the name of a tenant's policy.
func policyArguments(least, most int) cobra.PositionalArgs {
	return checked(least, most, policy.CheckName)
}

func checked(least, most int, check func(string) error) cobra.PositionalArgs {
	return cobra.MatchAll(arguments(least, most), func(_ *cobra.Command, args []string) error {
		for _, name := range args {
			if err := check(name); err != nil {
				return misuse("%v", err)
			}
		}
		return nil
	})
}

// parseDevice reads HOST/DEVICE, in one argument or two.
func parseDevice(args ...string) (host, device string, err error) {
	path := strings.Join(args, "/")
	host, device, _ = strings.Cut(path, "/")
	if rdma.CheckName(host) != nil || rdma.CheckName(device) != nil {
		return "", "", misuse("%.80q is not a device: write HOST/DEVICE, such as gpu-1/bnxt_re0", path)
	}
	return host, device, nil
}

// parseQP reads HOST/DEVICE/QPN, in one argument or several.
func parseQP(args ...string) (host, device string, qpn uint32, err error) {
	path := strings.Join(args, "/")
	if parts := strings.Split(path, "/"); len(parts) == 3 {
		if number, err := strconv.ParseUint(parts[2], 10, 32); err == nil {
			host, device, err = parseDevice(parts[:2]...)
			return host, device, uint32(number), err
		}
	}
	return "", "", 0, misuse("%.80q is not a QP: write HOST/DEVICE/QPN, such as gpu-1/bnxt_re0/2", path)
}
