package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-chi/chi/v5"

	"qpacer/control/auth"
	"qpacer/control/fleet"
	"qpacer/control/intent"
	"qpacer/control/query"
	"qpacer/internal/plumbing/httpx"
	"qpacer/rdma"
	"qpacer/store/record"
)

// call is an authenticated request. Its methods that read the path, the query or a header return no
// error, but record it. A handler reads all that its route takes, and then checks Err once.
type call struct {
	w http.ResponseWriter
	r *http.Request
	// ctx also ends if the database is lost.
	ctx context.Context
	// snapshot is the database at the start of the request, as the caller may see it.
	snapshot *fleet.Snapshot
	caller   auth.Caller
	*httpx.Query
	// forbidden is set once a tenant has asked for what is not its own.
	forbidden error
}

// Err returns the first fault in the request, or else what its caller may not ask for.
func (c *call) Err() error { return cmp.Or(c.Query.Err(), c.forbidden) }

// name reads a name from the path.
func (c *call) name(param string) string {
	name := chi.URLParam(c.r, param)
	if err := rdma.CheckName(name); err != nil {
		c.Refuse(param, "%v", err)
	}
	return name
}

// device reads a device's host and name from the path.
func (c *call) device() record.DeviceKey {
	return record.DeviceKey{Host: c.name("host"), Name: c.name("device")}
}

// qp reads a QP's device and number from the path.
func (c *call) qp() query.QPKey {
	key := c.device()
	text := chi.URLParam(c.r, "qpn")
	qpn, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		c.Refuse("qpn", "%.40q is not a QP's number: give it in decimal, such as 17", text)
	}
	return query.QPKey{DeviceKey: key, QPN: uint32(qpn)}
}

// write says who is writing, and reads dry_run.
func (c *call) write() intent.Write {
	return intent.Write{Actor: c.caller.Name, Tenant: c.caller.Tenant, DryRun: c.Bool("dry_run")}
}

// realWrite says who is writing, on a route that does not take dry_run.
func (c *call) realWrite() intent.Write { return intent.Write{Actor: c.caller.Name} }

// refuseUncheckedConditions refuses a write with an If-Match or If-None-Match that its route would not check.
// The write would otherwise go ahead whether or not the condition holds.
func (c *call) refuseUncheckedConditions() {
	if isRead(c.r) {
		return
	}

	onePolicy := strings.HasPrefix(c.r.URL.Path, "/v1/policies/")
	if c.r.Header.Get("If-Match") != "" && !onePolicy {
		c.Refuse("If-Match", "only a single policy has a revision: leave the header out")
	}

	tags := c.r.Header.Values("If-None-Match")
	mayCreate := c.r.Method == http.MethodPut || c.r.Method == http.MethodPost
	checked := onePolicy && mayCreate && slices.Equal(tags, []string{"*"})
	if len(tags) > 0 && !checked {
		c.Refuse("If-None-Match", "only a policy's PUT or rollback takes it, and only as *: leave the header out")
	}
}

// condition reads the headers that make a policy's write conditional.
func (c *call) condition() intent.Condition {
	return intent.Condition{
		IfMatch:  strings.Join(c.r.Header.Values("If-Match"), ","),
		IfAbsent: c.r.Header.Get("If-None-Match") == "*",
	}
}

// onByDefault reads a flag that is true if it is left out.
func (c *call) onByDefault(name string) bool {
	on := c.Bool(name)
	return on || !c.Has(name)
}

// decode checks the path and the query, and reads the body.
func decode[T any](c *call) (T, error) {
	if err := c.Err(); err != nil {
		return *new(T), err
	}
	return httpx.Decode[T](c.w, c.r)
}

// ok answers 200 with a result, unless getting it failed.
func ok[T any](c *call, result T, err error) error {
	if err != nil {
		return err
	}
	return httpx.JSON(c.w, http.StatusOK, result)
}

// noContent answers 204, unless the request failed.
func noContent(c *call, err error) error {
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}
