package simapi

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"sync"
)

var errPartitioned = errors.New("the host is cut off by the fault partition")

// uplink carries one host's connections to the servers, so that the fault partition can cut them.
type uplink struct {
	network http.RoundTripper

	mu  sync.Mutex
	cut bool
	// stream is the newest connection, which may have closed since. An agent has one at a time.
	stream io.Closer
}

// client returns a copy of a client, which may be nil, that goes through the uplink.
func (u *uplink) client(direct *http.Client) *http.Client {
	client := *cmp.Or(direct, http.DefaultClient)
	u.network = cmp.Or(client.Transport, http.DefaultTransport)
	client.Transport = u
	return &client
}

// RoundTrip opens a stream, which is the response's body.
func (u *uplink) RoundTrip(request *http.Request) (*http.Response, error) {
	if u.isCut() {
		return nil, errPartitioned
	}
	response, err := u.network.RoundTrip(request)
	if err != nil {
		return nil, err
	}

	u.mu.Lock()
	defer u.mu.Unlock()
	if u.cut { // since the request went out
		_ = response.Body.Close()
		return nil, errPartitioned
	}
	if response.StatusCode == http.StatusSwitchingProtocols {
		u.stream = response.Body
	}
	return response, nil
}

func (u *uplink) isCut() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.cut
}

// cutOff breaks the host's stream, and lets it open no other until restore.
func (u *uplink) cutOff() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.cut = true
	if u.stream != nil {
		_ = u.stream.Close() // fails if the agent has closed it already
		u.stream = nil
	}
}

// restore ends the partition.
func (u *uplink) restore() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.cut = false
}
