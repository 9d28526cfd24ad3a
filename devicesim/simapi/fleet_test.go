package simapi_test

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
	"qpacer/rdma"
	"qpacer/wire"
)

const smallFleet = `hosts:
  - name: gpu
    count: 2
    labels: {rack: r1, cuda: 12.10}
    devices:
      - name: bnxt_re0
        model: bnxt-p7
        max_qp_wr: 512
        rate_limit: {min_kbps: 1000, slots: 16}
        qps:
          - {count: 3, type: RC, labels: {tenant: train}, traffic: {op: write, rate: 10Gbps, message_bytes: 1048576}}
      - {name: mlx5_0, model: mlx5-cx6dx, representors: 2}
`

const smallFleetJSON = "{\n\t" + `"hosts": [{"name": "gpu", "count": 2, "labels": {"rack": "r1", "cuda": "12.10"}, "devices": [
	{"name": "bnxt_re0", "model": "bnxt-p7", "max_qp_wr": 512, "rate_limit": {"min_kbps": 1000, "slots": 16}, "qps": [
	  {"count": 3, "type": "RC", "labels": {"tenant": "train"}, "traffic": {"op": "write", "rate": "10Gbps", "message_bytes": 1048576}}]},
	{"name": "mlx5_0", "model": "mlx5-cx6dx", "representors": 2}]}]}`

func TestFleetFileBuildsWhatItSays(t *testing.T) {
	fleet := parse(t, smallFleet)
	if got := fleet.Hosts[0].Labels["cuda"]; got != "12.10" {
		t.Errorf("the label reads %q", got)
	}
	b := newBench(t, fleet)
	var names []string
	devices := call[wire.List[simapi.DeviceView]](b, "GET /sim/v1/devices", "").Items
	for _, d := range devices {
		names = append(names, fmt.Sprintf("%s/%s:%d", d.Host, d.Name, *d.Capabilities.Ports))
	}
	if got := strings.Join(names, " "); got != "gpu-1/bnxt_re0:1 gpu-1/mlx5_0:3 gpu-2/bnxt_re0:1 gpu-2/mlx5_0:3" {
		t.Errorf("the devices and their ports are %s", got)
	}
	want := &rdma.RateLimit{Supported: true, MinKbps: 1000, MaxKbps: 100 * rdma.Gbps, QPTypes: []rdma.QPType{rdma.RC}, Burst: new(false), Slots: new(uint32(16))}
	if got := devices[0].Capabilities; *got.MaxQPWR != 512 || !reflect.DeepEqual(got.RateLimit, want) {
		t.Errorf("max_qp_wr is %d and rate_limit %+v", *got.MaxQPWR, got.RateLimit)
	}
	if qps := call[wire.List[devicesim.QP]](b, "GET gpu-2/bnxt_re0/qps", "").Items; len(qps) != 3 || qps[2].State != rdma.RTS || qps[2].Labels != "tenant=train" {
		t.Errorf("the QPs are %+v", qps)
	}
}

func TestSpacesAroundADevicesTextAreDropped(t *testing.T) {
	b := newBench(t, parse(t, `hosts: [{name: a, devices: [{name: d, model: efa, link_layer: " Ethernet ", firmware: " 1.2 b "}]}]`))
	if d := call[wire.List[simapi.DeviceView]](b, "GET /sim/v1/devices", "").Items[0]; d.Capabilities.LinkLayer != "Ethernet" || d.Firmware != "1.2 b" {
		t.Errorf("link_layer is %q and firmware %q", d.Capabilities.LinkLayer, d.Firmware)
	}
}

func BenchmarkParseLargeFleet(b *testing.B) {
	qps := strings.Repeat("    - {type: RC, labels: {tenant: train}, traffic: {op: write, rate: 10Gbps}}\n", 1000)
	var file []byte
	for i := range 200 {
		file = fmt.Appendf(file, "- name: h%d\n  devices:\n  - name: d\n    model: bnxt-p7\n    qps:\n%s", i, qps)
	}
	file = append([]byte("hosts:\n"), file...)
	b.SetBytes(int64(len(file)))
	for b.Loop() {
		if _, err := simapi.ParseFleet(file); err != nil {
			b.Fatal(err)
		}
	}
}

