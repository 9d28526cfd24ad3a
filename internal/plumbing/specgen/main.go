// Specgen writes the specifications in package openapi from swag annotations.
//
//	specgen MODULE_ROOT
//
// It reads source only, so the packages need not compile. Beyond what swag does:
//
//   - An operation's "@x-example JSON" is the request body that Swagger UI fills in, as written.
//   - A parameter's example(...) is filled in too.
//   - An operation with an error response also produces application/problem+json.
//   - Each error says what it means and has its own example, and comments use the fields' JSON names.
//   - There is no host, so Swagger UI calls the server that it came from.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"regexp"

	"github.com/swaggo/swag"
)

// target is one specification. Its paths are relative to the module's root.
type target struct {
	output   string
	handlers string   // the package with the annotations, and the general ones in its doc.go
	types    []string // the other packages whose types they name
}

var targets = []target{
	{"openapi/control.json", "api", []string{"wire", "policy", "rdma", "internal/plumbing/httpx"}},
	{"openapi/simulator.json", "devicesim/simapi", []string{"devicesim", "wire", "policy", "rdma", "internal/plumbing/httpx"}},
}

// unknownGeneric matches swag's error for a generic type that it cannot find, which does not say why.
var unknownGeneric = regexp.MustCompile(`cannot find type definition: \S+\[`)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: specgen MODULE_ROOT")
		os.Exit(2)
	}
	root := os.Args[1]
	code := 0
	for _, t := range targets {
		if err := t.write(root); err != nil {
			fmt.Fprintf(os.Stderr, "specgen: %s is unchanged: %v\n", t.output, err)
			code = 1
		}
	}
	os.Exit(code)
}

func (t target) write(root string) error {
	text, err := t.generate(root)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(root, t.output), text, 0o644)
}

// generate returns the specification's text.
func (t target) generate(root string) ([]byte, error) {
	// swag names each package with "go list" and silently skips it if that fails, as it would on a
	// broken import.
	if err := os.Setenv("GOFLAGS", "-e -find"); err != nil {
		return nil, err
	}
	var dirs []string
	for _, dir := range append([]string{t.handlers}, t.types...) {
		dir = filepath.Join(root, dir)
		if _, err := os.Stat(dir); err != nil { // swag would panic
			return nil, err
		}
		dirs = append(dirs, dir)
	}

	parser := swag.New(swag.SetStrict(true), swag.SetDebugger(log.New(io.Discard, "", 0)))
	if err := parser.ParseAPIMultiSearchDir(dirs, "doc.go", 0); err != nil {
		if unknownGeneric.MatchString(err.Error()) {
			err = fmt.Errorf("%w (a generic type is found only if the file imports its package)", err)
		}
		return nil, err
	}

	examples, err := readExamples(dirs[0])
	if err != nil {
		return nil, err
	}
	doc := parser.GetSwagger()
	if err := refine(doc, examples); err != nil {
		return nil, err
	}
	text, err := json.MarshalIndent(doc, "", "  ")
	return append(text, '\n'), err
}
