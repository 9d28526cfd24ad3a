package httpx

import (
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"qpacer/internal/timespec"
	"qpacer/wire"
)

// Query reads a request's query parameters. Read all that the route takes, then check Err, which
// also refuses any parameter that was not read.
type Query struct {
	values url.Values
	known  []string
	err    error
}

// ParseQuery starts reading a request's parameters.
func ParseQuery(r *http.Request) *Query {
	q := &Query{}
	var err error
	q.values, err = url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		q.err = wire.InvalidRequest.Errorf("the query is malformed (%.100s): percent-encode its values", err.Error())
	}
	return q
}

// Err returns the first fault in the parameters.
func (q *Query) Err() error {
	for _, name := range slices.Sorted(maps.Keys(q.values)) {
		if len(q.known) == 0 {
			return wire.InvalidRequest.Errorf("unknown query parameter %.80q: this route takes none", name).At(name)
		}
		if !slices.Contains(q.known, name) {
			return wire.InvalidRequest.Errorf("unknown query parameter %.80q: this route takes %s", name, strings.Join(q.known, ", ")).At(name)
		}
	}
	return q.err
}

// Refuse records a fault in a parameter.
func (q *Query) Refuse(name, format string, args ...any) {
	if q.err == nil {
		q.err = wire.InvalidRequest.Fieldf(name, format, args...)
	}
}

// Check records an error, if there is one, that names its parameter itself.
func (q *Query) Check(err error) {
	if q.err == nil && err != nil {
		q.err = wire.InvalidRequest.Wrap(err)
	}
}

// String returns a parameter, or "" if it is left out.
func (q *Query) String(name string) string {
	q.known = append(q.known, name)
	value := q.values.Get(name)
	if len(q.values[name]) > 1 {
		q.Refuse(name, "give it once")
	}
	if !isText(value) {
		q.Refuse(name, "remove the NUL bytes and other control characters")
		return ""
	}
	return value
}

func isText(value string) bool {
	return utf8.ValidString(value) && !strings.ContainsFunc(value, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
}

// Bool returns a flag. A bare name is true, so that "?dry_run" cannot store anything.
func (q *Query) Bool(name string) bool {
	text := q.String(name)
	if text == "" {
		return q.values.Has(name)
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		q.Refuse(name, "%.40q is neither true nor false: use one of those", text)
	}
	return value
}

// Int returns a whole number within bounds, or the fallback if it is left out.
func (q *Query) Int(name string, fallback, lowest, highest int) int {
	text := q.String(name)
	if text == "" {
		return fallback
	}
	value, err := strconv.Atoi(text)
	if err != nil || value < lowest || value > highest {
		q.Refuse(name, "%.40q is out of range: give a whole number from %d to %d", text, lowest, highest)
		return fallback
	}
	return value
}

// Duration returns a duration up to a limit, or 0 if it is left out.
func (q *Query) Duration(name string, longest time.Duration) time.Duration {
	text := q.String(name)
	if text == "" {
		return 0
	}
	value, err := timespec.ParseDuration(text)
	if err != nil || value > longest {
		q.Refuse(name, "%.40q is out of range: give a duration with its unit, such as 30s, of at most %s", text, longest)
	}
	return value
}

// Page is a request for part of a list.
type Page struct {
	Limit int
	// After is the key of the last item before the page, or "" for the first page.
	After string
	list  string
}

// Page reads limit and cursor. list names the collection, so that another's cursor is refused.
func (q *Query) Page(list string) Page {
	page := Page{Limit: q.Int("limit", wire.DefaultPageSize, 1, wire.MaxPageSize), list: list}
	if cursor := q.String("cursor"); cursor != "" {
		text, err := base64.RawURLEncoding.DecodeString(cursor)
		after, ours := strings.CutPrefix(string(text), list+":")
		if err != nil || !ours || after == "" || !isText(after) {
			q.BadCursor()
			return page
		}
		page.After = after
	}
	return page
}

// BadCursor records that the page's key is not one of this list's.
func (q *Query) BadCursor() {
	q.Refuse("cursor", `this list did not give it out: pass an answer's "next" unchanged, or leave it out`)
}

// Paged makes a page of the items that follow page.After. Pass more than page.Limit where there are more.
func Paged[T any](page Page, items []T, key func(T) string) wire.List[T] {
	if len(items) <= page.Limit {
		return wire.List[T]{Items: append([]T{}, items...)}
	}
	return wire.List[T]{Items: items[:page.Limit], Next: page.Cursor(key(items[page.Limit-1]))}
}

// Cursor returns the one for the page of the same list that follows a key.
func (p Page) Cursor(after string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(p.list + ":" + after))
}
