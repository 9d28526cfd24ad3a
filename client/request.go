package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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

// request is one call of the API, before a server has been chosen for it.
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

// params are query parameters. One whose value is "" is not sent.
type params map[string]string

func get(page Page, query params, path ...string) request {
	return request{method: http.MethodGet, path: path, query: query, page: page}
}

// write returns a request with a JSON body.
func write[T any](method string, body T, options Options, path ...string) request {
	text, _ := json.Marshal(body) // the API's own types, none of which can fail
	return request{method: method, path: path, Options: options, body: text, contentType: "application/json"}
}

// target returns the path and the query.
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
	if err != nil || answer.StatusCode == http.StatusNoContent {
		return result, err
	}

	if answer.StatusCode >= http.StatusMultipleChoices {
		return result, readProblem(answer, body)
	}
	if err := json.Unmarshal(body, &result); err != nil {
		return result, fmt.Errorf("%s does not answer as qpacer does (%w): check the server's URL", answer.Request.URL.Host, err)
	}
	return result, nil
}

// readProblem returns the error in an answer that tells of a failure.
func readProblem(answer *http.Response, body []byte) error {
	problem := &wire.Problem{}
	err := json.Unmarshal(body, problem)
	if err != nil || problem.Code == "" {
		return fmt.Errorf("%s answered %d, and not as qpacer does: check the server's URL", answer.Request.URL.Host, answer.StatusCode)
	}
	return problem
}

// send tries the servers in order. It moves on only from a server that it could not connect to, so that no write is made twice.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	lastErr := errors.New("no server is given")
	for _, server := range c.servers {
		answer, err := c.sendTo(ctx, server, r)
		failure, isNetwork := errors.AsType[*net.OpError](err)
		neverConnected := isNetwork && failure.Op == "dial"
		if !neverConnected {
			return answer, err
		}
		lastErr = err
	}
	return nil, lastErr
}

func (c *Client) sendTo(ctx context.Context, server string, r request) (*http.Response, error) {
	address := strings.TrimRight(server, "/") + r.target()
	sent, err := http.NewRequestWithContext(ctx, r.method, address, bytes.NewReader(r.body))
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
		sent.Header.Set("If-Match", fmt.Sprintf(`"%d"`, r.IfRevision))
	}

	answer, err := c.http.Do(sent)
	if redirect, isRedirect := errors.AsType[*wire.RedirectError](err); isRedirect {
		return nil, redirect // Its wrapper would read as a failure of the network.
	}
	return answer, err
}

// delete removes what a path names, and expects no answer.
func (c *Client) delete(ctx context.Context, path ...string) error {
	_, err := do[struct{}](ctx, c, request{method: http.MethodDelete, path: path})
	return err
}
