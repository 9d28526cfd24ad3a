package core_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"qpacer/agent/core"
	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

var update = flag.Bool("update", false, "rewrite the scenarios' expected output")

// A scenario is commands, one a line, each followed by its indented output. testdata/README.md lists them.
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
			s := &scenario{T: t}
			for line := range strings.Lines(string(want)) {
				if strings.HasPrefix(line, " ") {
					continue
				}
				s.out.WriteString(line)
				if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
					s.do(words[0], parseArguments(words[1:]))
					s.settle()
				}
			}
			if *update {
				want = []byte(s.out.String())
				s.must(os.WriteFile(file, want, 0o644))
			}
			gotLines := strings.Split(s.out.String(), "\n")
			wantLines := strings.Split(string(want), "\n")
			for i := range gotLines {
				if i >= len(wantLines) || gotLines[i] != wantLines[i] {
					t.Fatalf("%s:%d: got %q. Run with -update, and read the diff", file, i+1, gotLines[i])
				}
			}
		})
	}
}

type arguments struct {
	words   []string
	options map[string]string
}

func parseArguments(words []string) arguments {
	a := arguments{options: map[string]string{}}
	for _, word := range words {
		if key, value, isOption := strings.Cut(word, "="); isOption {
			a.options[key] = value
		} else {
			a.words = append(a.words, word)
		}
	}
	return a
}

func (a arguments) has(word string) bool { return slices.Contains(a.words, word) }

func number(text string) uint32 {
	n, _ := strconv.ParseUint(text, 10, 32)
	return uint32(n)
}

type scenario struct {
	*testing.T
	out strings.Builder
	world
}

func (s *scenario) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scenario) say(format string, args ...any) { fmt.Fprintf(&s.out, "  "+format+"\n", args...) }

func (s *scenario) rate(text string) rdma.Kbps {
	if text == "" || text == policy.Unlimited {
		return 0
	}
	rate, err := rdma.ParseRate(text)
	s.must(err)
	return rate
}

func (s *scenario) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	s.must(err)
	return d
}

func (s *scenario) qp(a arguments) *fakeQP { return s.device.qps[number(a.words[0])] }

func (s *scenario) do(command string, a arguments) {
	switch command {
	case "device":
		var slots *uint32
		if text := a.options["slots"]; text != "" {
			slots = new(number(text))
		}
		s.world = newWorld(newFake(rdma.Driver(a.words[0]), slots), rdma.Source(cmp.Or(a.options["source"], "simulated")))
		s.device.unreadable = a.has("unreadable")
	case "create":
		s.create(a)
	case "kill":
		for _, q := range s.device.sorted() {
			if q.PID == number(a.options["pid"]) {
				delete(s.device.qps, q.QPN)
			}
		}
	case "destroy":
		q := s.qp(a)
		delete(s.device.qps, q.QPN)
		s.host.Destroyed("d", q.key())
	case "enter":
		s.device.enter(s.qp(a), rdma.QPState(a.words[1]))
		s.tell(s.qp(a), a)
	case "reconnect":
		q := s.qp(a)
		q.limit = rdma.Limit{}
		q.doubtful = true
	case "verb":
		s.verb(a)
	case "list":
		s.listAs(a)
	case "policy":
		s.policy(a)
	case "delete":
		delete(s.policies, a.words[0])
		s.push()
	case "grant":
		s.grant = s.rate(a.words[0])
		s.push()
	case "time":
		deliver(s.host, s.now, &stream.Push{Now: databaseEpoch.Add(s.now.Elapsed + s.duration(a.words[0]))})
	case "fail":
		s.fail(a)
	case "heal":
		clear(s.faults)
	case "hang":
		s.hanging[number(a.options["pid"])] = true
	case "overdue":
		for _, batch := range s.held {
			s.host.Stalled(batch)
		}
	case "resume":
		clear(s.hanging)
		for _, batch := range s.held {
			s.carryOut(batch)
		}
		s.held = nil
	case "reset":
		s.device.resetFirmware()
		if !a.has("untold") {
			s.host.Reset(s.now, "d")
		}
	case "replace":
		s.device.description.NodeGUID = "0200:00ff:fe00:0002"
		s.device.resetFirmware()
	case "vanish":
		s.host.Discovered(s.now, nil)
	case "discover":
		found := s.device.description
		found.Name = cmp.Or(a.options["name"], found.Name)
		s.host.Discovered(s.now, []rdma.Device{found})
	case "restart":
		s.restartAs(a)
	case "wait":
		s.wait(s.duration(a.words[0]))
	case "send":
		s.send(a)
	case "measure":
		s.measure(a)
	case "show":
		s.show()
	case "peak":
		s.say("the limits have added up to %s at most", s.device.highestSum)
	default:
		s.Fatalf("%q is no command", command)
	}
}

