package fleet

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/stream"
	"qpacer/store/record"
)

// Apply returns the snapshot that follows from some changes. A row that cannot be read is marked so, and costs only itself.
// Devices whose tables are equal get one table from the decoder, which may be nil where that does not matter.
func (s *Snapshot) Apply(delta *record.Delta, decoder *stream.Decoder) *Snapshot {
	next := *s
	if delta.Policies != nil {
		written, deleted := s.policyChanges(delta.Policies, delta.Now)
		next = *s.withPolicies(written, deleted)
	}
	if delta.Tokens != nil {
		next.setTokens(delta.Tokens)
	}
	next.setGrantRecords(delta)
	next.Position = delta.Position
	if len(delta.Hosts)+len(delta.Answers) > 0 || delta.Remaining != nil {
		next.setHosts(delta, decoder)
	}
	return &next
}

// policyChanges compares the snapshot's policies with rows, which lists all that now exist, by name.
func (s *Snapshot) policyChanges(rows []record.Policy, now time.Time) (written []*Policy, deleted []string) {
	for _, row := range rows {
		old := s.Policy(row.Name)
		unchanged := row.Form == nil || old != nil && old.Revision == row.Revision
		if unchanged {
			continue
		}
		compiled, err := record.DecodePolicy(row.Name, row.Form, row.Revision)
		p := newPolicy(compiled)
		p.readAt = now
		if err != nil {
			p.Unreadable = fmt.Sprintf("%.200s", err)
		}
		written = append(written, p)
	}

	for _, p := range s.Policies {
		if _, found := find(rows, p.Name, func(row record.Policy) string { return row.Name }); !found {
			deleted = append(deleted, p.Name)
		}
	}
	return written, deleted
}

func (s *Snapshot) setGrantRecords(delta *record.Delta) {
	if delta.Remaining != nil {
		s.grantRecords = nil // the delta has them all, as some hosts may have gone
	}
	rows := make(map[string]*budget.GrantRecord, len(delta.GrantRecords))
	for _, row := range delta.GrantRecords {
		rows[row.Host] = row.GrantRecord
	}
	s.grantRecords = s.WithGrantRecords(rows).grantRecords
}

func (s *Snapshot) setTokens(tokens []record.Token) {
	s.Tokens = tokens
	s.bySecret = make(map[[sha256.Size]byte]*record.Token, len(tokens))
	for i := range tokens {
		if secret := tokens[i].SHA256; len(secret) == sha256.Size {
			s.bySecret[[sha256.Size]byte(secret)] = &tokens[i]
		}
	}
}

// setHosts applies the rows of hosts and devices, and then works out anew what follows from them.
func (s *Snapshot) setHosts(delta *record.Delta, decoder *stream.Decoder) {
	edits := drafts{s, make(map[string]*draft, len(delta.Hosts)+len(delta.Answers))}
	for _, row := range delta.Hosts {
		edits.host(row.Name).setRow(row, delta.Now)
	}
	for _, answer := range delta.Answers {
		edits.host(answer.Host).setAnswer(answer)
	}
	edits.setDevices(delta.Devices)
	edits.setTables(delta.QPs, decoder)
	edits.setRosters(delta.Rosters, decoder)

	hosts := slices.Clone(s.Hosts)
	if delta.Remaining != nil {
		s.grantChanges++
		hosts = edits.purge(hosts, delta.Remaining)
	}

	// New hosts are appended, so only the first known ones are sorted until the end.
	known := len(hosts)
	resolver := s.lazyResolver()
	selection := sync.OnceValue(s.newSelection)
	for name, h := range edits.hosts {
		h.finish(selection, resolver)
		mayMoveGrant := h.reselect || h.recount || !h.asksAlike(s.Host(name))
		if mayMoveGrant {
			s.grantChanges++
		}
		if i, found := find(hosts[:known], name, hostName); found {
			hosts[i] = &h.Host
		} else {
			hosts = append(hosts, &h.Host)
		}
	}
	if len(hosts) > known {
		slices.SortFunc(hosts, func(a, b *Host) int { return strings.Compare(a.Name, b.Name) })
	}
	s.Hosts = hosts
}
