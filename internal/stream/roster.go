package stream

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sort"
	"strings"

	"qpacer/rdma"
)

// Roster has the facts about a device's QPs that none of the host's policies looks at: their owners, their
// other labels and their peers. An agent leaves these out of its QPTable, so that a change of limits costs the same
// however many processes there are. It is stored in this form, so its CBOR keys never change their meaning.
//
// A nil Roster is empty. A Roster is never changed once it has been decoded.
type Roster struct {
	// Runs are in the order of their numbers.
	Runs    []RosterRun    `cbor:"1,keyasint,omitempty"`
	Members []RosterMember `cbor:"2,keyasint,omitempty"`
	// Text has each member's command name, a line feed and its labels. One string is a third the size of many.
	Text  string               `cbor:"3,keyasint,omitempty"`
	Peers map[uint32]rdma.Peer `cbor:"4,keyasint,omitempty"`
	// keys are those of the members' labels, in order.
	keys []string
}

// RosterRun is consecutive QPs of one member.
type RosterRun struct {
	_                    struct{} `cbor:",toarray"`
	First, Count, Member uint32
}

// end is the number after the run's last.
func (r RosterRun) end() uint32 { return r.First + r.Count }

// RosterMember is an owner with some labels. Its part of the roster's text begins where the last member's ends.
type RosterMember struct {
	_        struct{} `cbor:",toarray"`
	PID, End uint32
}

// RosterWriter makes a Roster.
type RosterWriter struct {
	roster Roster
	text   strings.Builder
}

// Member adds a member, and returns its index.
func (w *RosterWriter) Member(owner rdma.Owner, labels rdma.LabelSet) uint32 {
	w.text.WriteString(owner.Comm + "\n" + string(labels))
	w.roster.Members = append(w.roster.Members, RosterMember{PID: owner.PID, End: uint32(w.text.Len())})
	return uint32(len(w.roster.Members) - 1)
}

// QP adds a QP, whose number must be above all earlier ones. The peer may be nil.
func (w *RosterWriter) QP(qpn, member uint32, peer *rdma.Peer) {
	r := &w.roster
	n := len(r.Runs)
	continuesRun := n > 0 && r.Runs[n-1].Member == member && r.Runs[n-1].end() == qpn
	if continuesRun {
		r.Runs[n-1].Count++
	} else {
		r.Runs = append(r.Runs, RosterRun{First: qpn, Count: 1, Member: member})
	}
	if peer != nil {
		if r.Peers == nil {
			r.Peers = map[uint32]rdma.Peer{}
		}
		r.Peers[qpn] = *peer
	}
}

// Roster returns what has been added.
func (w *RosterWriter) Roster() *Roster {
	w.roster.Text = w.text.String()
	return &w.roster
}

// DecodeRoster reads a roster that a host sent or that was stored, and checks it.
func DecodeRoster(data []byte) (*Roster, error) {
	r, err := Decode[Roster](data)
	if err != nil {
		return nil, err
	}

	if err := r.readMembers(); err != nil {
		return nil, err
	}
	if err := r.checkRuns(); err != nil {
		return nil, err
	}
	return r, checkPeers(r.Peers)
}

// readMembers checks the members, and notes their labels' keys.
func (r *Roster) readMembers() error {
	var start uint32
	keys := map[string]bool{}
	for i, member := range r.Members {
		if member.End < start || int(member.End) > len(r.Text) {
			return errors.New("a roster's text is cut short")
		}
		owner, labels := r.member(uint32(i))
		start = member.End
		if !isComm(owner.Comm) || !isLabelSet(labels) {
			return errors.New("a QP's command name or labels are not valid")
		}
		for key := range labels.All {
			keys[key] = true
			if len(keys) > MaxGroupsPerHost {
				return tooLarge("a device's QPs may have %d label keys at most", MaxGroupsPerHost)
			}
		}
	}
	r.keys = slices.Sorted(maps.Keys(keys))
	return nil
}

func (r *Roster) checkRuns() error {
	var next uint64
	for _, run := range r.Runs {
		ordered := uint64(run.First) >= next
		next = uint64(run.First) + uint64(run.Count)
		inRange := run.Count > 0 && next <= maxQPN+1
		if !ordered || !inRange || int(run.Member) >= len(r.Members) {
			return fmt.Errorf("QP %d is out of order or range in the roster", run.First)
		}
	}
	return nil
}

