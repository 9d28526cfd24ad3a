package httpx

import (
	"cmp"
	"net/http"
	"slices"
	"time"
)

// The defaults of Timeouts.
const (
	RequestTimeoutDefault = time.Minute
	StallTimeoutDefault   = 10 * time.Second
)

// Timeouts keep a slow client from holding a connection, and the memory of its answer, for ever. None
// covers a handler's own time, since waits and the hosts' streams are meant to last. A zero field takes its default.
type Timeouts struct {
	// Request bounds the sending of a whole request. Too short, and a large import fails on a slow link.
	Request time.Duration
	// Stall bounds the sending of the headers, and the taking of each piece of an answer.
	Stall time.Duration
}

const (
	// pieceBytes is how much of an answer a client must take within Timeouts.Stall.
	pieceBytes     = 64 << 10
	maxHeaderBytes = 64 << 10
	idleTimeout    = 2 * time.Minute
)

// NewServer returns a server that drops slow clients.
func NewServer(handler http.Handler, timeouts Timeouts) *http.Server {
	stall := cmp.Or(timeouts.Stall, StallTimeoutDefault)
	return &http.Server{
		ReadHeaderTimeout: stall,
		ReadTimeout:       cmp.Or(timeouts.Request, RequestTimeoutDefault),
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer := &watchedAnswer{ResponseWriter: w, connection: http.NewResponseController(w), stall: stall}
			handler.ServeHTTP(answer, r)
			if !answer.upgraded {
				answer.extendDeadline() // for what is still buffered
			}
		}),
	}
}

// watchedAnswer gives the client a deadline for each piece that it is sent.
type watchedAnswer struct {
	http.ResponseWriter
	connection *http.ResponseController
	stall      time.Duration
	// upgraded is set once the connection is the handler's, which may keep it after it has returned.
	upgraded bool
}

func (a *watchedAnswer) Unwrap() http.ResponseWriter { return a.ResponseWriter }

func (a *watchedAnswer) extendDeadline() {
	_ = a.connection.SetWriteDeadline(time.Now().Add(a.stall))
}

// WriteHeader closes the connection of a client that has no valid token. To keep it open, the server
// would wait for the rest of the request's body before it answered.
func (a *watchedAnswer) WriteHeader(status int) {
	a.upgraded = status == http.StatusSwitchingProtocols
	if status == http.StatusUnauthorized {
		a.Header().Set("Connection", "close")
		_ = a.connection.SetReadDeadline(time.Now().Add(a.stall))
	}
	a.ResponseWriter.WriteHeader(status)
}

func (a *watchedAnswer) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, pieceBytes) {
		a.extendDeadline()
		n, err := a.ResponseWriter.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}