func TestFleetFileReadsAlikeHoweverItIsSaved(t *testing.T) {
	want := parse(t, smallFleet)
	written, err := want.YAML()
	if err != nil {
		t.Fatal(err)
	}
	for name, file := range map[string]string{
		"JSON":             smallFleetJSON,
		"escaped JSON":     "\t" + strings.Replace(smallFleetJSON, "r1", `\u0072\u0031`, 1),
		"CRLF and a BOM":   "\uFEFF" + strings.ReplaceAll(smallFleet, "\n", "\r\n"),
		"empty documents":  "---\n# nothing\n---\n" + smallFleet + "---\n",
		"written by YAML":  string(written),
		"merged and typed": strings.Replace(smallFleet, "{min_kbps: 1000, slots: 16}", "{<<: {slots: 1, min_kbps: 1_000}, slots: 0x10}", 1),
	} {
		if got := parse(t, file); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	if got := parse(t, smallFleet+"---\nhosts: [{name: cpu}]\n"); len(got.Hosts) != 2 {
		t.Errorf("two documents give %d entries", len(got.Hosts))
	}
}

func TestBadFleetFilesNameTheLineAndTheFix(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(smallFleet, from, to, 1) }
	withQPs := func(qps string) string {
		return "hosts:\n- name: a\n  devices:\n  - name: d\n    model: bnxt-p7\n    qps: " + qps
	}
	for _, c := range [][2]string{
		{"", "line 1: hosts: the fleet has none"},
		{"- name: gpu", "line 1: the fleet file: give keys and values"},
		{"$ cat fleet.yaml\n" + smallFleet, "line 1: it is a shell's prompt"},
		{edit("    count", "\tcount"), "line 3: it is indented with a tab"},
		{edit("max_qp_wr", "max_wr"), `line 8: unknown key "max_wr": the keys here are name, model, .*max_qp_wr`},
		{edit("count: 2", "count: 2\n    count: 3"), `line 4: the key "count" is given twice`},
		{edit("count: 2", "count: 1.5"), `line 3: count: give a whole number.*not "1.5"`},
		{edit("count: 2", "count: 010"), "line 3: count: .*leading zero"},
		{edit("representors: 2", "representors: -1"), "line 12: representors: .*no sign"},
		{edit("rack: r1", "rack: ! r1"), "line 4: labels: YAML takes a leading !"},
		{edit("count: 2", "count: 0"), `line 3: hosts\[0\].count: use 1 to 20000`},
		{edit("512", "4294967296"), `line 8: max_qp_wr: give a whole number from 0 to 4294967295`},
		{edit("name: gpu", "name: "+strings.Repeat("g", 62)), `line 2: hosts\[0\].name: with its number`},
		{edit("rack: r1", "host: r1"), `line 4: hosts\[0\].labels: the key "host" is reserved`},
		{edit("rack: r1", "rack: [r1]"), "line 4: labels: give text, not a list"},
		{edit("bnxt-p7", "bnxt-p9"), `line 7: hosts\[0\].devices\[0\].model: .*use one of bnxt-p5`},
		{edit("mlx5_0", "bnxt_re0"), `line 12: .*name: the host has a device "bnxt_re0" already`},
		{edit("slots: 16", "max_kbps: 999"), "line 9: .*rate_limit.min_kbps: 1000 is above max_kbps"},
		{edit("slots: 16", "max_kbps: 4294967296"), "line 9: .*rate_limit.max_kbps: .*32 bits"},
		{edit("slots: 16", "burst: true"), "line 9: .*rate_limit.burst: bnxt_re takes no burst"},
		{edit("slots: 16", "supported: maybe"), "line 9: supported: give true or false"},
		{edit("representors: 2", "rate_limit: {qp_types: [RC]}"), `line 12: .*qp_types: mlx5 never paces "RC"`},
		{edit("mlx5-cx6dx", "efa"), "line 12: .*representors: only mlx5"},
		{edit("max_qp_wr: 512", "stats_block_bytes: 168"), "line 8: .*expects 160 or 176"},
		{edit("max_qp_wr: 512", "max_qp: 2"), `line 11: .*qps\[0\].count: .*raise max_qp`},
		{edit("type: RC", "type: SRD"), "line 11: .*type: bnxt_re has no SRD QPs"},
		{withQPs("[{type: UD, traffic: {op: read, rate: 1Gbps}}]"), `line 6: .*traffic.op: UD QPs cannot "read": use send`},
		{edit("type: RC", "type: RC, vf: 0"), "line 11: .*vf: the device has 0 virtual functions"},
		{edit("type: RC", "type: RC, max_send_wr: 513"), "line 11: .*max_send_wr: .*at most 512"},
		{edit("10Gbps", "10GB/s"), "line 11: .*traffic.rate: .*reads as bytes"},
		{smallFleet + "---\nhosts:\n- name: gpu-2\n", `line 15: hosts\[1\].name: there is a host "gpu-2" already`},
		{withQPs("[{type: RC, peer: {host: a, device: d, qpn: 3}}]"), "line 6: .*peer: a/d has no QP 3"},
		{withQPs("[{type: RC, peer: {host: b, device: d, qpn: 2}}]"), `line 6: .*peer: the fleet has no host "b"`},
		{withQPs("[{type: RC, peer: {host: a, device: d, qpn: 3}}, {type: UD}]"), "line 6: .*choose one of type RC"},
		{withQPs("[{type: RC}, &q {type: RC, peer: {host: a, device: d, qpn: 2}}, *q]"), "line 6: .*has a peer already"},
		{strings.Replace(withQPs("[{type: RC, count: 131072}]"), "name: a", "name: a\n  count: 31", 1), "line 3: .*4000000 QPs"},
		{"hosts: [&a {<<: *a}]", "line 1: <<: .*merges over 16 deep"},
		{strings.Repeat(" ", simapi.MaxFleetBytes+1), "over 16 MiB"},
	} {
		if _, err := simapi.ParseFleet([]byte(c[0])); err == nil || !regexp.MustCompile(c[1]).MatchString(err.Error()) {
			t.Errorf("%.400s\ngives: %v\nwant:  %s", c[0], err, c[1])
		}
	}
}

