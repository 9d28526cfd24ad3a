package qptable

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"qpacer/agent/core"
	"qpacer/agent/linux/kernel"
	"qpacer/internal/rules"
	"qpacer/rdma"
)

var update = flag.Bool("update", false, "rewrite the scenarios' output")

// TestScenarios runs the commands in each file, and compares what happens with the indented lines. See testdata/README.md.
func TestScenarios(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("there are no scenarios")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			got := play(t, string(want))
			if *update {
				if err := os.WriteFile(file, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			} else if got != string(want) {
				t.Errorf("run with -update and read the diff. Got:\n%s", got)
			}
		})
	}
}

func play(t *testing.T, script string) string {
	s := &scenario{t: t}
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		s.output.WriteString(line)
		words := strings.Fields(line)
		if len(words) > 0 && words[0] != "#" {
			s.run(words[0], words[1:])
		}
	}
	return s.output.String()
}

// scenario stands in for the kernel, and for package linux, around a table.
type scenario struct {
	t      *testing.T
	output strings.Builder
	table  *Table
	// qps is the truth, by QP number. A QP's handle is its number plus handleOffset.
	qps map[uint32]*trueQP
}

const handleOffset = 100

// trueQP is a QP as the kernel has it.
type trueQP struct {
	kernel.QP
	holder   int
	lastVerb kernel.Verb
	// unlisted is set for a QP that only its handle shows, such as a parent process's.
	unlisted bool
}

func (q *trueQP) handle() Handle {
	return Handle{Descriptor: kernel.Descriptor{PID: q.holder}, Number: q.QPN + handleOffset}
}

var traits = rules.TraitsOf(rdma.BnxtRe)

func (s *scenario) say(format string, args ...any) { fmt.Fprintf(&s.output, "  "+format+"\n", args...) }

func (s *scenario) number(text string) uint32 {
	n, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		s.t.Fatal(err)
	}
	return uint32(n)
}

// arguments are a command's plain words, and its options of the form name=value.
type arguments struct {
	words   []string
	options map[string]string
}

func parseArguments(fields []string) arguments {
	args := arguments{options: map[string]string{}}
	for _, field := range fields {
		name, value, isOption := strings.Cut(field, "=")
		if isOption {
			args.options[name] = value
		} else {
			args.words = append(args.words, field)
		}
	}
	return args
}

func (s *scenario) run(command string, fields []string) {
	args := parseArguments(fields)
	switch command {
	case "device":
		s.table = New("boot", 1)
		s.table.SetTime(epoch)
		s.qps = map[uint32]*trueQP{}
	case "wait":
		pause, err := time.ParseDuration(args.words[0])
		if err != nil {
			s.t.Fatal(err)
		}
		s.table.SetTime(s.table.now.Add(pause))
	case "create":
		s.create(args)
	case "destroy":
		delete(s.qps, s.number(args.words[0]))
	case "send":
		s.qps[s.number(args.words[0])].SendPSN += s.number(args.words[1])
	case "verb":
		q := s.qps[s.number(args.words[0])]
		q.lastVerb.Stamp.At++
		q.lastVerb.Began = s.table.now
		q.lastVerb.Destroy = slices.Contains(args.words, "destroy")
	case "daemonize":
		s.daemonize(int(s.number(args.words[0])), int(s.number(args.words[1])))
	case "list":
		s.list()
	case "limit":
		s.limit(args)
	case "shows":
		s.shows(s.number(args.words[0]), s.number(args.words[1]))
	default:
		s.t.Fatalf("unknown command %q", command)
	}
}

func (s *scenario) create(args arguments) {
	option := func(name, byDefault string) string { return cmp.Or(args.options[name], byDefault) }
	q := &trueQP{holder: int(s.number(option("pid", "1"))), unlisted: slices.Contains(args.words, "unlisted")}
	q.QPN = s.number(args.words[0])
	q.Type = rdma.QPType(option("type", "RC"))
	q.State = rdma.QPState(option("state", "RTS"))
	q.Peer = s.number(option("peer", "7"))
	q.Thread = q.holder
	s.qps[q.QPN] = q
}

func (s *scenario) daemonize(parent, child int) {
	for _, q := range s.qps {
		if q.holder == parent {
			q.holder = child
			q.Thread = 0
		}
	}
	s.table.RecordExit(s.process(parent))
}

func (s *scenario) process(pid int) *Process {
	id := ProcessID{PID: pid}
	if known := s.table.Process(id); known != nil {
		return known
	}
	return s.table.RecordProcess(&Process{ProcessID: id}, ProcessReading{Name: rdma.Owner{PID: uint32(pid)}})
}

// handles returns those that a process holds.
func (s *scenario) handles(pid int) (handles []Handle) {
	for _, qpn := range slices.Sorted(maps.Keys(s.qps)) {
		if s.qps[qpn].holder == pid {
			handles = append(handles, s.qps[qpn].handle())
		}
	}
	return handles
}

// list makes a listing and does the upkeep that the table then asks for.
func (s *scenario) list() {
	listing := &Listing{Began: s.table.now, Found: map[uint32]kernel.QP{}}
	for qpn, q := range s.qps {
		if !q.unlisted {
			listing.Found[qpn] = q.QP
		}
	}
	owners := s.table.Owners(listing.Found)
	for _, reading := range owners.Unknown {
		owners.ByQPN[reading.QPN] = s.process(reading.Thread)
	}
	s.table.RecordListing(listing, owners.ByQPN, traits)
	s.search(listing)
	s.table.EndListing(listing)

	review := s.table.Review()
	for _, p := range review.Recheck {
		s.checkStamps(p)
	}
	for _, p := range review.Rematch {
		s.bind(p)
	}
	for p, qps := range s.table.Repairs(traits) {
		s.repair(p, qps)
	}

	reported := s.table.Report(nil, true)
	slices.SortFunc(reported, func(a, b core.QP) int { return cmp.Compare(a.QPN, b.QPN) })
	for _, qp := range reported {
		if qp.Unreachable != "" {
			s.say("QP %d is unreachable: %s", qp.QPN, qp.Unreachable)
		}
	}
}

