// Package client is the Go client of qpacer's control plane.
//
// Start with [New]. Each method of [Client] is one call of the REST API, and any goroutine may call it. A list
// comes a page at a time, and [All] and [Collect] walk the pages. What the server refuses comes back as a
// *wire.Problem, which errors.As finds.
package client

import (
	"errors"
	"net/http"
	"time"

	"qpacer/wire"
)

// Client talks to one server, or to the first of several replicas that takes a connection. It is safe
// for concurrent use.
type Client struct {
	servers []string
	token   string
	http    *http.Client
}

// New returns a client for servers at these base URLs. httpClient may be nil. No redirect is followed.
func New(servers []string, token string, httpClient *http.Client) *Client {
	return &Client{servers: servers, token: token, http: wire.RefusingRedirects(httpClient)}
}

// Options are what a write may take. The zero Options store the write, and do not wait.
type Options struct {
	// DryRun stores nothing, and answers with the plan.
	DryRun bool
	// Wait holds the answer until the hosts have reported, for at most this long.
	Wait time.Duration
	// IfRevision, unless 0, is the revision that the policy must be at.
	IfRevision int64
	// IfAbsent makes PutPolicy or Rollback fail with wire.PreconditionFailed if the policy exists.
	IfAbsent bool
	// Replace lets PutPolicy or Apply replace the policies that hosts have from another database. Without
	// it, a database's first write fails with wire.Conflict while a connected host has some.
	Replace bool
}

// Is reports whether an error is a problem with this code.
func Is(err error, code wire.Code) bool {
	problem, ok := errors.AsType[*wire.Problem](err)
	return ok && problem.Code == code
}
