package e2e

import (
	"testing"

	"qpacer/e2e/rig"
	"qpacer/rdma"
)

func TestAnImportRenamesAnAbsentAgentsCardOnlyIfItCouldHoldNoLimit(t *testing.T) {
	s := start(t, "")
	const guid = "0200:00ff:fe00:0009"
	for source, status := range map[rdma.Source]int{rdma.Managed: 409, rdma.Observed: 200} {
		host := string(source)
		report := greeting()
		report.Hello.Source = source
		report.Devices[0].Description.NodeGUID = guid
		agent, err := rig.DialAgent(t.Context(), s.url, s.token, host, report)
		s.must(err)
		s.await("/v1/hosts/"+host+"/devices/d", "connected: true")
		agent.Close()
		s.await("/v1/hosts/"+host, "connected: false")
		s.send("POST /v1/hosts/"+host+"/import", "hca_id: e\n\tnode_guid: "+guid+"\n\tvendor_id: 0x14e4\n").is(status)
	}
}
