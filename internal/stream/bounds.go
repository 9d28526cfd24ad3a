package stream

import (
	"cmp"
	"errors"
	"fmt"

	"qpacer/internal/budget"
)

// A host's report is bounded by what it takes once decoded, which can be hundreds of times its size.
const (
	// MaxReportBytes bounds one report. Past any of these bounds, only its outline is taken.
	MaxReportBytes = 32 << 20
	// MaxStoredBytes bounds the encoded QP tables, rosters, counters and rates of all of a host's devices, with its bid.
	MaxStoredBytes = 16 << 20
	// MaxGroupsPerHost bounds a host's kinds of QP.
	MaxGroupsPerHost = 1 << 16
	// MaxEntriesPerHost bounds its QPs' peers and label keys, together with the policies that its kinds of QP match besides their winners.
	MaxEntriesPerHost = 1 << 19

	// These bound the items of all lists and maps, in a report and in one of its tables.
	maxReportItems = 1 << 19
	maxTableItems  = 2*MaxQPsPerDevice + MaxGroupsPerHost + MaxEntriesPerHost
)

// ErrTooLarge marks a report that may be sound, but is past one of these bounds.
var ErrTooLarge = errors.New("the report is too large")

// ErrLongReport is the ErrTooLarge of a report that takes more than MaxReportBytes.
var ErrLongReport = tooLarge("it may take %d MiB at most", MaxReportBytes>>20)

func tooLarge(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrTooLarge, fmt.Sprintf(format, args...))
}

// Load is what some devices' QPs and counters cost a server.
// Its fields are bounded by MaxStoredBytes, MaxGroupsPerHost and MaxEntriesPerHost.
type Load struct{ Bytes, Groups, Entries int }

// Load measures a table with its roster, whose encoded size is bytes. It counts them as they would be if
// Roster.Unfold moved every label into the table, since a new policy can make a server do that.
func (t *QPTable) Load(roster *Roster, bytes int) Load {
	roster = cmp.Or(roster, &Roster{})
	load := Load{Entries: len(t.Peers) + len(roster.Peers) + len(roster.keys)}

	// Each pair of a group and a member counts once. lastGroup has, by memberSlot, the number of the
	// last group in which the member was counted. Groups are numbered from 1.
	lastGroup := make([]int, len(roster.Members)+1)
	for i := range t.Groups {
		group := &t.Groups[i]
		roster.pieces(group.QPNs, func(piece RosterRun) {
			slot := memberSlot(piece.Member)
			if lastGroup[slot] == i+1 {
				return
			}
			lastGroup[slot] = i + 1
			load.Bytes += len(group.Labels) + len(roster.text(piece.Member))
			load.Groups++
			load.Entries += len(group.Others)
		})
	}
	load.Bytes = max(load.Bytes, bytes)
	return load
}

// Plus returns the sum of two loads.
func (l Load) Plus(other Load) Load {
	return Load{l.Bytes + other.Bytes, l.Groups + other.Groups, l.Entries + other.Entries}
}

// Check accepts a load that one host may have.
func (l Load) Check() error {
	switch {
	case l.Bytes > MaxStoredBytes:
		return tooLarge("a host's QPs, counters, rates and bid may take %d MiB at most", MaxStoredBytes>>20)
	case l.Groups > MaxGroupsPerHost:
		return tooLarge("a host may have %d kinds of QP at most", MaxGroupsPerHost)
	case l.Entries > MaxEntriesPerHost:
		return tooLarge("a host may have %d peers, label keys and losing policies at most", MaxEntriesPerHost)
	}
	return nil
}

// CheckBid accepts a bid from a host with this load. Each use is some kind of QP's place in a budget. The
// margin is for QPs that have come or gone between the bid and the tables.
func (l Load) CheckBid(bid *budget.Bid) error {
	most := budget.MaxDraws * (l.Groups + budget.MaxPoolsPerHost)
	if len(bid.Uses) > most {
		return tooLarge("a host with %d kinds of QP may bid in %d pools and shares at most", l.Groups, most)
	}
	return nil
}

// DecodeReport reads a host's message.
func DecodeReport(data []byte) (*Report, error) {
	if len(data) > MaxReportBytes {
		return nil, ErrLongReport
	}
	if err := checkItems(data, maxReportItems); err != nil {
		return nil, err
	}
	return Decode[Report](data)
}

// CheckTableSize refuses an encoded table that is too large to decode.
func CheckTableSize(data []byte) error {
	if err := checkItems(data, maxTableItems); err != nil {
		return err
	}
	if len(data) <= MaxGroupsPerHost {
		return nil // each group takes at least a byte
	}

	table, err := Decode[unreadTable](data)
	if err != nil {
		return err
	}
	return Load{Bytes: len(data), Groups: len(table.Groups)}.Check()
}

// unreadTable is a QPTable of which only the number of groups is decoded.
type unreadTable struct {
	Groups []unread `cbor:"1,keyasint"`
}

// unread stands for a value that is skipped. It accepts any CBOR, and takes no memory.
type unread struct{}

func (*unread) UnmarshalCBOR([]byte) error { return nil }

// structPairs is more fields than any of our structs has. A longer map is a Go map, and costs by its pairs.
const structPairs = 32

// checkItems counts the items of all lists and maps, for which the decoder would make room before it
// had looked at one. It reads only the heads, and leaves other faults to the decoder.
func checkItems(data []byte, most uint64) error {
	for items := uint64(0); len(data) > 0; {
		head, err := readHead(data)
		if err != nil {
			return err
		}
		data = data[head.size:]
		isGoMap := head.major == cborMap && head.count > structPairs
		switch {
		case head.major == cborBytes || head.major == cborText:
			data = data[min(head.count, uint64(len(data))):]
		case head.major == cborArray || isGoMap:
			if head.count > most-items {
				return tooLarge("its lists may have %d items at most", most)
			}
			items += head.count
		}
	}
	return nil
}