// text returns a member's part of Text.
func (r *Roster) text(member uint32) string {
	switch member {
	case noMember:
		return ""
	case 0:
		return r.Text[:r.Members[0].End]
	}
	return r.Text[r.Members[member-1].End:r.Members[member].End]
}

func (r *Roster) member(at uint32) (rdma.Owner, rdma.LabelSet) {
	comm, labels, _ := strings.Cut(r.text(at), "\n")
	return rdma.Owner{PID: r.Members[at].PID, Comm: comm}, rdma.LabelSet(labels)
}

// from returns the runs that have QPs at or above a number.
func (r *Roster) from(qpn uint32) []RosterRun {
	first := sort.Search(len(r.Runs), func(i int) bool { return r.Runs[i].end() > qpn })
	return r.Runs[first:]
}

// Complete gives a QP of a table what the roster says of it.
func (r *Roster) Complete(qp rdma.QP) rdma.QP {
	if r == nil {
		return qp
	}
	if runs := r.from(qp.QPN); len(runs) > 0 && runs[0].First <= qp.QPN {
		var labels rdma.LabelSet
		qp.Owner, labels = r.member(runs[0].Member)
		qp.Labels = qp.Labels.With(labels)
	}
	if peer, ok := r.Peers[qp.QPN]; ok {
		qp.Peer = &peer
	}
	return qp
}

// noMember is the member of the QPs that the roster leaves out.
const noMember = ^uint32(0)

// memberSlot is a member's index in a list that begins with an item for noMember, which wraps round to 0.
func memberSlot(member uint32) uint32 { return member + 1 }

// pieces cuts a group's QPs into runs of one member each.
func (r *Roster) pieces(qpns QPNs, visit func(RosterRun)) {
	for i := 1; i < len(qpns); i += 2 {
		first := qpns[i-1]
		end := qpns[i-1] + qpns[i]
		for runs := r.from(first); first < end; {
			piece := RosterRun{First: first, Count: end - first, Member: noMember}
			if len(runs) > 0 && runs[0].First <= first {
				piece.Count = min(end, runs[0].end()) - first
				piece.Member = runs[0].Member
				runs = runs[1:]
			} else if len(runs) > 0 {
				piece.Count = min(end, runs[0].First) - first
			}
			visit(piece)
			first += piece.Count
		}
	}
}

// ByProcess yields runs of some QPs, each with its owner's process ID, or 0 if that is not known.
func (r *Roster) ByProcess(qpns QPNs) iter.Seq2[uint32, QPNs] {
	return func(yield func(uint32, QPNs) bool) {
		if r == nil {
			yield(0, qpns)
			return
		}
		more := true
		r.pieces(qpns, func(piece RosterRun) {
			var pid uint32
			if piece.Member != noMember {
				pid = r.Members[piece.Member].PID
			}
			more = more && yield(pid, QPNs{piece.First, piece.Count})
		})
	}
}

// Unfold returns a table whose groups also have the roster's labels under some sorted keys. A group is split
// where its QPs differ in those labels. The result is the same table if the roster has none of the keys.
func (r *Roster) Unfold(table *QPTable, keys []string) *QPTable {
	wanted := func(key string) bool {
		_, found := slices.BinarySearch(keys, key)
		return found
	}
	if r == nil || !slices.ContainsFunc(r.keys, wanted) {
		return table
	}

	// The new groups are numbered from 1. byLabels and byMember have the number of the last one that was used for
	// some labels, or for a member. Neither is cleared between the table's groups, as an old number is told by its size.
	unfolded := &QPTable{Peers: table.Peers}
	byLabels := map[rdma.LabelSet]int{}
	byMember := make([]int, len(r.Members)+1)
	for i := range table.Groups {
		group := &table.Groups[i]
		lastOld := len(unfolded.Groups)
		r.pieces(group.QPNs, func(piece RosterRun) {
			slot := memberSlot(piece.Member)
			if byMember[slot] <= lastOld {
				_, text, _ := strings.Cut(r.text(piece.Member), "\n")
				labels := rdma.LabelSet(text).Only(wanted)
				if byLabels[labels] <= lastOld {
					split := *group
					split.Labels = group.Labels.With(labels)
					split.QPNs = nil
					unfolded.Groups = append(unfolded.Groups, split)
					byLabels[labels] = len(unfolded.Groups)
				}
				byMember[slot] = byLabels[labels]
			}
			into := &unfolded.Groups[byMember[slot]-1]
			into.QPNs = into.QPNs.appendRun(piece.First, piece.Count)
		})
	}
	return unfolded
}
