package inventory

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"qpacer/rdma"
)

// record is one entry of rdma's output: in text, what follows "link DEVICE/PORT", and in JSON, an object.
type record struct {
	line         int
	device, port string
	// words are keys and their values in turn, as long as the text is whole.
	words    []string
	fromJSON bool
}

// recordKind says which command of rdma printed a record.
type recordKind int

const (
	portCountersRecord recordKind = iota
	qpRecord
	qpCountersRecord // rdma statistic qp
	deviceRecord     // rdma dev
	otherRecord
)

const (
	maxQPWords     = 64
	maxRecordWords = maxQPWords + 2*MaxPortCounters
)

// otherKeys start the records of "rdma link", "rdma resource show cm_id" and "rdma statistic mode".
var otherKeys = []string{"state", "subnet_prefix", "lid", "netdev", "qp-type", "mode", "supported", "optional-counters", "supported optional-counters"}

// openRecord returns nil unless the words start a record.
func openRecord(line int, text string, words []string) *record {
	if heading := rdmaDevHeading.FindStringSubmatch(text); heading != nil {
		return &record{line: line, device: heading[1], words: words[2:]}
	}
	if len(words) < 2 || !strings.EqualFold(words[0], "link") {
		return nil
	}
	device, port, ok := strings.Cut(words[1], "/")
	if !ok {
		return nil
	}
	return &record{line: line, device: device, port: port, words: words[2:]}
}

// kind goes by the first key in text, where rdma's order is kept, and by any key in JSON.
func (c *record) kind() recordKind {
	if len(c.words) == 0 {
		return portCountersRecord
	}
	first := strings.ToLower(c.words[0])
	switch {
	case c.port == "" && c.has("node_type"):
		return deviceRecord
	case c.fromJSON && c.has("cntn"), first == "cntn":
		return qpCountersRecord
	case c.fromJSON && c.has("lqpn"), first == "lqpn":
		if c.has("ps") { // a connection manager's id, which names its QP too
			return otherRecord
		}
		return qpRecord
	case c.fromJSON && (c.port == "" || slices.ContainsFunc(otherKeys, c.has)), slices.Contains(otherKeys, first):
		return otherRecord
	}
	return portCountersRecord
}

// find returns the index of a key's value in words, or zero if the key is missing. It is for rdma's own keys, which come
// before any counters or driver's details.
func (c *record) find(key string) int {
	for i := 0; i+1 < min(len(c.words), maxQPWords); i += 2 {
		if strings.EqualFold(c.words[i], key) {
			return i + 1
		}
		if !c.fromJSON && strings.EqualFold(c.words[i], "comm") {
			break // a command's name may hold spaces, and only the driver's details follow it
		}
	}
	return 0
}

func (c *record) has(key string) bool { return c.find(key) > 0 }

// value returns "" for a key that the record lacks.
func (c *record) value(key string) string {
	if i := c.find(key); i > 0 {
		return c.words[i]
	}
	return ""
}

// continuesWith reports whether a line belongs to the record, through -p or through wrapping.
func (c *record) continuesWith(words []string) bool {
	if isPrompt(words) {
		return false
	}
	switch c.kind() {
	case qpRecord:
		isOpen := len(c.words) < maxQPWords && !c.has("comm")
		awaitsValue := len(c.words)%2 == 1
		return isOpen && (awaitsValue || slices.ContainsFunc(words, isQPKey))
	case portCountersRecord, qpCountersRecord:
		return isCounterLine(words)
	default:
		return false
	}
}

func (c *record) extend(words []string) error {
	c.words = append(c.words, words...)
	return c.checkSize()
}

func (c *record) checkSize() error {
	if len(c.words) > maxRecordWords {
		return lineError(c.line, "the entry for %.64q is too long: a port may have %d counters", c.device, MaxPortCounters)
	}
	return nil
}

// isCounterLine reports whether about every other word is a number.
func isCounterLine(words []string) bool {
	numbers := 0
	for _, word := range words {
		if strings.HasSuffix(word, ":") {
			return false
		}
		if isNumeric(word) {
			numbers++
		}
	}
	// Wrapping can leave a name without its value, but one number among many words is prose.
	if numbers <= 1 {
		return numbers == 1 && len(words) <= 3
	}
	return len(words) <= 2*numbers+2
}

// isNumeric reports whether a word begins as a number does.
func isNumeric(word string) bool {
	word = strings.TrimPrefix(word, "-")
	return word != "" && word[0] >= '0' && word[0] <= '9'
}

func (r *reader) closeRecord() error {
	c := r.record
	if c == nil {
		return nil
	}
	r.record = nil
	return r.readRecord(c)
}

func (r *reader) readRecord(c *record) error {
	kind := c.kind()
	if kind == otherRecord {
		return nil
	}
	if err := c.checkSize(); err != nil {
		return err
	}
	d, err := r.device(c.line, c.device)
	if err != nil {
		return err
	}
	switch kind {
	case qpRecord:
		return r.readQP(d, c)
	case portCountersRecord:
		return r.readCounters(d, c)
	case deviceRecord:
		d.listedAsSMI = strings.EqualFold(c.value("type"), "smi")
		d.fillFirmware(c.value("fw"))
		return d.fillGUID(c.line, c.value("node_guid"))
	default:
		r.warn(c.line, `left out counters that cover only some QPs: a port's totals come from "rdma statistic show"`)
		return nil
	}
}

func (r *reader) readCounters(d *device, c *record) error {
	port, ok := ParsePort(c.port)
	if !ok {
		return lineError(c.line, "%.40q is not a port: ports run from 1 to %d", c.port, maxPort)
	}
	counters := make(map[string]uint64, len(c.words)/2)
	for pair := range slices.Chunk(c.words, 2) {
		name := pair[0]
		switch {
		case len(pair) == 1 && !isNumeric(name):
			r.warn(c.line, "left out the counter %.64q, which has no value: the text may be cut short", name)
		case !c.fromJSON && (isNumeric(name) || !isNumeric(pair[1])):
			return brokenRecord(c, name)
		default:
			r.readCounter(c.line, counters, name, pair[1])
		}
	}
	switch {
	case len(counters) > MaxPortCounters:
		return lineError(c.line, "port %d of %.64q has more than %d counters", port, c.device, MaxPortCounters)
	case len(counters) == 0:
		r.warn(c.line, "port %d of %.64q has no counters", port, c.device)
		return nil
	case d.counters[port] != nil && !maps.Equal(d.counters[port], counters):
		r.warn(c.line, "port %d of %.64q has other counters above: kept these", port, c.device)
	}
	d.counters[port] = counters
	return nil
}

func (r *reader) readCounter(line int, into map[string]uint64, name, text string) {
	value, err := strconv.ParseUint(text, 10, 64)
	before, repeated := into[name]
	switch {
	case rdma.CheckCounterName(name) != nil:
		r.warn(line, "left out the counter %.80q: a name has up to 64 printable ASCII characters", name)
	case err != nil:
		r.warn(line, "left out the counter %s, as %.40q is not a whole number of 64 bits", name, text)
	case repeated && before != value:
		r.warn(line, "the counter %s is both %d and %d: kept the first", name, before, value)
	default:
		into[strings.Clone(name)] = value
	}
}

func brokenRecord(c *record, near string) error {
	return lineError(c.line, "names and values are out of step at %.64q, as when a terminal breaks long lines: redirect the output of rdma to a file", near)
}
