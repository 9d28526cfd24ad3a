package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

const product = "qpacer/cmd/qpacer"

// build makes the qpacer under test in dir, and returns its path. It differs from the real one by a wall
// clock that can be stepped, and by the bug, if there is one. The source tree stays as it is.
func build(ctx context.Context, dir string, bug *plant) (string, error) {
	root, err := goTool(ctx, "list", "-m", "-f", "{{.Dir}}", "qpacer")
	if err != nil {
		return "", fmt.Errorf("find the source tree, inside which this must run: %w", err)
	}
	files, err := goTool(ctx, "list", "-deps", "-f", `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`, product)
	if err != nil {
		return "", err
	}

	// The compiler reads changed copies of the sources, by way of an overlay.
	sources := filepath.Join(dir, "sources")
	if err := os.Mkdir(sources, 0o700); err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(sources) }()
	replace := map[string]string{}
	for file := range strings.FieldsFuncSeq(files, func(r rune) bool { return r == '\n' }) {
		source, err := os.ReadFile(file)
		if bug != nil && file == filepath.Join(root, bug.file) {
			source, err = bug.source(root)
		}
		if err != nil {
			return "", err
		}
		replace[file] = filepath.Join(sources, fmt.Sprint(len(replace), ".go"))
		if err := os.WriteFile(replace[file], withSteppedClock(source), 0o600); err != nil {
			return "", err
		}
	}

	overlay := filepath.Join(sources, "overlay.json")
	binary := filepath.Join(dir, "qpacer")
	text, _ := json.Marshal(struct{ Replace map[string]string }{replace})
	if err := os.WriteFile(overlay, text, 0o600); err != nil {
		return "", err
	}
	_, err = goTool(ctx, "build", "-overlay", overlay, "-o", binary, product)
	return binary, err
}

var (
	clockReading  = regexp.MustCompile(`\btime\.(Now|Since|Until)\b`)
	packageClause = regexp.MustCompile(`(?m)^package \w+$`)
)

// withSteppedClock makes a source file read the wall clock through package stepped. It keeps each line where it is,
// so that a stack trace fits the source tree.
func withSteppedClock(source []byte) []byte {
	if !clockReading.Match(source) || !bytes.Contains(source, []byte(`"time"`+"\n")) {
		return source
	}
	source = clockReading.ReplaceAll(source, []byte("stepped.$1"))
	source = packageClause.ReplaceAll(source, []byte(`$0; import "qpacer/e2e/chaos/stepped"`))
	return append(source, "var _, _ = time.Second, stepped.Now\n"...) // both imports stay in use
}

func goTool(ctx context.Context, args ...string) (string, error) {
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, &complaints)
	}
	return strings.TrimSpace(string(output)), nil
}
