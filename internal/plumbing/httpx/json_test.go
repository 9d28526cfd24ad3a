package httpx_test

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"qpacer/internal/plumbing/httpx"
	"qpacer/wire"
)

type Embedded struct {
	Size *uint8 `json:"size"`
}

type card struct {
	Able bool    `json:"able" validate:"required"`
	Most *uint64 `json:"most"`
	Name string  `json:"name"`
}

type document struct {
	Items []struct {
		Embedded
		Until *time.Time `json:"until"`
	} `json:"items"`
	Labels map[string]string `json:"labels"`
	Card   *card             `json:"card"`
	Seen   bool              `json:"seen" readonly:"true"`
}

var mistakes = map[string]string{
	`{"items": [{}, {"size": 256}]}`:                                 "items[1].size: give a whole number from 0 to 255, not 256",
	`{"items": [{}, {"until": "soon"}]}`:                             "items[1].until: give a time",
	`{"items": [{"until": {"size": 1}}]}`:                            "items[0].until: give a time",
	`{"items": {"size": 1}}`:                                         "items: give a list",
	`{"items": [[1]]}`:                                               "items[0]: give an object",
	`{"labels": {"a": "b", "rack": 1}}`:                              "labels.rack: give a string",
	`{"seen": "yes"}`:                                                `seen: give true or false, not "yes"`,
	`{"card": {"most": 18446744073709561615}}`:                       "card.most: give a whole number",
	`{"card": {"most": 1}}`:                                          "card.able: give it too",
	`{"labels": {"a": "b", "a": "c"}}`:                               `"labels.a" is given twice`,
	`{"items": [{}` + strings.Repeat(",{}", wire.MaxPolicies) + "]}": "items: give 10000 at most",
	`{"items": [{"Size": 1}]}`:                                       `unknown field "items[0].Size": the fields here are size, until`,
	`{"lables": {}}`:                                                 "the fields here are items, labels",
	`{"seen": true, "seen": false}`:                                  "twice",
	"{\n\n\"seen\": yes}":                                            "line 3",
	`null`:                                                           "JSON object",
}

func TestErrorsNameTheValue(t *testing.T) {
	for text, want := range mistakes {
		if _, err := httpx.Unmarshal[document]([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", text, err, want)
		}
	}
}

func TestWhatOtherProgramsPrintIsRead(t *testing.T) {
	for _, most := range []string{"18446744073709551615", "18446744073709552000", "1.8446744073709552e+19"} {
		got, err := httpx.Unmarshal[document]([]byte(`{"card": {"able": true, "most": ` + most + `}, "items": [{"until": "2030-01-31 19:00:00+0100"}]}`))
		if err != nil || *got.Card.Most != math.MaxUint64 || !got.Items[0].Until.Equal(time.Date(2030, 1, 31, 18, 0, 0, 0, time.UTC)) {
			t.Errorf("%s: got %+v, %v", most, got, err)
		}
	}
}

func TestMergeKeepsWhatIsLeftOutAndSharesNothing(t *testing.T) {
	shared := &card{Able: true, Most: new(uint64(1)), Name: "a"}
	merged := document{Card: shared, Seen: true}
	err := httpx.Merge([]byte(`{"card": {"most": 2, "name": null}}`), &merged)
	if want := (document{Card: &card{Able: true, Most: new(uint64(2))}, Seen: true}); err != nil || !reflect.DeepEqual(merged, want) {
		t.Errorf("got %+v, %v", merged.Card, err)
	}
	if *shared.Most != 1 || shared.Name != "a" {
		t.Errorf("the old value became %+v", shared)
	}
}

func FuzzUnmarshal(f *testing.F) {
	for text := range mistakes {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if _, err := httpx.Unmarshal[document](text); err != nil && (len(err.Error()) > 2500 || strings.Contains(err.Error(), "Go ")) && !strings.Contains(string(text), "Go") {
			t.Errorf("%q: the message is too long, or speaks of Go: %v", text, err)
		}
	})
}
