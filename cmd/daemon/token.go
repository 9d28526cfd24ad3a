package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"qpacer/control/auth"
	"qpacer/internal/plumbing/httpx"
)

func adminTokenPath(dataDir string) string { return filepath.Join(dataDir, "admin-token") }

// AdminToken returns the token that a server generated in its data directory.
func AdminToken(dataDir string) (string, error) { return ReadToken(adminTokenPath(dataDir)) }

// ReadToken returns the token in a file.
func ReadToken(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	words := strings.Fields(string(httpx.TrimBOM(text)))
	if len(words) != 1 {
		return "", fmt.Errorf("%s must hold one token and nothing else", path)
	}
	return words[0], nil
}

// ensureAdminToken returns the directory's token, generating it at the first start.
func ensureAdminToken(dataDir string) (string, error) {
	if token, err := AdminToken(dataDir); !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	if err := os.MkdirAll(dataDir, 0o700); err != nil {
		return "", err
	}
	draft, err := os.CreateTemp(dataDir, "admin-token-*")
	if err != nil {
		return "", err
	}
	defer os.Remove(draft.Name()) //nolint:errcheck // It has served its purpose either way.
	_, err = draft.WriteString(auth.NewSecret() + "\n")
	err = errors.Join(err, draft.Sync(), draft.Close())
	if err != nil {
		return "", err
	}
	// A link appears whole and never replaces a file, so replicas that start together agree on one token.
	if err := os.Link(draft.Name(), adminTokenPath(dataDir)); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return AdminToken(dataDir)
}
