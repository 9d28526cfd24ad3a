package main

import (
	"context"
	"fmt"
	"strings"

	"qpacer/policy"
	"qpacer/wire"
)

const (
	devicesPerHost = 8
	qpsPerDevice   = 125
	jobsPerDevice  = 5
	tenants        = 100
	qpsPerHost     = devicesPerHost * qpsPerDevice
)

func hostName(i int) string { return fmt.Sprintf("gpu-%04d", i) }

// fleetFile describes hosts first to last, less one. A device has qpsPerDevice data QPs, for which data
// writes the entries, and one control QP of its host's tenant.
func fleetFile(first, last int, data func(file *strings.Builder, host, device int)) string {
	var file strings.Builder
	file.WriteString("hosts:\n")
	for host := first; host < last; host++ {
		fmt.Fprintf(&file, "- name: %s\n  labels: {half: h%d, tenant: t%d}\n  devices:\n", hostName(host), host%2, host%tenants)
		for device := range devicesPerHost {
			fmt.Fprintf(&file, "  - name: bnxt_re%d\n    model: bnxt-p7\n    qps:\n", device)
			data(&file, host, device)
			fmt.Fprintf(&file, "    - {type: RC, labels: {role: control, tenant: t%d}}\n", host%tenants)
		}
	}
	// One QP that is not ready to send gives the status filter something rare to find.
	file.WriteString("    - {type: RC, state: INIT, labels: {role: data}}\n")
	return file.String()
}

// jobFleet has a few jobs on each device, each with its own label, and each QP offers 3 Gbps.
func jobFleet(hosts int) []string {
	return []string{fleetFile(0, hosts, func(file *strings.Builder, host, _ int) {
		for job := range jobsPerDevice {
			fmt.Fprintf(file, "    - {count: %d, type: RC, labels: {role: data, tenant: t%d, job: j%d-%d}, traffic: {op: write, rate: 3Gbps}}\n",
				qpsPerDevice/jobsPerDevice, host%tenants, host, job)
		}
	})}
}

// labelledFleet gives each QP a label of its own. A fleet file has a limit, so there are several.
func labelledFleet(hosts int) (files []string) {
	const hostsPerFile = 200
	for first := 0; first < hosts; first += hostsPerFile {
		files = append(files, fleetFile(first, min(first+hostsPerFile, hosts), func(file *strings.Builder, host, device int) {
			for qp := range qpsPerDevice {
				fmt.Fprintf(file, "    - {type: RC, labels: {id: q%d}, traffic: {rate: 3Gbps}}\n", host*qpsPerHost+device*qpsPerDevice+qp)
			}
		}))
	}
	return files
}

// applyTenantPolicies puts a hundred policies in force. Every host holds them all, and each limits
// one tenant's QPs.
func (sys *system) applyTenantPolicies(ctx context.Context) error {
	var set wire.Apply
	for tenant := range tenants {
		set.Policies = append(set.Policies, wire.Policy{Spec: policy.Spec{
			Name: fmt.Sprint("tenant-", tenant), QPSelector: fmt.Sprint("tenant=t", tenant), Rate: fmt.Sprint(2500+tenant, "Mbps"),
		}})
	}
	applied, err := sys.api.Apply(ctx, set, wait)
	if err == nil && applied.Policies[0].Status.State != policy.StateEnforced {
		err = fmt.Errorf("the tenants' policies are %s", applied.Policies[0].Status.State)
	}
	return err
}
