package inventory_test

import (
	"math"
	"strings"
	"testing"

	"qpacer/internal/inventory/inventorytest"
	"qpacer/rdma"
)

const (
	bnxtQPs = "link bnxt_re0/1 lqpn 1 type GSI state RTS sq-psn 0 comm [ib_core] \n" +
		"link bnxt_re0/1 lqpn 26 rqpn 27 type RC state RTS rq-psn 5 sq-psn 6 path-mig-state MIGRATED pdn 2 pid 4100 comm trainer \n"
	bnxtCounters = "link bnxt_re0/1 tx_bytes 18446744073709551615 rx_pkts 12 \n"
)

func TestQPListings(t *testing.T) {
	for name, text := range map[string]string{
		"text": bnxtQPs,
		"JSON": inventorytest.QPListing(inventorytest.BnxtRe()),
		"old text, with no port": "link bnxt_re0/- lqpn 1 type GSI state RTS sq-psn 0 pid 0 comm [ib_core]\n" +
			"link bnxt_re0/1 lqpn 26 pdn 2 rqpn 27 type RC state RTS pid 4100 comm trainer\n",
		"old JSON": `[[{"ifname":"bnxt_re0/-","lqpn":1,"type":"GSI","state":"RTS","pid":0,"comm":"ib_core"}],
			[{"ifname":"bnxt_re0/1","lqpn":26,"rqpn":27,"type":"RC","state":"RTS","pid":4100,"comm":"trainer"}]]`,
		"wrapped":                  strings.ReplaceAll(bnxtQPs, " state ", " state\n"),
		"driver's details":         strings.ReplaceAll(bnxtQPs, " \n", " sq_max_wqe 128 flags 0x0 state 3 pid 9\n"),
		"driver's details with -p": strings.ReplaceAll(bnxtQPs, " \n", "\n    sq_max_wqe 128 flags 0x0\n"),
		"listed twice":             bnxtQPs + inventorytest.QPListing(inventorytest.BnxtRe()),
		"among other listings": "link bnxt_re0/1 lqpn 26 qp-type RC state CONNECT ps TCP cm-idn 0 pid 4100 comm trainer\n" + bnxtQPs +
			`[{"ifname":"other0","port":1,"lqpn":26,"qp-type":"RC","state":"CONNECT","ps":"TCP"},{"ifname":"other1","pd":3,"qp":2}]` +
			"\nlink other2/1 state ACTIVE physical_state LINK_UP\nlink other3/1 mode qp auto off\n0: other4: pd 3 cq 1\n",
	} {
		t.Run(name, func(t *testing.T) {
			result := read(t, text)
			same(t, result.Devices, []rdma.Inventory{{Device: rdma.Device{Name: "bnxt_re0", Driver: rdma.BnxtRe}, QPs: inventorytest.BnxtRe().QPs}})
			same(t, result.Warnings, nil)
		})
	}
}

func TestOwners(t *testing.T) {
	for _, c := range []struct {
		owner, comm string
		labels      rdma.LabelSet
	}{
		{"comm worker 1", "worker 1", "comm=worker_1"},
		{"comm my job sq_max_wqe 128 rq_max_wqe 64", "my job", "comm=my_job"},
		{"comm [ib_core]", "[ib_core]", "comm=ib_core"},
		{"comm a,b=c", "a,b=c", "comm=a_b_c"},
		{"comm :::", ":::", ""},
		{"comm state", "state", "comm=state"},
		{"comm a\x00\u202e\xff", "a\ufffd?\ufffd", "comm=a"},
		{"comm x" + strings.Repeat("é", 40), "x" + strings.Repeat("é", 31), "comm=x"},
	} {
		qps := read(t, "link a0/1 lqpn 2 rqpn 0 type UD state INIT pid 7 "+c.owner+"\n").Devices[0].QPs
		same(t, qps, []rdma.QP{{QPN: 2, Class: rdma.Class{Type: rdma.UD, Labels: c.labels}, State: rdma.Init, Owner: rdma.Owner{PID: 7, Comm: c.comm}}})
	}
}

func TestDriverTypeIsSRDOnlyOnEFA(t *testing.T) {
	const qp = "link rdmap0s6/1 lqpn 2 type DRIVER state RTS pid 7 comm mpi\n"
	same(t, read(t, qp).Devices[0].QPs[0].Type, "DRIVER")
	same(t, read(t, qp+"link rdmap0s6/1 recv_wrs 1\n").Devices[0].QPs[0].Type, rdma.SRD)
}

func TestCounterListings(t *testing.T) {
	for name, text := range map[string]string{
		"text":    bnxtCounters,
		"pretty":  "link bnxt_re0/1\n    tx_bytes 18446744073709551615\nWarning: something else\n    rx_pkts 12\n$ cat /proc/vmstat\npgfault 5\n",
		"wrapped": "link bnxt_re0/1 tx_bytes\n18446744073709551615 rx_pkts\n12\n",
		"JSON":    `[ {"ifindex": 3, "ifname": "bnxt_re0", "port": 1, "tx_bytes": 18446744073709551615, "rx_pkts": 12} ]`,
	} {
		t.Run(name, func(t *testing.T) {
			result := read(t, text)
			same(t, result.Devices[0].Counters.Ports, []rdma.PortCounters{
				{Port: 1, Role: rdma.Uplink, Counters: map[string]uint64{"tx_bytes": math.MaxUint64, "rx_pkts": 12}},
			})
			same(t, result.Devices[0].QPs, nil)
			same(t, result.Warnings, nil)
		})
	}
}

func TestRepresentorsKeepTheirOwnCounters(t *testing.T) {
	same(t, read(t, "link mlx5_0/2 vport_out_of_buffer 5\nlink mlx5_0/1 vport_out_of_buffer 0\n").Devices[0].Counters.Ports, []rdma.PortCounters{
		{Port: 1, Role: rdma.Uplink, Counters: map[string]uint64{"vport_out_of_buffer": 0}},
		{Port: 2, Role: rdma.Representor, Counters: map[string]uint64{"vport_out_of_buffer": 5}},
	})
}

func TestQPCountersAreNotPortTotals(t *testing.T) {
	for _, text := range []string{
		"link mlx5_0/1 cntn 4 qp-type RC pid 7 comm job out_of_buffer 3\nout_of_sequence 1\n    LQPN: <17,18>\n",
		`[{"ifname":"mlx5_0","port":1,"cntn":4,"out_of_buffer":3,"lqpn":[17,18]}]`,
	} {
		result := read(t, text)
		same(t, result.Devices, []rdma.Inventory{{Device: rdma.Device{Name: "mlx5_0", Driver: rdma.Mlx5}}})
		same(t, len(result.Warnings), 1)
	}
}

func TestRepeatedQPNKeepsTheFirst(t *testing.T) {
	result := read(t, "link mlx4_0/1 lqpn 1 type GSI state RTS comm [ib_core]\nlink mlx4_0/2 lqpn 1 type GSI state INIT comm [ib_core]\n")
	same(t, result.Devices[0].QPs, inventorytest.BnxtRe().QPs[:1])
	warns(t, result, "line 2: left out QP 1")
}
