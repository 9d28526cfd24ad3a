package strictjson_test

import (
	"strings"
	"testing"
	"time"

	"qpacer/internal/strictjson"
)

type Embedded struct {
	Size *uint8 `json:"size"`
}

type document struct {
	Items []struct {
		Embedded
		Until *time.Time `json:"until"`
	} `json:"items"`
	Labels map[string]string `json:"labels"`
	Seen   bool              `json:"seen" readonly:"true"`
}

var mistakes = map[string]string{
	`{"items": [{}, {"size": 256}]}`:           "items[1].size: give a whole number from 0 to 255, not 256",
	`{"items": [{}, {"until": "soon"}]}`:       "items[1].until: give a time",
	`{"items": [{"until": {"size": 1}}]}`:      "items[0].until: give a time",
	`{"items": {"size": 1}}`:                   `items: give a list, not {"size": 1}`,
	`{"items": [[1]]}`:                         "items[0]: give an object",
	`{"labels": {"a": "b", "rack": 1}}`:        `labels["rack"]: give a string`,
	`{"seen": "yes", "items": [{"size": -1}]}`: "items[0].size: give a whole number from 0 to 255, not -1",
	`{"items": [{"Size": 1}]}`:                 `unknown field "items[0].Size": the fields here are size, until`,
	`{"lables": {}}`:                           "the fields here are items, labels",
	`{"seen": true, "seen": false}`:            "twice",
	`{"seen": 1, "seen": false}`:               "twice",
	"{\n\n\"seen\": yes}":                      "line 3",
	`null`:                                     "JSON object",
}

func TestErrorsNameTheValue(t *testing.T) {
	for text, want := range mistakes {
		if _, err := strictjson.Unmarshal[document]([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzUnmarshal(f *testing.F) {
	for text := range mistakes {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if _, err := strictjson.Unmarshal[document](text); err != nil && (len(err.Error()) > 2500 || strings.Contains(err.Error(), "Go ")) && !strings.Contains(string(text), "Go") {
			t.Errorf("%q: the message is too long, or speaks of Go: %v", text, err)
		}
	})
}
