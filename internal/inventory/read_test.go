package inventory_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	utf "golang.org/x/text/encoding/unicode"

	"qpacer/internal/inventory"
	"qpacer/internal/inventory/inventorytest"
	"qpacer/rdma"
)

const prettyCounters = "[ {\n        \"ifname\": \"bnxt_re0\",\n        \"port\": 1,\n        \"tx_bytes\": 40\n    } ]\n"

func warns(t *testing.T, result inventory.Result, text string) {
	t.Helper()
	if all := strings.Join(result.Warnings, "\n"); !strings.Contains(all, text) {
		t.Errorf("want a warning with %q, got %q", text, all)
	}
}

func repeat(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestOrderChangesNothing(t *testing.T) {
	parts := []string{bnxtDevinfo, bnxtQPs, prettyCounters}
	want := inventory.Result{Devices: []rdma.Inventory{{
		Device: wholeBnxtRe(), QPs: inventorytest.BnxtRe().QPs,
		Counters: &rdma.Counters{
			Device: map[string]uint64{},
			Ports:  []rdma.PortCounters{{Port: 1, Role: rdma.Uplink, Counters: map[string]uint64{"tx_bytes": 40}}},
		},
	}}}
	for _, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}, {0, 1, 2, 0, 1, 2}} {
		var text strings.Builder
		for _, i := range order {
			text.WriteString(parts[i])
		}
		same(t, read(t, text.String()), want)
	}
}

func TestPastingChangesNothing(t *testing.T) {
	clean := bnxtDevinfo + bnxtQPs + prettyCounters
	utf16, err := utf.UTF16(utf.LittleEndian, utf.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"CRLF":                strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                  strings.ReplaceAll(clean, "\n", "\r"),
		"blank lines":         strings.ReplaceAll(clean, "\n", " \n\n"),
		"a BOM on each file":  "\ufeff" + bnxtDevinfo + "\ufeff" + bnxtQPs + "\ufeff" + prettyCounters,
		"UTF-16":              utf16,
		"no indentation":      strings.ReplaceAll(clean, "\t", ""),
		"non-breaking spaces": strings.NewReplacer("\t", "\u00a0", " ", "\u00a0").Replace(clean),
		"colour":              "\x1b]0;title\a" + strings.ReplaceAll(clean, "bnxt_re0", "\x1b[1;36mbnxt_re0\x1b[0m\x1b[K"),
		"prompts and warnings": "[root@host ~]# ibv_devinfo -v\nlibibverbs: Warning: couldn't load driver 'x'\n" + bnxtDevinfo +
			"root@host:~/rdma# rdma res show qp lqpn 1-99\n" + bnxtQPs + "$ rdma -jp stat\n" + prettyCounters + "[root@host ~]# ",
		"ibstatus below": bnxtDevinfo + "$ ibstatus\n\tstate: 1: DOWN\n\tlink_layer: InfiniBand\n" + bnxtQPs + prettyCounters,
		"code fences":    "```\n" + clean + "```",
	} {
		t.Run(name, func(t *testing.T) { same(t, read(t, text), read(t, clean)) })
	}
}

