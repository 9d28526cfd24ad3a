package inventory

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"qpacer/rdma"
)

// The limits of one text. Read refuses what is past them.
const (
	MaxInputBytes   = 32 << 20
	MaxDevices      = 256
	MaxPortCounters = 1024
	maxPort         = 4096
	maxLineBytes    = 1 << 20 // JSON is exempt: it comes on one line
)

const maxWarnings = 50

// Result is what a text says.
type Result struct {
	// Devices are in the order that the text first names them. Each passes Check, and its QPNs are unique.
	Devices []rdma.Inventory
	// Warnings tell of what was left out or looks cut short.
	Warnings []string
}

// ErrNoDevice is Read's error for a text that describes no device.
var ErrNoDevice = errors.New(`the text describes no RDMA device: give the output of "ibv_devinfo -v", ` +
	`and for QPs and counters that of "rdma resource show qp" and "rdma statistic show"`)

var (
	toolCommand = regexp.MustCompile(`(?:^|[\s/#$>%])(ibv_devinfo|rdma)(?:\s|$)([^|;&>]*)`)
	// namelessCounters leaves out other tools' tables, whose rows start with a device or have more columns.
	namelessCounters = regexp.MustCompile(`^(?:[A-Za-z]\w* +\d+ +)*[A-Za-z]\w*_\w*[A-Za-z] +\d+(?: +[A-Za-z]\w* +\d+)*$`)
	deviceOption     = regexp.MustCompile(`(?:^|\s)(?:-v?d\s*|--ib-dev[=\s]+)["']?([^\s"']+)`)
)

// Read takes one host's output of "ibv_devinfo", with or without -v, "ibstat", "ibstatus", "rdma dev",
// "rdma resource show qp" and "rdma statistic show", as text or JSON, alone or one after another. It
// merges them by device name and passes over everything else, such as prompts and "rdma link".
func Read(text []byte) (Result, error) {
	if len(text) > MaxInputBytes {
		return Result{}, fmt.Errorf("the text is over %d MiB: give one host's output at a time", MaxInputBytes>>20)
	}
	parts, _, err := Split(text)
	if err != nil {
		return Result{}, err
	}
	if len(parts) > 1 {
		return Result{}, fmt.Errorf(`the text is the output of %d hosts, such as %.80s and %.80s: give one host's output, `+
			`or let "qpacer import FILE", with no host, import each under its own name`, len(parts), parts[0], parts[1])
	}
	r := reader{byName: map[string]*device{}, line: 1}
	if err := r.read(parts[0].Text); err != nil {
		return Result{}, err
	}
	return r.result()
}

// reader is the state of one Read.
type reader struct {
	line     int
	devices  []*device
	byName   map[string]*device
	warnings []string
	unsaid   int // warnings past maxWarnings

	// At most one of these is open.
	block   *devinfoBlock
	summary *summaryBlock
	record  *record
	// askedFor is the device that the last ibv_devinfo command named, which a fragment below it describes.
	askedFor string
}

func (r *reader) read(text string) error {
	for rest := text; rest != ""; {
		take := r.takeLine
		if startsJSON(rest) {
			take = r.takeJSON
		}
		taken, err := take(rest)
		if err != nil {
			return err
		}
		r.line += strings.Count(rest[:taken], "\n")
		rest = rest[taken:]
	}
	// rdma ends every value with a space and every record with a newline.
	inRecord := r.record != nil && r.record.kind() != otherRecord
	endsAbruptly := strings.TrimRight(text, " \n") == text
	if inRecord && endsAbruptly {
		r.warn(r.line, "the text ends in the middle of a line, so its last value may be cut short")
	}
	return r.closeOpen()
}

// takeLine reads the first line of text and returns its length.
func (r *reader) takeLine(text string) (int, error) {
	line, rest, _ := strings.Cut(text, "\n")
	if len(line) > maxLineBytes {
		return 0, lineError(r.line, "it is over %d MiB long, which no line of ibv_devinfo or rdma is", maxLineBytes>>20)
	}
	err := r.readLine(strings.TrimSpace(line))
	return len(text) - len(rest), err
}

// readLine gives a line to whichever tool's reader it belongs to.
func (r *reader) readLine(line string) error {
	if line == "" || strings.HasPrefix(line, "libibverbs:") {
		return nil
	}
	isFailure := r.noteFailure(line)
	if isFailure {
		return nil
	}

	words := strings.Fields(line)
	if opened := openRecord(r.line, line, words); opened != nil {
		err := r.closeOpen()
		r.record = opened
		return err
	}

	key, value, isField := strings.Cut(line, ":")
	key = strings.ToLower(strings.TrimSpace(key))
	value = strings.TrimSpace(value)
	if isField && key == "hca_id" {
		return r.openBlock(value)
	}
	if heading := ibstatHeading.FindStringSubmatch(line); heading != nil {
		return r.openSummary(heading)
	}
	if isField && r.summary != nil {
		if known, err := r.readSummary(key, value); known {
			return err
		}
	}
	if isField && isDevinfoKey(key) {
		return r.readDevinfo(key, value)
	}

	if r.record != nil && r.record.continuesWith(words) {
		return r.record.extend(words)
	}
	if tool, arguments := command(line); tool != "" {
		return r.readCommand(tool, arguments)
	}
	if r.block != nil {
		r.readPacingType(key, value)
	}
	return r.passOver(line, words)
}