func (s *scenario) create(a arguments) {
	first, last, _ := strings.Cut(a.words[0], "-")
	for qpn := number(first); qpn <= number(cmp.Or(last, first)); qpn++ {
		qp := rdma.QP{QPN: qpn, State: rdma.QPState(cmp.Or(a.options["state"], "RTS")), Owner: rdma.Owner{PID: number(a.options["pid"])}}
		qp.Class = rdma.Class{Type: rdma.QPType(cmp.Or(a.options["type"], "RC")), Pacer: a.has("pacer"), Unreachable: a.options["unreachable"]}
		if tenant := a.options["tenant"]; tenant != "" {
			qp.Labels = rdma.Labels{"tenant": tenant}.Set()
		}
		s.tell(s.device.create(qp), a)
	}
}

func (s *scenario) tell(q *fakeQP, a arguments) {
	if !a.has("untold") {
		s.host.Seen("d", s.device.found(q))
	}
}

func (s *scenario) verb(a arguments) {
	q := s.qp(a)
	verb := rdma.Modify{State: rdma.QPState(a.options["state"])}
	if rate := s.rate(a.options["rate"]); rate != 0 {
		verb.Limit = &rdma.Limit{RateKbps: uint32(rate)}
	}
	if a.has("untold") {
		s.device.verb(q, verb, nil, fault{})
		return
	}
	turn := s.host.Ask(s.now, "d", q.key(), verb, 100*time.Millisecond)
	s.verbs[turn] = func() {
		fault := s.faultOf(q.QPN)
		if a.has("fails") {
			fault.err = rdma.ETIMEDOUT
			fault.applies = true
		}
		result := s.device.verb(q, verb, turn.Order, fault)
		if turn.Order != nil {
			s.say("QP %d goes to %s with %s%s", q.QPN, verb.State, describe(turn.Order), errorText(result.WithLimit.Err))
		}
		if result.Plain.Made {
			s.say("QP %d's owner makes its own call%s", q.QPN, errorText(result.Plain.Err))
		}
		s.host.Done(s.now, turn, result)
	}
}

func (s *scenario) listAs(a arguments) {
	switch {
	case a.has("begin"):
		s.host.BeginListing("d")
		s.listing = s.device.list()
	case a.has("end"):
		s.host.Listed("d", s.listing)
	case a.has("fails"):
		s.host.ListingFailed("d")
	default:
		s.list()
	}
}

func (s *scenario) policy(a arguments) {
	p := stream.Policy{
		Name: a.words[0], Revision: s.revision + 1, Level: 1, Kbps: s.rate(a.words[1]), Overwrite: a.has("overwrite"),
		Scope: policy.Scope(cmp.Or(a.options["scope"], "qp")), Priority: int32(number(a.options["priority"])),
	}
	if tenant := a.options["tenant"]; tenant != "" {
		p.QPSelector = "tenant=" + tenant
	}
	if ttl := a.options["ttl"]; ttl != "" {
		p.ExpiresAt = new(databaseEpoch.Add(s.now.Elapsed + s.duration(ttl)))
	}
	s.policies[p.Name] = p
	s.push()
}

func (s *scenario) fail(a arguments) {
	var err error = rdma.Errno(a.words[0])
	if a.words[0] == "unreachable" {
		err = core.Unreachable("no right")
	}
	s.faults[number(a.options["qp"])] = fault{err, a.has("applied")}
}