func TestAliasesCannotBlowAFileUp(t *testing.T) {
	many := func(alias string) string { return strings.Repeat(", *"+alias, 999) }
	file := "hosts: [&h {name: h, devices: [&d {name: d, model: efa, qps: [&q {type: SRD}" + many("q") + "]}" + many("d") + "]}" + many("h") + "]"
	if _, err := simapi.ParseFleet([]byte(file)); err == nil || !strings.Contains(err.Error(), "aliases") {
		t.Errorf("a billion QPs give %v", err)
	}
}

// A file that is accepted must run, and read the same once it has been written out.
func FuzzParseFleet(f *testing.F) {
	demo, err := simapi.DemoFleet().YAML()
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{smallFleet, smallFleetJSON, string(demo), "hosts: [&a {name: a}, {<<: [*a], name: b}]"} {
		f.Add([]byte(seed))
	}
	large := regexp.MustCompile(`count: \d{3}`)
	f.Fuzz(func(t *testing.T, data []byte) {
		fleet, err := simapi.ParseFleet(data)
		if err != nil {
			return
		}
		written, err := fleet.YAML()
		if err != nil {
			t.Fatal(err)
		}
		if again, _ := parse(t, string(written)).YAML(); string(again) != string(written) {
			t.Fatalf("wrote\n%s\nthen\n%s", written, again)
		}
		if large.Match(written) {
			return // too large to build thousands of times
		}
		if _, err := simapi.New(fleet, simapi.Config{Token: token}); err != nil {
			t.Fatal(err)
		}
	})
}
