package main

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi2conv"
	"golang.org/x/tools/txtar"
)

// sample does not compile, and imports a package that is not there.
const sample = `
-- go.mod --
module sample
-- api/doc.go --
// @title Sample
// @version 1
// @host example.com
package api
-- api/hosts.go --
package api

import "sample/missing"
import "sample/wire"

// @Success 200 {object} wire.List[wire.Host]
// @Router /hosts [get]
func list() { undefined() }

// @Param name path string true "Name" example(gpu-1)
// @Param host body wire.Host true "Host"
// @x-example {"name": "z<a", "limit": {"kbps": 9007199254740993}}
// @Success 200 {object} wire.Host
// @Failure 400 {object} wire.Problem
// @Router /hosts/{name} [put]
// @Router /hosts/{name} [patch]
func put() {}

// @Accept plain
// @Param text body string true "Output"
// @x-example "hca_id:\tmlx5_0\n"
// @Success 204
// @Router /import [post]
func importText() {}
-- wire/host.go --
package wire

type List[T any] struct { Items []T 'json:"items"' }
type Problem struct { Detail string 'json:"detail"' }
type Limit struct { Kbps uint64 'json:"kbps"' }
type Host struct {
	Name  string 'json:"name"'
	State State  'json:"state"'
	Limit *Limit 'json:"limit" extensions:"x-nullable"'
	// Floor and State are below Limit.
	Floor *Limit 'json:"floor"'
}
type State string
const Up State = "up"
-- wire/more.go --
package wire

const Down State = "down"
`

func generateSample(t *testing.T, source string) ([]byte, error) {
	t.Helper()
	t.Setenv("GOFLAGS", "") // generate sets it
	files, err := txtar.FS(txtar.Parse([]byte(strings.ReplaceAll(source, "'", "`"))))
	if err != nil {
		t.Fatal(err)
	}
	root := t.TempDir()
	if err := os.CopyFS(root, files); err != nil {
		t.Fatal(err)
	}
	return target{handlers: "api", types: []string{"wire"}}.generate(root)
}

func TestGeneratedText(t *testing.T) {
	text, err := generateSample(t, sample)
	if err != nil {
		t.Fatal(err)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, text); err != nil {
		t.Fatal(err)
	}
	for fragment, want := range map[string]int{
		`"example":{"name":"z\u003ca","limit":{"kbps":9007199254740993}}`: 2,
		`"example":"hca_id:\tmlx5_0\n"`:                                   1,
		`"x-example":"gpu-1"`:                                             2,
		`"x-example"`:                                                     2,
		`"produces":["application/json","application/problem+json"]`:      2,
		`"enum":["down","up"]`:                                            1,
		"`floor` and `state` are below Limit.":                            1,
		`"It may be null."`:                                               1,
		`"code":"invalid_request"`:                                        2,
		`example.com`:                                                     0,
	} {
		if got := strings.Count(compact.String(), fragment); got != want {
			t.Errorf("%s stands %d times, want %d", fragment, got, want)
		}
	}
}

func TestAnswersCanBeCheckedAgainstIt(t *testing.T) {
	text, err := generateSample(t, sample)
	if err != nil {
		t.Fatal(err)
	}
	var v2 openapi2.T
	if err := json.Unmarshal(text, &v2); err != nil {
		t.Fatal(err)
	}
	doc, err := openapi2conv.ToV3(&v2)
	if err != nil {
		t.Fatal(err)
	}
	if err := doc.Validate(t.Context()); err != nil {
		t.Fatal(err)
	}
	schema := doc.Paths.Find("/hosts").Get.Responses.Status(200).Value.Content.Get("application/json").Schema.Value
	for host, valid := range map[string]bool{
		`{"limit": null, "state": "up"}`: true,
		`{"limit": {"kbps": 1}}`:         true,
		`{"limit": {"kbps": "1"}}`:       false,
		`{"floor": null}`:                false,
		`{"state": "sideways"}`:          false,
	} {
		var answer any
		if err := json.Unmarshal([]byte(`{"items": [`+host+`]}`), &answer); err != nil {
			t.Fatal(err)
		}
		if err := schema.VisitJSON(answer); (err == nil) != valid {
			t.Errorf("%s: got %v, want valid=%v", host, err, valid)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range []struct{ old, mistake, want string }{
		{`// @Param text body string true "Output"`, "//", "/import: @x-example needs a body parameter"},
		{"wire.Problem", "wire.Trouble", "wire.Trouble"},
		{`"z<a"`, "z", "valid json"},
		{`import "sample/wire"`, "", "only if the file imports its package"},
		{"[patch]", "[put]", "declared multiple times"},
	} {
		_, err := generateSample(t, strings.Replace(sample, c.old, c.mistake, 1))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.mistake, err, c.want)
		}
	}
}
