package httpx

import (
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
	// known are the names that the route has read so far.
	known []string
	// err is the first fault found in a value.
	err error
}

// ParseQuery starts reading a request's parameters.
func ParseQuery(r *http.Request) *Query {
	values, err := url.ParseQuery(r.URL.RawQuery)
	q := &Query{values: values}
	if err != nil {
		q.err = wire.InvalidRequest.Errorf("the query is malformed (%.100s): percent-encode its values", err.Error())
	}
	return q
}

// Err returns an unknown parameter if there is one, and else the first fault in a value.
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

// Has reports whether a parameter is given, even with no value. It does not count as reading it.
func (q *Query) Has(name string) bool { return q.values.Has(name) }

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

// isText reports whether a value is UTF-8 with no control characters but white space.
func isText(value string) bool {
	isBanned := func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }
	return utf8.ValidString(value) && !strings.ContainsFunc(value, isBanned)
}

// Bool returns a flag. A bare name is true, so that "?dry_run" cannot store anything.
func (q *Query) Bool(name string) bool {
	text := q.String(name)
	if text == "" {
		return q.Has(name)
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
