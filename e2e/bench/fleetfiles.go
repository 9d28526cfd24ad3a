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

// qpWriter writes the entries for one device's qpsPerDevice data QPs.
type qpWriter func(file *strings.Builder, host, device int)

// fleetFile describes the hosts from first up to, but not including, end. Each is a YAML document of its own.
// Beside its data QPs, a device has one control QP of its host's tenant.
func fleetFile(first, end int, writeData qpWriter) string {
	var file strings.Builder
	for host := first; host < end; host++ {
		fmt.Fprintf(&file, "---\nhosts:\n- name: %s\n  labels: {half: h%d, tenant: t%d}\n  devices:\n", hostName(host), host%2, host%tenants)
		for device := range devicesPerHost {
			fmt.Fprintf(&file, "  - name: bnxt_re%d\n    model: bnxt-p7\n    qps:\n", device)
			writeData(&file, host, device)
			fmt.Fprintf(&file, "    - {type: RC, labels: {role: control, tenant: t%d}}\n", host%tenants)
		}
	}
	// One QP that is not ready to send gives the status filter something rare to find.
	file.WriteString("    - {type: RC, state: INIT, labels: {role: data}}\n")
	return file.String()
}

// jobFleet has a few jobs on each device, each with its own label, and each QP offers 3 Gbps.
func jobFleet(hosts int) []string { return []string{fleetFile(0, hosts, writeJobs)} }

// dataQPs is the entry for one job's QPs. It takes their count, the tenant, two numbers that name the job, and any further labels.
const dataQPs = "    - {count: %d, type: RC, labels: {role: data, tenant: t%d, job: j%d-%d%s}, traffic: {op: write, rate: 3Gbps}}\n"

// writeJobs divides the data QPs among jobsPerDevice jobs.
func writeJobs(file *strings.Builder, host, _ int) {
	for job := range jobsPerDevice {
		fmt.Fprintf(file, dataQPs, qpsPerDevice/jobsPerDevice, host%tenants, host, job, "")
	}
}

// writeLabelledJobs is writeJobs with one more label, which is different on every QP.
func writeLabelledJobs(file *strings.Builder, host, device int) {
	for qp := range qpsPerDevice {
		job := qp * jobsPerDevice / qpsPerDevice
		id := host*qpsPerHost + device*qpsPerDevice + qp
		fmt.Fprintf(file, dataQPs, 1, host%tenants, host, job, fmt.Sprint(", id: q", id))
	}
}

// inFiles describes a fleet in several files, because the size of one file is limited.
func inFiles(hosts int, writeData qpWriter) (files []string) {
	const hostsPerFile = 100
	for first := 0; first < hosts; first += hostsPerFile {
		files = append(files, fleetFile(first, min(first+hostsPerFile, hosts), writeData))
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
	applied, err := sys.api.Apply(ctx, set, confirmed)
	if err == nil && applied.Policies[0].Status.State != policy.StateEnforced {
		err = fmt.Errorf("the tenants' policies are %s", applied.Policies[0].Status.State)
	}
	return err
}
