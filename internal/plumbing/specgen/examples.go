package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

var examplePattern = regexp.MustCompile(`(?m)^\s*//\s*@x-example[ \t]+(.+)$`)

// examples recovers the text of each @x-example from the value that swag made of it, which has lost
// the order of its keys and the digits of large numbers.
type examples map[string]json.RawMessage

func readExamples(dir string) (examples, error) {
	files, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		return nil, err
	}
	found := examples{}
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		for _, match := range examplePattern.FindAllSubmatch(source, -1) {
			var value any
			if err := json.Unmarshal(match[1], &value); err != nil {
				return nil, fmt.Errorf("%s: @x-example %s: %w", file, match[1], err)
			}
			found[exampleKey(value)] = match[1]
		}
	}
	return found, nil
}

func (e examples) asWritten(value any) json.RawMessage { return e[exampleKey(value)] }

// exampleKey is the same for equal values, as fmt sorts the keys of maps.
func exampleKey(value any) string { return fmt.Sprintf("%#v", value) }
