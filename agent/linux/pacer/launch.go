package pacer

import (
	"debug/elf"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"qpacer/rdma"
)

const (
	// SocketDefault is where the agent listens, and the library looks, unless SocketVariable says otherwise.
	SocketDefault  = "/run/qpacer/agent.sock"
	SocketVariable = "QPACER_SOCKET"
	// maxSocketPath is what fits in a sockaddr_un.
	maxSocketPath = 107

	library         = "libqpacer.so"
	labelsVariable  = "QPACER_QP_LABELS"
	preloadVariable = "LD_PRELOAD"
	// preloadSeparators cannot be escaped.
	preloadSeparators = " :"

	// AddressSanitizer ends a job that preloads any library, unless it has this option. The library gives it too, but a
	// program that has default options of its own hides the library's.
	sanitizerVariable = "ASAN_OPTIONS"
	sanitizerOption   = "verify_asan_link_order=0"
)

// FindLibrary looks beside a program, and in ../lib.
func FindLibrary(program string) (string, error) {
	dir := filepath.Dir(program)
	places := []string{filepath.Join(dir, library), filepath.Join(dir, "..", "lib", library)}
	for _, path := range places {
		if _, err := os.Stat(path); err == nil {
			return path, checkLibrary(path)
		}
	}
	return "", fmt.Errorf("%s is neither at %s nor at %s: build it with 'make pacer', and copy it there", library, places[0], places[1])
}

// checkLibrary catches what the loader would only warn of, before it ran the command with no limit.
func checkLibrary(path string) error {
	if strings.ContainsAny(path, preloadSeparators) {
		return fmt.Errorf("%q cannot be preloaded from a path with a space or a colon: move it, with qpacer", path)
	}
	file, err := elf.Open(path)
	if err != nil {
		return fmt.Errorf("%s cannot be read as a library (%w): build it again with 'make pacer'", path, err)
	}
	return file.Close()
}

// Launch is what a command is to run with.
type Launch struct {
	Library, Socket string
	Labels          rdma.Labels
}

// Check accepts the labels and the socket, whose path it makes absolute, as the command may change its folder.
func (l *Launch) Check() (err error) {
	if err := checkLabels(l.Labels); err != nil {
		return fmt.Errorf("--label: %w", err)
	}
	l.Socket, err = filepath.Abs(l.Socket)
	if err == nil && len(l.Socket) > maxSocketPath {
		err = fmt.Errorf("--socket: a socket's path can have %d bytes at most", maxSocketPath)
	}
	return err
}

// Variables returns the environment variables to set. getenv has those that are set now, perhaps by an outer qpacer run.
func (l *Launch) Variables(getenv func(string) string) (map[string]string, error) {
	labels := rdma.LabelSet(getenv(labelsVariable)).Labels()
	if err := checkLabels(labels); err != nil {
		return nil, fmt.Errorf("%s: %w", labelsVariable, err)
	}
	maps.Copy(labels, l.Labels)
	if err := checkLabels(labels); err != nil {
		return nil, fmt.Errorf("with those of an outer qpacer run, %w", err)
	}

	// Our library comes last, so that any other that wraps the verbs passes its calls on to ours.
	preload := strings.FieldsFunc(getenv(preloadVariable), func(r rune) bool { return strings.ContainsRune(preloadSeparators, r) })
	preload = slices.DeleteFunc(preload, func(path string) bool { return filepath.Base(path) == library })
	preload = append(preload, l.Library)
	return map[string]string{
		preloadVariable:   strings.Join(preload, ":"),
		SocketVariable:    l.Socket,
		labelsVariable:    string(labels.Set()),
		sanitizerVariable: withSanitizerOption(getenv(sanitizerVariable)),
	}, nil
}

func withSanitizerOption(options string) string {
	if strings.Contains(options, sanitizerOption) {
		return options
	}
	return strings.TrimSuffix(sanitizerOption+":"+options, ":")
}
