package api

import (
	"fmt"
	"io"
	"strconv"
	"strings"
)

// The fleet's metrics are written in Prometheus' text format here, and not by its library. A thousand hosts have half a
// million series, and the library makes, sorts and checks several objects for each, which takes most of a scrape's time.

// metric describes one family of series.
type metric struct {
	name, help string
	// kind is gauge or counter.
	kind   string
	labels []string
}

// gauge declares a metric that may fall, and puts qpacer_ before its name.
func gauge(name, help string, labels ...string) *metric {
	return &metric{name: "qpacer_" + name, help: help, kind: "gauge", labels: labels}
}

// counter is gauge for a metric that only rises.
func counter(name, help string, labels ...string) *metric {
	return &metric{name: "qpacer_" + name, help: help, kind: "counter", labels: labels}
}

// exposition is the text of one scrape. The format wants each metric's series together, so it keeps them apart until they are sent.
type exposition struct {
	// metrics are those that have series, in the order of their first.
	metrics []*metric
	unsent  map[*metric]*[]byte
}

func newExposition() *exposition { return &exposition{unsent: map[*metric]*[]byte{}} }

// labelEscapes are all that the format has for a label's value.
var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// add adds a series, with a value for each of the metric's labels.
func (e *exposition) add(m *metric, value float64, labelValues ...string) {
	unsent := e.unsent[m]
	if unsent == nil {
		unsent = new(fmt.Appendf(nil, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n", m.name, m.help, m.kind))
		e.unsent[m] = unsent
		e.metrics = append(e.metrics, m)
	}

	text := append(*unsent, m.name...)
	separator := "{"
	for i, name := range m.labels {
		text = appendAll(text, separator, name, `="`, labelEscapes.Replace(labelValues[i]), `"`)
		separator = ","
	}
	if len(m.labels) > 0 {
		text = append(text, '}')
	}
	text = append(text, ' ')
	text = strconv.AppendFloat(text, value, 'g', -1, 64)
	*unsent = append(text, '\n')
}

func appendAll(text []byte, parts ...string) []byte {
	for _, part := range parts {
		text = append(text, part...)
	}
	return text
}

// send writes the series that one metric has so far. No other metric may be sent until this one has no more.
func (e *exposition) send(out io.Writer, m *metric) error {
	unsent := e.unsent[m]
	if unsent == nil {
		return nil
	}
	_, err := out.Write(*unsent)
	*unsent = (*unsent)[:0]
	return err
}

// sendRest writes all that has not been sent.
func (e *exposition) sendRest(out io.Writer) error {
	for _, m := range e.metrics {
		if err := e.send(out, m); err != nil {
			return err
		}
	}
	return nil
}
