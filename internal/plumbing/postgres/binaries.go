package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
)

// MinVersion is the oldest major version of PostgreSQL that qpacer runs on. scripts/ensure-postgres repeats it.
const MinVersion = 13

// ErrNotInstalled is Start's error when the machine has no PostgreSQL server that is new enough, or none of the major
// version that wrote the data.
var ErrNotInstalled = errors.New("PostgreSQL's server programs were not found")

// installPatterns are where packages put a server that is not on PATH. scripts/ensure-postgres
// looks in the same places.
var installPatterns = []string{
	"/usr/lib/postgresql/*/bin",         // Debian, Ubuntu
	"/usr/pgsql-*/bin",                  // Red Hat, from postgresql.org
	"/usr/libexec/postgresql*",          // Alpine
	"/usr/local/pgsql/bin",              // built from source
	"/opt/homebrew/opt/postgresql*/bin", // Homebrew
	"/usr/local/opt/postgresql*/bin",
	"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
	"/Applications/Postgres.app/Contents/Versions/*/bin",
	"/opt/conda/bin",
}

// binDirCandidates returns the directories to search, in groups. Each directory of the user's PATH is a group
// of its own, and the packages' directories together are the last.
func binDirCandidates() [][]string {
	var groups [][]string
	chosen := filepath.SplitList(os.Getenv("PATH"))
	chosen = append(chosen, filepath.Join(os.Getenv("CONDA_PREFIX"), "bin"))
	for _, dir := range chosen {
		if filepath.IsAbs(dir) {
			groups = append(groups, []string{dir})
		}
	}

	var installed []string
	for _, pattern := range installPatterns {
		dirs, _ := filepath.Glob(pattern) // fails only on a malformed pattern
		installed = append(installed, dirs...)
	}
	return append(groups, installed)
}

// findBinDir returns a directory with the server of that major version. For 0, it returns the newest
// of the first group that has one of MinVersion or later.
func findBinDir(ctx context.Context, groups [][]string, major int) (string, error) {
	for _, group := range groups {
		best := ""
		newest := MinVersion - 1
		for _, candidate := range group {
			dir, version := serverIn(ctx, candidate)
			suits := major == 0 || version == major
			if suits && version > newest {
				best = dir
				newest = version
			}
		}
		if best != "" {
			return best, nil
		}
	}

	if err := ctx.Err(); err != nil {
		return "", err
	}
	if major != 0 {
		return "", fmt.Errorf("%w for version %d, which wrote this data directory: install that version "+
			"and put its bin directory on PATH, or use another data directory", ErrNotInstalled, major)
	}
	return "", fmt.Errorf("%w in version %d or later: install them (apt install postgresql, dnf install postgresql-server or "+
		"brew install postgresql@17), or put the directory that holds initdb and postgres on PATH", ErrNotInstalled, MinVersion)
}

var versionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// serverIn returns the real directory and the major version of the server in dir, or version 0.
func serverIn(ctx context.Context, dir string) (string, int) {
	server, err := filepath.EvalSymlinks(filepath.Join(dir, "postgres"))
	if err != nil {
		return "", 0
	}
	dir = filepath.Dir(server)
	if _, err := exec.LookPath(filepath.Join(dir, "initdb")); err != nil {
		return "", 0
	}

	output, err := exec.CommandContext(ctx, server, "--version").Output()
	match := versionPattern.FindSubmatch(output)
	if err != nil || match == nil {
		return "", 0
	}
	version, _ := strconv.Atoi(string(match[1]))
	return dir, version
}
