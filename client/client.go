// Package client is the Go client of qpacer's control plane.
//
// What the server refuses comes back as a *wire.Problem, which errors.As finds.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"qpacer/wire"
)

// requestTimeout is what a request may take on top of the wait that it asks for.
const requestTimeout = time.Minute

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

// Options are what a write may take. The zero Options store it, and do not wait.
type Options struct {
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

// Page asks for part of a list. The zero Page is the first, of the server's default size.
type Page struct {
	Limit  int
	Cursor string
}

// All yields every item of a list, a page at a time, and then the error that ends it, if one does.
func All[T any](list func(Page) (wire.List[T], error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for page := (Page{Limit: wire.MaxPageSize}); ; {
			items, err := list(page)
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range items.Items {
				if !yield(item, nil) {
					return
				}
			}
			page.Cursor = items.Next
			if page.Cursor == "" {
				return
			}
		}
	}
}

// Collect returns every item of a list.
func Collect[T any](list func(Page) (wire.List[T], error)) ([]T, error) {
	items := []T{}
	for item, err := range All(list) {
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// Is reports whether an error is a problem with this code.
func Is(err error, code wire.Code) bool {
	problem, ok := errors.AsType[*wire.Problem](err)
	return ok && problem.Code == code
}

type request struct {
	method string
	// path is the segments under /v1.
	path  []string
	query params
	page  Page
	Options
	body        []byte
	contentType string
}

// params leaves out those that are "".
type params map[string]string

func get(page Page, query params, path ...string) request {
	return request{method: http.MethodGet, path: path, query: query, page: page}
}

func write[T any](method string, body T, options Options, path ...string) request {
	text, _ := json.Marshal(body) // the API's own types, none of which can fail
	return request{method: method, path: path, Options: options, body: text, contentType: "application/json"}
}

func (r request) target() string {
	query := url.Values{}
	set := func(name, value string, given bool) {
		if given {
			query.Set(name, value)
		}
	}
	for name, value := range r.query {
		set(name, value, value != "")
	}
	set("limit", strconv.Itoa(r.page.Limit), r.page.Limit != 0)
	set("cursor", r.page.Cursor, r.page.Cursor != "")
	set("dry_run", "true", r.DryRun)
	set("replace", "true", r.Replace)
	set("wait", r.Wait.String(), r.Wait != 0)
	target := "/v1"
	for _, segment := range r.path {
		target += "/" + url.PathEscape(segment)
	}
	return strings.TrimSuffix(target+"?"+query.Encode(), "?")
}

// do sends a request, and reads the answer unless that has no content.
func do[T any](ctx context.Context, c *Client, r request) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.Wait+requestTimeout)
	defer cancel()
	answer, err := c.send(ctx, r)
	if err != nil {
		return result, err
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	switch {
	case err != nil || answer.StatusCode == http.StatusNoContent:
	case answer.StatusCode >= http.StatusMultipleChoices:
		problem := &wire.Problem{}
		err = problem
		if json.Unmarshal(body, problem) != nil || problem.Code == "" {
			err = fmt.Errorf("%s answered %d, and not as qpacer does: check the server's URL", answer.Request.URL.Host, answer.StatusCode)
		}
	default:
		err = json.Unmarshal(body, &result)
		if err != nil {
			err = fmt.Errorf("%s does not answer as qpacer does (%w): check the server's URL", answer.Request.URL.Host, err)
		}
	}
	return result, err
}

// send moves on to the next server only where the request cannot have reached this one, so that no write is made twice.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	err := errors.New("no server is given")
	for _, server := range c.servers {
		var sent *http.Request
		sent, err = http.NewRequestWithContext(ctx, r.method, strings.TrimRight(server, "/")+r.target(), bytes.NewReader(r.body))
		if err != nil {
			return nil, err
		}
		sent.Header.Set("Authorization", "Bearer "+c.token)
		if r.contentType != "" {
			sent.Header.Set("Content-Type", r.contentType)
		}
		if r.IfAbsent {
			sent.Header.Set("If-None-Match", "*")
		}
		if r.IfRevision != 0 {
			sent.Header.Set("If-Match", strconv.Quote(strconv.FormatInt(r.IfRevision, 10)))
		}
		var answer *http.Response
		answer, err = c.http.Do(sent)
		if redirect, ok := errors.AsType[*wire.RedirectError](err); ok {
			return nil, redirect
		}
		if failed, ok := errors.AsType[*net.OpError](err); !ok || failed.Op != "dial" {
			return answer, err
		}
	}
	return nil, err
}