// command finds a call of ibv_devinfo or rdma, behind whatever prompt.
func command(line string) (tool, arguments string) {
	if !strings.Contains(line, "rdma") && !strings.Contains(line, "ibv_devinfo") {
		return "", ""
	}
	if parts := toolCommand.FindStringSubmatch(line); parts != nil {
		return parts[1], parts[2]
	}
	return "", ""
}

func (r *reader) readCommand(tool, arguments string) error {
	if tool == "rdma" {
		return r.closeRecord()
	}
	err := r.closeOpen()
	if option := deviceOption.FindStringSubmatch(arguments); option != nil {
		r.askedFor = option[1]
	}
	return err
}

// passOver lets a line go, unless that would lose a device or a QP unnoticed.
func (r *reader) passOver(line string, words []string) error {
	inCounters := r.record != nil && r.record.kind() == portCountersRecord
	switch {
	case strings.Contains(line, "hca_id:"):
		return lineError(r.line, `something stands before "hca_id:": give each of the tool's lines the same prefix, or none`)
	case strings.Contains(line, "sq-psn") || strings.Contains(line, "lqpn ") || strings.Contains(line, `"lqpn"`):
		r.warn(r.line, `left out part of a QP with no device name: each starts its line with "link DEVICE/PORT"`)
	case strings.Trim(line, ".…[] ") == "" && strings.ContainsAny(line, ".…"):
		r.warn(r.line, "dots stand for lines that were left out, and what those said stays unknown")
	case isPrompt(words), strings.HasSuffix(line, "node GUID"): // ibv_devices' rows would pass for counters
		return r.closeRecord()
	case inCounters && strings.Contains(words[0], "_") && counterPattern.MatchString(words[0]):
		r.warn(r.line, "left out %.80q, which is not counters' names and values", line)
	case r.record == nil && r.block == nil && namelessCounters.MatchString(line):
		r.warn(r.line, `left out counters with no device name: they follow "link DEVICE/PORT"`)
	}
	return nil
}

// isPrompt reports whether one of a line's first words has a character that shells put in their prompts.
func isPrompt(words []string) bool {
	for _, word := range words[:min(len(words), 3)] {
		if strings.ContainsAny(word, "$#>%") {
			return true
		}
	}
	return false
}

// closeOpen ends whatever is being read, as something else begins.
func (r *reader) closeOpen() error {
	r.askedFor = ""
	r.summary = nil
	r.closeBlock()
	return r.closeRecord()
}

// device returns the device of a name, and adds it if it is new. A device whose name is not allowed is read, and left out of the result.
func (r *reader) device(line int, name string) (*device, error) {
	if known := r.byName[name]; known != nil {
		return known, nil
	}
	if len(r.byName) == MaxDevices {
		return nil, lineError(line, "there are more than %d devices: give one host's output at a time", MaxDevices)
	}
	added := newDevice(strings.Clone(name))
	added.line = line
	r.byName[name] = added
	if err := rdma.CheckName(name); err != nil {
		r.warn(line, "left out a device: %v", err)
	} else {
		r.devices = append(r.devices, added)
	}
	return added, nil
}

func (r *reader) result() (Result, error) {
	r.leaveOutSMIDevices()
	if len(r.devices) == 0 {
		if len(r.warnings) > 0 {
			return Result{}, fmt.Errorf("%s; %w", r.warnings[0], ErrNoDevice)
		}
		return Result{}, ErrNoDevice
	}
	result := Result{Warnings: r.warnings}
	if r.unsaid > 0 {
		result.Warnings = append(result.Warnings, fmt.Sprintf("and %d more warnings", r.unsaid))
	}
	for _, d := range r.devices {
		inventory := d.inventory()
		if err := inventory.Device.Check(); err != nil {
			return Result{}, fmt.Errorf("%s: %w", inventory.Device.Name, err)
		}
		if needs := inventory.Device.PacingNeeds(); needs != "" {
			result.Warnings = append(result.Warnings, fmt.Sprintf("%s shows no pacing: %s", d.Name, needs))
		}
		result.Devices = append(result.Devices, inventory)
	}
	return result, nil
}

func (r *reader) warn(line int, format string, args ...any) {
	if len(r.warnings) == maxWarnings {
		r.unsaid++
		return
	}
	r.warnings = append(r.warnings, lineError(line, format, args...).Error())
}

func lineError(line int, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", line, fmt.Errorf(format, args...))
}
