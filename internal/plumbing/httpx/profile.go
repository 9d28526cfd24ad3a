package httpx

import (
	"net/http"
	"net/http/pprof"
	runtimepprof "runtime/pprof"
	"sync"

	"qpacer/wire"
)

const maxProfileSeconds = 300

// sampling is held while the CPU is profiled or traced, which a process can do once at a time.
var sampling sync.Mutex

// Profile serves one of Go's profiles, or with no name the page that lists them. It leaves out the command
// line, which may hold a password.
func Profile(w http.ResponseWriter, r *http.Request, name string) error {
	// Package pprof reads these itself. They are read here only to refuse bad ones with a problem.
	query := ParseQuery(r)
	query.Int("seconds", 0, 1, maxProfileSeconds)
	query.Int("debug", 0, 0, 2)
	query.Int("gc", 0, 0, 1)
	if err := query.Err(); err != nil {
		return err
	}

	switch {
	case name == "":
		pprof.Index(w, r)
	case name == "profile":
		return sample(w, r, pprof.Profile)
	case name == "trace":
		return sample(w, r, pprof.Trace)
	case runtimepprof.Lookup(name) != nil:
		pprof.Handler(name).ServeHTTP(w, r)
	default:
		return wire.InvalidRequest.Fieldf("profile", "%.40q is none: use profile for the CPU, or heap, allocs, goroutine or trace", name)
	}
	return nil
}

// sample serves a CPU profile or a trace, unless one is being taken already.
func sample(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) error {
	if !sampling.TryLock() {
		return wire.RateLimited.Errorf("another profile or trace is being taken: try again when that has ended")
	}
	defer sampling.Unlock()

	serve(w, r)
	return nil
}
