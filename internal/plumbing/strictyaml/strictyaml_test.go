package strictyaml

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

type sample struct {
	Text   string            `json:"text"`
	Number int8              `yaml:"number"`
	Weight *float64          `json:"weight"`
	Labels map[string]string `json:"labels"`
	List   []sample          `json:"list"`
	Status string            `json:"status" readonly:"true"`
}

var plain = Format{MaxValues: 1000}

func read(format Format, text string) ([]sample, error) {
	samples := []sample{}
	err := format.Read("a sample", []byte(text), func(document Entry) error {
		samples = append(samples, sample{})
		return document.Decode(&samples[len(samples)-1])
	})
	return samples, err
}

func TestJSONIsReadAsJSONAndYAMLAsTyped(t *testing.T) {
	for text, want := range map[string][]sample{
		`{"text": "\ud83d\ude80 a\/b \\/ \" }{"}`:         {{Text: `🚀 a/b \/ " }{`}},
		"{\"text\": \"\x7f\u0085 \u2028\"}":               {{Text: "\x7f\u0085 \u2028"}},
		"\t{\n\t\"number\":\t1\n\t}\n\t":                  {{Number: 1}},
		`{"number": 1}{"number": 2}` + "\r\n\r\n {}":      {{Number: 1}, {Number: 2}, {}},
		"{\"number\": 1}\n---\ntext: a \"\\/\"\tb":        {{Number: 1}, {Text: "a \"\\/\"\tb"}},
		`{"text": '"\/" }{'}`:                             {{Text: `"\/" }{`}},
		`{"text": "\x41"}`:                                {{Text: "A"}},
		"text: |\n  {\"a\": \"\\/\"}\n  {}\nstatus: [ok]": {{Text: "{\"a\": \"\\/\"}\n{}\n"}},
	} {
		if got, err := read(plain, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestMistakesNameTheLineAndTheFix(t *testing.T) {
	chain := "list:\n- &a0 {}\n"
	for i := range maxMergeDepth + 1 {
		chain += fmt.Sprintf("- &a%d {<<: *a%d}\n", i+1, i)
	}
	for text, want := range map[string]string{
		"{}\n\n{}\r\n{\"txet\": 1}": `line 4: unknown key "txet": the keys here are text, number, weight, labels, list`,
		"[{}\n{}]":                  "brackets close",
		`{"text": "a\`:              "quotes and brackets close",
		"number: -1":                "from 0 to 127, with no sign",
		"number: 0x10":              "give a whole number",
		"labels: {a: !b c}":         "line 1: labels: YAML takes a leading !",
		"labels:\n  é: ! b":         "line 2: labels: YAML takes a leading !",
		"<<: {text: a, text: b}":    `the key "text" is given twice`,
		"<<: {}\n<<: {}":            `line 2: the key "<<" is given twice`,
		"list: &l [{}]\n<<: *l":     "<<: give keys and values",
		"list: a":                   "list: give a list",
		"list: &a [{list: *a}]":     "over 1000 values",
		chain:                       "merges over 16 deep",
		"list: [{text: &a " + strings.Repeat("a", 100*bytesPerValue) + strings.Repeat("}, {text: *a", 10) + "}]": "over 1000 values",
	} {
		if _, err := read(plain, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %s", text, err, want)
		}
	}
}

func TestPastingChangesNothing(t *testing.T) {
	want := []sample{{Text: "a\u00a0b", Weight: new(0.5), List: []sample{{Number: 1}}}}
	for _, text := range []string{
		"```yaml\ntext: a\u00a0b\nweight: .5\nlist:\n- number: 1\n```\n",
		"\r\n~~~\r\n{\"text\": \"a\u00a0b\", \"weight\": 5e-1,\r\n\t\"list\": [{\"number\": 1}]}\r\n~~~",
		"text:\u00a0a\u00a0b\nweight: \u00a00.5\nlist:\n\u00a0\u00a0-\u00a0number:\u00a01\n\u00a0\n",
	} {
		if got, err := read(plain, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestWhatWasPastedIsNamedAsTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"list:\n\t- number: 1":                            "line 2: it is indented with a tab",
		"list:\n- number: 1\n \ttext: a":                  "line 3: it is indented with a tab",
		"text: a\nlist: [{number:\u00a01}]":               "line 2: it has a no-break space",
		"Try this:\n\n```yaml\ntext: a\n```\n":            "line 3: it is a Markdown code fence",
		"$ cat a.yaml\ntext: a\n":                         "line 1: it is a shell's prompt",
		"{\n\"text\": \"a // b\",\n\"number\": 1 // c\n}": "line 3: it has a comment",
		"// c\n{\"number\": 1}":                           "line 1: it has a comment",
		"{\n\t/* c */ \"number\": 1}":                     "line 2: it has a comment",
		"{\n“text”: “a”}":                                 "line 2: it has curly quotes",
		"text: “a\u00a0b” // c\nnumber: x":                "line 2: number: give a whole number",
		"weight: 0,5":                                     "line 1: weight: give a number such as 2 or 0.5",
		"weight: .nan":                                    "line 1: weight: give a number",
		"weight: 010":                                     "line 1: weight: give a number",
	} {
		if _, err := read(plain, text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzAnyTextInJSONReadsBack(f *testing.F) {
	f.Add("🚀 \\/ \"! \x00\x7f\u0085\u00a0\ufeff\uffff\U0010ffff")
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = read(plain, text) // whatever it is, it must not panic
		file, err := json.MarshalIndent(map[string]string{"text": text}, "\t", "\t")
		if err != nil || !utf8.ValidString(text) || len(text) > 100*bytesPerValue {
			return
		}
		if got, err := read(plain, string(file)); err != nil || got[0].Text != text {
			t.Errorf("%s: got %+v, %v", file, got, err)
		}
	})
}