func (w *world) faultOf(qpn uint32) fault {
	if fault, own := w.faults[qpn]; own {
		return fault
	}
	return w.faults[0]
}

func (s *scenario) restartAs(a arguments) {
	intent := s.host.SaveIntent(s.now)
	holdings := s.host.SaveHoldings(s.now)
	for _, batch := range s.held { // the calls were made, and nobody heard the answers
		for i := range batch.Commands {
			s.device.perform(&batch.Commands[i], fault{})
		}
	}
	clear(s.hanging)
	down := s.duration(cmp.Or(a.options["after"], "0s"))
	s.now.Elapsed += down
	if a.has("reboot") {
		s.now = uptime.Instant{Boot: s.now.Boot + "1", Elapsed: down}
		s.device.resetFirmware()
		for _, q := range s.device.qps {
			q.believed = rdma.Limit{}
		}
	}
	s.must(s.restart(intent, holdings))
}

func (s *scenario) wait(d time.Duration) {
	end := s.now.Elapsed + d
	for s.alarm != 0 && s.alarm <= end {
		s.now.Elapsed = s.alarm
		s.settle()
	}
	s.now.Elapsed = end
}

// measure lets one report interval pass, in which the QPs that it names send at so many bits a second.
func (s *scenario) measure(a arguments) {
	length := s.duration(cmp.Or(a.options["for"], s.config.ReportInterval.String()))
	s.wait(length)
	read := core.Reading{Moment: core.Moment{Before: s.now.Elapsed, After: s.now.Elapsed}}
	for _, q := range s.device.sorted() {
		q.bytes.Tx += s.rate(a.options[fmt.Sprint(q.QPN)]).BytesPerSecond() * uint64(length.Seconds())
		q.bytes.Estimated = a.has("estimated")
		q.bytes.Bypassed = a.has("bypassed")
		if !a.has("uncounted") {
			read.Counts = append(read.Counts, q.bytes)
		}
	}
	s.host.Measured(s.now, "d", read, stream.Sample{})
}

// send lets a fifth of a second pass, in which the QPs that it names send at so many bits a second.
func (s *scenario) send(a arguments) {
	for _, q := range s.device.sorted() {
		q.bytes.Tx += s.rate(a.options[fmt.Sprint(q.QPN)]).BytesPerSecond() / 5
	}
	s.wait(time.Second / 5)
}

// settle does the core's work until it has none.
func (s *scenario) settle() {
	for range 100 {
		work := s.host.Decide(s.now)
		s.alarm = 0
		if work.Wake > 0 {
			s.alarm = s.now.Elapsed + work.Wake
		}
		if work.List {
			s.say("the agent lists again")
			s.list()
		}
		for _, batch := range work.Batches {
			if s.hanging[batch.Owner.PID] {
				s.say("the calls for pid %d hang", batch.Owner.PID)
				s.held = append(s.held, batch)
			} else {
				s.carryOut(batch)
			}
		}
		for _, turn := range work.Turns {
			s.verbs[turn]()
		}
		if len(work.Mark)+len(work.Glimpse) > 0 {
			read := core.Reading{Moment: core.Moment{Before: s.now.Elapsed, After: s.now.Elapsed}}
			for _, q := range s.device.sorted() {
				read.Counts = append(read.Counts, q.bytes)
			}
			if s.host.Gauged("d", read, false) {
				continue
			}
		}
		if len(work.Batches)+len(work.Turns) == 0 && !work.List {
			return
		}
	}
	s.Fatalf("the core does not settle:\n%s", &s.out)
}

func (s *scenario) carryOut(batch *core.Batch) {
	for i := range batch.Commands {
		command := &batch.Commands[i]
		command.Answer = s.device.perform(command, s.faultOf(command.QPN))
		s.say("set QP %d to %s%s", command.QPN, describe(command.Order), errorText(command.Answer.Err))
		if core.Silence(command.Answer.Err) {
			break
		}
	}
	s.host.Answered(s.now, batch)
}
