package inventory

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"qpacer/rdma"
)

const (
	qpnBits      = 24
	maxCommBytes = 64
	taskNameMax  = 15 // the longest name that Linux keeps for a process
)

var (
	qpKeys      = []string{"lqpn", "rqpn", "type", "subtype", "state", "rq-psn", "sq-psn", "path-mig-state", "pdn", "pid", "comm"}
	typePattern = regexp.MustCompile(`^[A-Z][A-Z0-9_]{0,31}$`)
)

func isQPKey(word string) bool { return slices.Contains(qpKeys, word) }

func (r *reader) readQP(d *device, c *record) error {
	qp, err := parseQP(c)
	if err != nil {
		return err
	}
	switch {
	case !typePattern.MatchString(string(qp.Type)):
		r.warn(c.line, "left out QP %d of %.64q, which has no type: the text may be cut short", qp.QPN, c.device)
		return nil
	case qp.State == "":
		r.warn(c.line, "the state of QP %d of %.64q stays unknown, as %.40q is not one", qp.QPN, c.device, c.value("state"))
	case !c.fromJSON && qp.Comm == "":
		r.warn(c.line, "QP %d of %.64q names no command: its owner has exited, or the line is cut short", qp.QPN, c.device)
	}
	port, _ := ParsePort(c.port) // zero for "-", a QP on no port
	first, repeated := d.listed[qp.QPN]
	switch {
	case !repeated:
		d.listed[qp.QPN] = listing{index: len(d.qps), port: port}
		d.qps = append(d.qps, qp)
	case first.port != port:
		r.warn(c.line, "left out QP %d of %.64q on port %d: another port has that number, and qpacer keeps one per device", qp.QPN, c.device, port)
	case !reflect.DeepEqual(d.qps[first.index], qp):
		r.warn(c.line, "QP %d of %.64q is listed otherwise above: kept the first", qp.QPN, c.device)
	}
	return nil
}

func parseQP(c *record) (rdma.QP, error) {
	// Past comm come the rest of its name and the driver's details, which need not be in pairs.
	for i := 0; !c.fromJSON && i < len(c.words) && !strings.EqualFold(c.words[i], "comm"); i += 2 {
		valueIsKey := i+1 < len(c.words) && isQPKey(c.words[i+1])
		if isNumeric(c.words[i]) || valueIsKey {
			return rdma.QP{}, brokenRecord(c, c.words[i])
		}
	}

	qpn, qpnErr := c.number("lqpn", qpnBits)
	peer, peerErr := c.optionalNumber("rqpn", qpnBits)
	pid, pidErr := c.optionalNumber("pid", 32)
	if err := cmp.Or(qpnErr, peerErr, pidErr); err != nil {
		return rdma.QP{}, err
	}
	qp := rdma.QP{QPN: qpn}
	qp.PID = pid
	if peer != 0 { // zero until the QP is connected
		qp.Peer = &rdma.Peer{QPN: peer}
	}
	qp.Type = rdma.QPType(strings.Clone(strings.ToUpper(c.value("type"))))
	qp.State, _ = rdma.ParseQPState(strings.Clone(c.value("state")))

	// A kernel module has no pid, or in old versions pid 0. Most versions put its name in brackets.
	comm := c.comm()
	qp.Kernel = qp.PID == 0 && comm != ""
	if qp.Kernel {
		comm = strings.Trim(comm, "[]")
	}
	qp.Comm = Printable(comm)
	if value := rdma.LabelValue(comm); !qp.Kernel && value != "" {
		qp.Labels = rdma.Labels{"comm": value}.Set()
	}
	return qp, nil
}

// number reads a key's value, which must fit in so many bits.
func (c *record) number(key string, bits int) (uint32, error) {
	n, err := strconv.ParseUint(c.value(key), 10, bits)
	if err != nil {
		return 0, lineError(c.line, "%s: %.40q is not a whole number of %d bits", key, c.value(key), bits)
	}
	return uint32(n), nil
}

// optionalNumber is number, and gives zero for a key that the record lacks.
func (c *record) optionalNumber(key string, bits int) (uint32, error) {
	if !c.has(key) {
		return 0, nil
	}
	return c.number(key, bits)
}

// comm returns the owner's name. In text it may hold spaces, and with -dd the driver's numbers follow it.
func (c *record) comm() string {
	start := c.find("comm")
	if start == 0 || c.fromJSON {
		return c.value("comm")
	}
	words := c.words[start:]
	if whole := strings.Join(words, " "); len(whole) <= taskNameMax {
		return whole
	}
	// The name ends before the first word that is followed by a number, which is the driver's first key.
	end := 1
	for end < len(words) && (end+1 == len(words) || !isNumeric(words[end+1])) {
		end++
	}
	return strings.Join(words[:end], " ")
}

// Printable makes a name safe to store and show. Any process can choose its own.
func Printable(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, name)
	return strings.Clone(strings.ToValidUTF8(name[:min(len(name), maxCommBytes)], ""))
}