func (s *scenario) search(listing *Listing) {
	search := s.table.PlanSearch(listing)
	if search == nil {
		return
	}
	const highestPID = 9
	var pids []int
	var handles []Handle
	for pid := range highestPID + 1 {
		if len(s.handles(pid)) > len(search.Owned[pid]) {
			pids = append(pids, pid)
			handles = append(handles, s.handles(pid)...)
		}
	}

	held := map[*Process][]*QP{}
	found := s.runMatching(s.table.PlanAdoption(search, pids, handles))
	for pid, qps := range Holders(found) {
		s.say("pid %d holds QPs %v", pid, numbersOf(qps))
		held[s.process(pid)] = qps
	}
	s.table.EndSearch(held)
}

func (s *scenario) repair(p *Process, qps []*QP) {
	slices.SortFunc(qps, func(a, b *QP) int { return cmp.Compare(a.QPN, b.QPN) })
	for _, q := range qps {
		repair := s.table.BeginRepair(q, rdma.Limit{})
		if repair != nil {
			s.say("repair QP %d", q.QPN)
			s.table.EndRepair(repair, s.applyWanted(p, q, noFailure))
		}
	}
}

func (s *scenario) checkStamps(p *Process) {
	stamps := map[Handle]kernel.Stamp{}
	for _, q := range s.qps {
		stamps[q.handle()] = q.lastVerb.Stamp
	}
	for _, bindings := range s.table.Bindings(p) {
		s.table.RecordStamps(bindings, stamps)
	}
}

func (s *scenario) bind(p *Process) {
	s.checkStamps(p)
	s.table.Reopen(p, []kernel.Descriptor{{PID: p.PID}})
	found := s.runMatching(s.table.PlanMatching(p, s.handles(p.PID)))
	for _, b := range found {
		s.say("bind QPs %v to handles %v", numbersOf(b.QPs), handleNumbers(b.Handles))
	}
	s.table.Bind(p, found)
}

func (s *scenario) runMatching(m *Matching) []*Binding {
	s.say("query handles %v", handleNumbers(m.Handles))
	for i, q := range m.QPs {
		if truth := s.qps[q.QPN]; truth != nil {
			m.Spans[i] = Span{Before: truth.QP, After: truth.QP}
		}
	}
	for i, h := range m.Handles {
		truth := s.qps[h.Number-handleOffset]
		m.LastVerbs[i] = truth.lastVerb
		if truth.lastVerb.Destroy {
			m.Dying++
		} else {
			m.Readings[i] = truth.Reading
		}
	}

	found, err := m.Bindings()
	if err != nil {
		s.say("no match: %v", err)
	}
	slices.SortFunc(found, func(a, b *Binding) int { return slices.Compare(numbersOf(a.QPs), numbersOf(b.QPs)) })
	return found
}

func (s *scenario) limit(args arguments) {
	q := s.table.qps[s.number(args.words[0])]
	failsAfter := noFailure
	if text, isSet := args.options["failsafter"]; isSet {
		failsAfter = int(s.number(text))
	}

	earlier := s.table.Want(q, rdma.Limit{RateKbps: s.number(args.words[1])})
	err := s.applyWanted(q.process, q, failsAfter)
	if err == nil {
		return
	}
	s.say("fails: %v", err)
	s.table.Withdraw(q, earlier, err)
	if errors.Is(err, Unmatched) {
		s.table.RecordUnmatched(q)
	}
}

const noFailure = -1

// applyWanted makes one attempt, in which the driver fails once failsAfter handles have got the limit.
func (s *scenario) applyWanted(p *Process, q *QP, failsAfter int) error {
	needsMatching, err := s.table.NeedsMatching(q)
	if err != nil {
		return err
	}
	if needsMatching {
		s.bind(p)
	}
	call, err := s.table.PlanCall(q)
	if err != nil {
		s.table.RecordTried(p)
		return err
	}
	if call == nil {
		s.say("no call is needed")
		return nil
	}

	if call.Wait > 0 {
		s.say("pause for %v", call.Wait)
	}
	s.say("set handles %v to %d", handleNumbers(call.Handles), call.Limit.RateKbps)
	s.table.BeginCall(call)
	if failsAfter != noFailure {
		return s.table.EndCall(call, failsAfter, rdma.EIO)
	}
	return s.table.EndCall(call, len(call.Handles), nil)
}

func (s *scenario) shows(qpn, kbps uint32) {
	readBack := s.table.ReadBack(qpn, rdma.ShaperState{Allocated: true, RateKbps: kbps}, true)
	s.say("the core is told %d, doubtful=%t", readBack.RateKbps, readBack.Doubtful)
}

func numbersOf(qps []*QP) (numbers []uint32) {
	for _, q := range qps {
		numbers = append(numbers, q.QPN)
	}
	slices.Sort(numbers)
	return numbers
}

func handleNumbers(handles []Handle) (numbers []uint32) {
	for _, h := range handles {
		numbers = append(numbers, h.Number)
	}
	slices.Sort(numbers)
	return numbers
}
