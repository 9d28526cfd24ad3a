package api

import (
	"cmp"
	"context"
	"math"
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
	"qpacer/internal/rules"
	"qpacer/rdma"
	"qpacer/store/record"
	"qpacer/wire"
)

// call is an authenticated request. Its readers of the path and the query record what is wrong, and
// Err returns the first of that.
type call struct {
	w http.ResponseWriter
	r *http.Request
	// ctx also ends if the database is lost.
	ctx      context.Context
	snapshot *fleet.Snapshot
	caller   auth.Caller
	*httpx.Query
	// forbidden is set once a tenant has asked for what is not its own.
	forbidden error
}

// name reads a name from the path.
func (c *call) name(param string) string {
	name := chi.URLParam(c.r, param)
	if err := rdma.CheckName(name); err != nil {
		c.Refuse(param, "%v", err)
	}
	return name
}

func (c *call) device() record.DeviceKey {
	return record.DeviceKey{Host: c.name("host"), Name: c.name("device")}
}

func (c *call) qp() query.QPKey {
	key := c.device()
	text := chi.URLParam(c.r, "qpn")
	qpn, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		c.Refuse("qpn", "%.40q is not a QP's number: give it in decimal, such as 17", text)
	}
	return query.QPKey{DeviceKey: key, QPN: uint32(qpn)}
}

// write reads dry_run, for the routes that take it.
func (c *call) write() intent.Write {
	return intent.Write{Actor: c.caller.Name, Tenant: c.caller.Tenant, DryRun: c.Bool("dry_run")}
}

// realWrite is for the routes that do not.
func (c *call) realWrite() intent.Write { return intent.Write{Actor: c.caller.Name} }

// refuseConditions keeps a write from going ahead in spite of a condition that it would not check.
func (c *call) refuseConditions() {
	if c.r.Method == http.MethodGet || c.r.Method == http.MethodHead {
		return
	}
	if c.r.Header.Get("If-Match") != "" && !strings.HasPrefix(c.r.URL.Path, "/v1/policies/") {
		c.Refuse("If-Match", "only a single policy has a revision: leave the header out")
	}
	mayCreate := strings.HasPrefix(c.r.URL.Path, "/v1/policies/") && (c.r.Method == http.MethodPut || c.r.Method == http.MethodPost)
	if tags := c.r.Header.Values("If-None-Match"); len(tags) > 0 && (!mayCreate || !slices.Equal(tags, []string{"*"})) {
		c.Refuse("If-None-Match", "only a policy's PUT or rollback takes it, and only as *: leave the header out")
	}
}

func (c *call) condition() intent.Condition {
	return intent.Condition{IfMatch: strings.Join(c.r.Header.Values("If-Match"), ","), IfAbsent: c.r.Header.Get("If-None-Match") == "*"}
}

func (c *call) deviceSelector() rules.DeviceSelector {
	selector, err := rules.ParseDeviceSelector(c.deviceSelectorText())
	c.Check(err)
	return selector
}

// numberAfter reads the cursor of a list that runs from the highest number down.
func (c *call) numberAfter(page httpx.Page) int64 {
	if page.After == "" {
		return math.MaxInt64
	}
	number, err := strconv.ParseInt(page.After, 10, 64)
	if err != nil || number < 0 {
		c.BadCursor()
	}
	return number
}

// positionAfter reads the cursor of a list whose order is not that of a key, and so is a position.
func (c *call) positionAfter(page httpx.Page) int {
	position, err := strconv.Atoi(cmp.Or(page.After, "0"))
	if err != nil || position < 0 {
		c.BadCursor()
	}
	return position
}

// deviceAfter reads the cursor of a list of devices.
func (c *call) deviceAfter(after string) record.DeviceKey {
	host, name, ok := strings.Cut(after, "/")
	if after != "" && !ok {
		c.BadCursor()
	}
	return record.DeviceKey{Host: host, Name: name}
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

// window returns those of a sorted list's items that make a page, and one more if there is one.
func window[T any](page httpx.Page, sorted []T, key func(T) string) []T {
	i, found := slices.BinarySearchFunc(sorted, page.After, func(item T, after string) int { return strings.Compare(key(item), after) })
	if found && page.After != "" {
		i++
	}
	return sorted[i:min(len(sorted), i+page.Limit+1)]
}

// pageOf cuts a page from a whole sorted list.
func pageOf[T any](page httpx.Page, sorted []T, key func(T) string) wire.List[T] {
	return httpx.Paged(page, window(page, sorted, key), key)
}

// pageAt cuts a page from a whole list, at a position.
func pageAt[T any](page httpx.Page, items []T, position int) wire.List[T] {
	return httpx.Paged(page, items[min(position, len(items)):], func(T) string { return strconv.Itoa(position + page.Limit) })
}
