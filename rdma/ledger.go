package rdma

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strings"
)

// Ledger turns raw readings, which wrap and reset, into totals that only grow. A gauge keeps its last
// reading. The zero Ledger is empty.
type Ledger struct {
	// Names are those of every reading so far.
	Names CounterNames
	// Accounts has three unsigned varints for each name: an Account's Raw, Carried and State.
	Accounts []byte
	// ResetAt is when the device last restarted its counters, where that is known.
	ResetAt int64
}

// Account is the state of one counter. It outlasts a gap, so that counting goes on where it stopped.
type Account struct {
	Raw     uint64
	Carried uint64 // what wraps and resets took: the total is Raw + Carried
	State   AccountState
}

// AccountState says what the last reading had of a counter. Its values are stored.
type AccountState uint8

// The states.
const (
	Present AccountState = iota
	Absent
	// Zeroed is a counter that fell to zero. Firmware sometimes answers with zeros, so its account
	// keeps the value before that until a later reading tells.
	Zeroed
)

func (a Account) appendTo(accounts []byte) []byte {
	accounts = binary.AppendUvarint(accounts, a.Raw)
	accounts = binary.AppendUvarint(accounts, a.Carried)
	return append(accounts, byte(a.State))
}

// LedgerOf packs accounts. A Counter with no Name only opens a port, and its account is ignored.
func LedgerOf(accounts map[Counter]Account, resetAt int64) Ledger {
	lines := slices.SortedFunc(maps.Keys(accounts), Counter.compare)
	l := Ledger{Names: namesOf(slices.Values(lines)), ResetAt: resetAt}
	for _, line := range lines {
		if line.Name != "" {
			l.Accounts = accounts[line].appendTo(l.Accounts)
		}
	}
	return l
}

// lines yields each line of Names with its account. A line that opens a port has the zero account.
func (l *Ledger) lines(yield func(Counter, Account) bool) {
	accounts := varints(l.Accounts)
	for line := range l.Names.lines {
		var account Account
		if line.Name != "" {
			account = Account{accounts.next(), accounts.next(), AccountState(accounts.next())}
		}
		if !yield(line, account) {
			return
		}
	}
}

// Record takes a reading whose names have passed Check. resetAt is when the device is last known to have
// restarted its counters, or 0.
func (l *Ledger) Record(driver Driver, reading Reading, resetAt int64) {
	wasReset := resetAt != 0 && resetAt != l.ResetAt
	values := varints(reading.Values)
	accounts := make([]byte, 0, max(len(l.Accounts)+8, 3*len(reading.Values)/2))
	enter := func(name string, account Account, present bool) {
		if wasReset {
			account.Carried = account.total()
			account.Raw = 0
		}
		if present {
			account.take(driver, name, values.next())
		} else {
			account.State = Absent
		}
		accounts = account.appendTo(accounts)
	}

	// Nearly every reading has the names of the last, and then there is nothing to match up.
	if l.Names == "" || l.Names == reading.Names {
		l.Names = reading.Names
		for line, account := range l.lines {
			if line.Name != "" {
				enter(line.Name, account, true)
			}
		}
	} else {
		l.Names = l.merge(reading.Names, enter)
	}
	l.Accounts = accounts
	l.ResetAt = resetAt
}

// merge visits the counters of the ledger and of a reading in order, and returns the names of both.
func (l *Ledger) merge(names CounterNames, visit func(name string, account Account, read bool)) CounterNames {
	var lines []Counter
	add := func(line Counter, account Account, read bool) {
		lines = append(lines, line)
		if line.Name != "" {
			visit(line.Name, account, read)
		}
	}
	unread := slices.Collect(names.lines)
	for line, account := range l.lines {
		for ; len(unread) > 0 && unread[0].compare(line) < 0; unread = unread[1:] {
			add(unread[0], Account{}, true)
		}
		read := len(unread) > 0 && unread[0].compare(line) == 0
		if read {
			line = unread[0] // a port's role may have changed
			unread = unread[1:]
		}
		add(line, account, read)
	}
	for _, line := range unread {
		add(line, Account{}, true)
	}
	return namesOf(slices.Values(lines))
}

// take records a raw value, and carries over what a wrap or a reset has taken from the counter.
func (a *Account) take(driver Driver, name string, raw uint64) {
	wasZeroed := a.State == Zeroed
	a.State = Present
	switch {
	case raw >= a.Raw || IsGauge(name):
	// Traffic may read zero for any time. To come back above its old count after a real reset, it would have
	// to pass all of that between two readings, so taking that for no reset loses one interval at most.
	case raw == 0 && (!wasZeroed || countsTraffic(name)):
		a.State = Zeroed
		raw = a.Raw
	default:
		a.Carried = saturatingAdd(a.Carried, lost(driver, name, a.Raw, raw))
	}
	a.Raw = raw
}

// lost is what a counter dropped in falling from before to after. A 32-bit counter is taken to have
// wrapped if that needs less than half its range; any other fall is a reset.
func lost(driver Driver, name string, before, after uint64) uint64 {
	narrow := driver == Mlx5 && slices.Contains(mlx5QCounters, strings.TrimPrefix(name, "vport_"))
	if narrow && before <= math.MaxUint32 && before-after > math.MaxInt32 {
		return 1 << 32
	}
	return before
}

func (a Account) total() uint64 { return saturatingAdd(a.Raw, a.Carried) }

func saturatingAdd(a, b uint64) uint64 { return a + min(b, math.MaxUint64-a) }

// Totals returns the counters that the last reading had.
func (l *Ledger) Totals() Counters {
	totals := Counters{Device: map[string]uint64{}, Ports: []PortCounters{}}
	port := &PortCounters{Counters: totals.Device}
	for line, account := range l.lines {
		switch {
		case line.Name == "":
			totals.Ports = append(totals.Ports, PortCounters{Port: line.Port, Role: line.Role, Counters: map[string]uint64{}})
			port = &totals.Ports[len(totals.Ports)-1]
		case account.State == Absent:
		case IsGauge(line.Name): // a reset, or an earlier release, may have carried its value
			port.Counters[line.Name] = account.Raw
		default:
			port.Counters[line.Name] = account.total()
			if account.State != Zeroed && IsSaturated(line.Name, account.Raw) {
				port.Saturated = append(port.Saturated, line.Name)
			}
		}
	}
	for i := range totals.Ports {
		port := &totals.Ports[i]
		port.XmitBytes = dataBytes(port.Counters, PortXmitData)
		port.RcvBytes = dataBytes(port.Counters, PortRcvData)
	}
	return totals
}

// dataBytes converts a counter of port data to bytes. It returns nil if the port lacks that counter.
func dataBytes(values map[string]uint64, name string) *uint64 {
	units, ok := values[name]
	if !ok {
		return nil
	}
	return new(min(units, math.MaxUint64/portDataUnit) * portDataUnit)
}
