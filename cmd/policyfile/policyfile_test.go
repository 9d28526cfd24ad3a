package policyfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/wire"
)

const (
	block  = "name: 1.10\ndescription: 🚀 a/b\npriority: -3\nqp_selector: v=1.10\nrate: 5Gbps\nclamp: true\n"
	object = `{"name": "1.10", "description": "\ud83d\ude80 a\/b", "priority": -3, "qp_selector": "v=1.10", "rate": "5Gbps", "clamp": true}`
	least  = "name: a\nqp_selector: t=a\nrate: 1Gbps\n"
)

func sameFile() map[string]string {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(block)
	return map[string]string{
		"YAML":            block,
		"CRLF and BOM":    "\ufeff" + strings.ReplaceAll(block, "\n", "\r\n"),
		"UTF-16":          utf16,
		"empty documents": "---\n# nothing\n---\n" + block + "---\n",
		"server's fields": block + "revision: 7\nstatus: {state: idle}\nexpires_at: null\n",
		"merged":          "<<: [{rate: 1Gbps, priority: -3}, {priority: 1}]\n" + strings.Replace(block, "priority: -3\n", "", 1),
		"JSON":            "\ufeff\t" + object,
		"list":            "[" + object + "]",
		"items":           `{"items": [` + object + `]}`,
		"apply":           `{"policies": [` + object + `], "owner": "", "prune": false}`,
	}
}

func TestFormsGiveTheSamePolicy(t *testing.T) {
	want := []wire.Policy{{Spec: policy.Spec{Name: "1.10", Description: "🚀 a/b", Priority: -3, QPSelector: "v=1.10", Rate: "5Gbps", Clamp: true}}}
	for name, text := range sameFile() {
		var set Set
		if err := set.Read("f", []byte(text)); err != nil || !reflect.DeepEqual(set.Policies, want) {
			t.Errorf("%s: got %+v, %v", name, set.Policies, err)
		}
	}
}

func TestListGivesItsOwner(t *testing.T) {
	var set Set
	if err := set.Read("f", []byte(`{"owner": "git", "policies": [`+object+`]}`)); err != nil || set.Policies[0].Owner != "git" {
		t.Errorf("got %+v, %v", set.Policies, err)
	}
}

func mistakes() map[string]string {
	bomb := "status:\n- &a0 {}\n"
	for i := range 12 {
		bomb += fmt.Sprintf("- &a%d {<<: [%s]}\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	return map[string]string{
		"":                                     "holds no policy",
		"items: []":                            "holds no policy",
		"$ cat a.yaml\n" + least:               "line 1: it is a shell's prompt",
		"hello":                                "line 1: a policy: give keys and values",
		"- \n- {}":                             "line 1: a policy: give keys and values",
		least + "priority: 1.5":                "line 4: priority: give a whole number from -2147483648 to 2147483647",
		least + "priority: 010":                "line 4: priority: give a whole number",
		least + "priority: '1'":                "line 4: priority: give a whole number",
		least + "typical_packet_bytes: 65536":  "from 0 to 65535",
		least + "max_burst_bytes: -1":          "from 0 to 4294967295",
		least + "clamp: 1":                     "line 4: clamp: give true or false",
		least + "expires_at: 2030-01-01":       "line 4: expires_at: give a time with its zone",
		least + "ttl: 2":                       "line 4: ttl:",
		least + "rate_kbps: 5":                 "line 3: rate, rate_kbps:",
		least + "device_selecter: a=b":         `line 4: unknown key "device_selecter"`,
		least + "device_selector:":             "line 4: device_selector: it has no value",
		least + "device_selector: !rack":       "line 4: device_selector: YAML takes a leading !",
		least + "device_selector: ! rack":      "line 4: device_selector: YAML takes a leading !",
		least + "device_selector: {rack: r1}":  "line 4: device_selector: give text, not a mapping",
		least + "rate: 2Gbps":                  `line 4: the key "rate" is given twice`,
		least + "---\n" + least:                `line 5: name: "a" is also in f, line 1`,
		least + "description: \xff":            "UTF-8",
		"name: a\nmatch_all: true\nrate: 1000": "line 3: rate:",
		"{\n\"name\": \"a\",\n\"name\": 1}":    `line 3: the key "name" is given twice`,
		object + "\n" + object:                 `line 2: name: "1.10" is also in f, line 1`,
		"items: []\nnext: abc":                 "line 2: next: this is only one page",
		"policies: []\nprune: true":            "line 2: prune: a file cannot ask",
		"policies: []\nrate: 1Gbps":            `line 2: unknown key "rate"`,
		"&a {<<: *a}":                          "aliases spelt out",
		bomb + "<<: *a12":                      "aliases spelt out",
		strings.Repeat("[", 20_000):            "depth",
	}
}

func TestMistakesNameTheLineAndTheFix(t *testing.T) {
	cases := mistakes()
	cases[strings.Repeat(" ", MaxBytes+1)] = "over 16 MiB"
	for text, want := range cases {
		if err := new(Set).Read("f", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), "f: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzWhatIsReadIsValidAndReadsBack(f *testing.F) {
	for _, text := range sameFile() {
		f.Add([]byte(text))
	}
	for text, want := range mistakes() {
		if strings.HasPrefix(want, "line") {
			f.Add([]byte(text))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second Set
		if first.Read("f", data) != nil {
			return
		}
		text, err := json.Marshal(first.Policies)
		if err != nil {
			t.Fatal(err)
		}
		if err := second.Read("f", text); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		for i, p := range first.Policies {
			before, err := rules.Compile(p.Spec, 0)
			if after, _ := rules.Compile(second.Policies[i].Spec, 0); err != nil || !before.Equal(after.Spec) {
				t.Errorf("%+v came back as %+v: %v", p, second.Policies[i], err)
			}
		}
	})
}

func TestOtherSpellingsOfTimesAndRates(t *testing.T) {
	compile := func(file string) *rules.Policy {
		var set Set
		text, err := os.ReadFile("testdata/" + file)
		if err := errors.Join(err, set.Read(file, text)); err != nil {
			t.Fatal(err)
		}
		p, _ := rules.Compile(set.Policies[0].Spec, 0)
		return p
	}
	if got := compile("time.yaml").ExpiresAt.Format(time.RFC3339); got != "2030-01-31T18:00:00Z" {
		t.Errorf("time.yaml expires at %s", got)
	}
	if got := compile("rate.yaml").Kbps; got != 10_000_000 {
		t.Errorf("rate.yaml has %d kbps", got)
	}
}
