package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"qpacer/cmd/policyfile"
	"qpacer/wire"
)

// stdinPath stands for standard input among the names of files.
const stdinPath = "-"

var policyExtensions = []string{".yaml", ".yml", ".json"}

func hasExtension(path string, extensions []string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(path)))
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() && path != stdinPath
}

func fileLabel(path string) string {
	if path == stdinPath {
		return "standard input"
	}
	return path
}

// readFile returns at most one byte more than limit, for its caller to refuse.
func readFile(path string, limit int64) ([]byte, error) {
	file := os.Stdin
	if path != stdinPath {
		var err error
		file, err = os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
	}
	return io.ReadAll(io.LimitReader(file, limit+1))
}

// folderEntries lists a folder by name, without what is hidden.
func folderEntries(folder string) (paths []string, err error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths, err
}

// policyFiles lists the policy files in a folder and below it. It must miss none, as --prune deletes the
// policies that no file has.
func policyFiles(folder string) (files []string, err error) {
	paths, err := folderEntries(folder)
	for _, path := range paths {
		if isFolder(path) {
			if _, err := os.Readlink(path); err == nil {
				return nil, fmt.Errorf("%s: a link to a folder may loop: remove it, and name that folder with -f", path)
			}
			below, err := policyFiles(path)
			if err != nil {
				return nil, err
			}
			files = append(files, below...)
		} else if hasExtension(path, policyExtensions) {
			files = append(files, path)
		}
	}
	return files, err
}

// readPolicies reads files, folders and standard input.
func readPolicies(paths []string) (_ []wire.Policy, err error) {
	var set policyfile.Set
	for _, path := range paths {
		files := []string{path}
		if isFolder(path) {
			files, err = policyFiles(path)
			if err != nil {
				return nil, err
			}
			if len(files) == 0 {
				return nil, fmt.Errorf("%s: the folder has no file that ends in %s", path, strings.Join(policyExtensions, ", "))
			}
		}
		for _, file := range files {
			data, err := readFile(file, policyfile.MaxBytes)
			if err == nil {
				err = set.Read(fileLabel(file), data)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return set.Policies, nil
}
