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
	case name == "profile" || name == "trace":
		if !sampling.TryLock() {
			return wire.RateLimited.Errorf("another profile or trace is being taken: try again when that has ended")
		}
		defer sampling.Unlock()
		map[string]http.HandlerFunc{"profile": pprof.Profile, "trace": pprof.Trace}[name](w, r)
	case runtimepprof.Lookup(name) != nil:
		pprof.Handler(name).ServeHTTP(w, r)
	default:
		return wire.InvalidRequest.Fieldf("profile", "%.40q is none: use profile for the CPU, or heap, allocs, goroutine or trace", name)
	}
	return nil
}