func TestRefusals(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"empty":                  {"", `"ibv_devinfo -v"`},
		"only rdma link":         {"link mlx5_0/1 state ACTIVE physical_state LINK_UP\n", `"ibv_devinfo -v"`},
		"other JSON":             {`{"text": "hello"}`, `"ibv_devinfo -v"`},
		"nameless fragment":      {"$ ibv_devinfo -v | grep qp\nmax_qp: 64\n", "line 2: max_qp has no device name"},
		"nameless QP":            {"lqpn 2 type RC state RTS sq-psn 0\n", "no device name"},
		"nameless counters":      {"tx_bytes 5\n", "no device name"},
		"nameless JSON":          {`[{"port":1,"lqpn":2}]`, "no device name"},
		"bad name":               {"hca_id: <b>\n", "not a valid name"},
		"prefixed lines":         {bnxtDevinfo + "node2: hca_id: mlx5_0\n", "2 hosts"},
		"two hosts":              {bnxtDevinfo + strings.Replace(bnxtDevinfo, "fe00:0001", "fe00:0002", 1), "one host's output"},
		"lost hca_id":            {bnxtDevinfo + "fw_ver: 1.2\n", `every "hca_id:" line`},
		"minimum above maximum":  {strings.Replace(bnxtDevinfo, "100000000kbps", "7kbps", 1), "bnxt_re0: capabilities.rate_limit.min_kbps"},
		"QPN past 24 bits":       {"link a0/1 lqpn 16777216 type RC state RTS\n", "line 1: lqpn"},
		"line broken in a value": {"link a0/1 tx_bytes 12\n34 rx_bytes 5\n", "out of step"},
		"line broken in a name":  {"link a0/1 tx_by\ntes 12 rx_bytes 5\n", "out of step"},
		"line broken in a QP":    {"link a0/1 lqpn 2 type RC state RTS pid 12\n34 comm x\n", "out of step"},
		"port 0":                 {"link a0/0 tx_bytes 1\n", "not a port"},
		"JSON cut short":         {"\n" + prettyCounters[:40], "line 2: the JSON that starts here is cut short"},
		"JSON broken":            {strings.Replace(prettyCounters, "1,", "1", 1), "JSON is broken"},
		"too large":              {strings.Repeat("\n", inventory.MaxInputBytes+1), "32 MiB"},
		"line too long":          {strings.Repeat("a ", 1<<20), "1 MiB"},
		"too many hosts":         {repeat(20_001, "h%d: hca_id: a0\n"), "over 20000 hosts"},
		"too many devices":       {repeat(inventory.MaxDevices+1, "hca_id: a%d\n"), "256 devices"},
		"too many counters":      {"link a0/1\n" + repeat(inventory.MaxPortCounters+1, "c%d 1\n"), "1024 counters"},
		"far too many counters":  {`{"ifname":"a0","port":1` + repeat(5000, `,"c%d":1`) + "}", "1024 counters"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := inventory.Read([]byte(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestLimitsAreInclusive(t *testing.T) {
	result := read(t, "link a0/1\n"+repeat(inventory.MaxPortCounters, "c%d 1\n")+repeat(inventory.MaxDevices, "hca_id: a%d\n"))
	same(t, len(result.Devices), inventory.MaxDevices)
	same(t, len(result.Devices[0].Counters.Ports[0].Counters), inventory.MaxPortCounters)
	warns(t, result, "more warnings")
}

func TestWarnings(t *testing.T) {
	for text, want := range map[string]string{
		"hca_id: a0\nmax_qp: 1,024\n":                                         "line 2: left out max_qp",
		"hca_id: a0\n...\n":                                                   "line 2: dots",
		"link a0/1 ok 1 naïve 2\n":                                            `counter "naïve"`,
		"link a0/1 ok 1 big 18446744073709551616\n":                           "counter big",
		"link a0/1 ok 1\nlink a0/1 ok 2\n":                                    "other counters above",
		"link a0/1\n ok 1\n rx_drops N/A\n":                                   "rx_drops",
		"link a0/1 lqpn 2 type RC state UNKNOWN pid 1 comm x\n":               "state of QP 2",
		bnxtQPs + strings.ReplaceAll(bnxtQPs, "RTS", "ERR"):                   "listed otherwise",
		"type RC state RTS sq-psn 0 pid 1 comm x\n" + bnxtQPs:                 "line 1: left out part of a QP",
		strings.Replace(bnxtDevinfo, "SUPPORT_RC", "Unknown flags: 0x404", 1): "does not know",
	} {
		warns(t, read(t, text), want)
	}
}

// A text that stops anywhere is refused, draws a warning, or says nothing that the whole does not.
func TestTruncationIsNeverASilentMisread(t *testing.T) {
	for _, whole := range []string{bnxtDevinfo, bnxtQPs, bnxtCounters, prettyCounters} {
		want := read(t, whole).Devices[0]
		for end := range len(whole) {
			result, err := inventory.Read([]byte(whole[:end]))
			if err != nil || len(result.Warnings) > 0 {
				continue
			}
			got := result.Devices[0]
			agrees := reflect.DeepEqual(got.Device, want.Device) && reflect.DeepEqual(got.QPs, want.QPs[:len(got.QPs)])
			if got.Counters != nil {
				for name, value := range got.Counters.Ports[0].Counters {
					agrees = agrees && want.Counters.Ports[0].Counters[name] == value
				}
			}
			if !agrees {
				t.Errorf("misread %q", whole[:end])
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"a: CA 'b'\nb: 0: c: node_type ca\n", "a | CHANGED >>\n18:00:00 hca_id: b", bnxtDevinfo, bnxtQPs, bnxtCounters, prettyCounters, inventorytest.QPListing(inventorytest.BnxtRe()), "$ ibv_devinfo -d a\nmax_qp: 1"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		result, err := inventory.Read(text)
		if err != nil {
			result.Warnings = []string{err.Error()}
		}
		for _, message := range result.Warnings {
			if !isPrintable(message) {
				t.Errorf("%q is not safe to show", message)
			}
		}
		for _, d := range result.Devices {
			if err := d.Device.Check(); err != nil {
				t.Error(err)
			}
			seen := map[uint32]bool{}
			for _, qp := range d.QPs {
				knownState := qp.State == "" || slices.Contains(rdma.QPStates, qp.State)
				if seen[qp.QPN] || !knownState || len(qp.Comm) > 64 || !isPrintable(qp.Comm) || qp.Labels.Labels().Check() != nil {
					t.Errorf("bad QP %+v", qp)
				}
				seen[qp.QPN] = true
			}
		}
	})
}

// FuzzOwner checks that no process can disturb a JSON listing through the name that it gives itself.
func FuzzOwner(f *testing.F) {
	// These are all that iproute2 escapes.
	escape := strings.NewReplacer("\t", `\t`, "\n", `\n`, "\r", `\r`, "\f", `\f`, "\b", `\b`, `\`, `\\`, `"`, `\"`)
	f.Add("\x01\xff")
	f.Add("\x1b[")
	f.Add("\x1b]\"\a")
	f.Add("\"}]\nhca_id: x")
	f.Fuzz(func(t *testing.T, comm string) {
		listing := strings.Replace(inventorytest.QPListing(inventorytest.BnxtRe()), `"trainer"`, `"`+escape.Replace(comm)+`"`, 1)
		devices := read(t, listing).Devices
		if len(devices) != 1 || len(devices[0].QPs) != 2 || devices[0].QPs[1].Kernel || !isPrintable(devices[0].QPs[1].Comm) {
			t.Errorf("got %+v", devices)
		}
	})
}

func isPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

func BenchmarkRead(b *testing.B) {
	for name, format := range map[string]string{
		"text": "link mlx5_0/1 lqpn %d rqpn 9 type RC state RTS rq-psn 5 sq-psn 6 path-mig-state MIGRATED pdn 2 pid 41 comm trainer \n",
		"JSON": `{"ifname":"mlx5_0","port":1,"lqpn":%d,"rqpn":9,"type":"RC","state":"RTS","sq-psn":6,"pdn":2,"pid":41,"comm":"trainer"}` + "\n",
	} {
		text := []byte(repeat(100_000, format))
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				if _, err := inventory.Read(text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
