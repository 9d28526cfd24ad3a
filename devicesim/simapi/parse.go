package simapi

import (
	"fmt"
	"strings"

	"qpacer/internal/plumbing/field"
	"qpacer/internal/plumbing/strictyaml"
)

// MaxFleetBytes bounds a fleet file.
const MaxFleetBytes = 16 << 20

const fleetFile = "the fleet file"

// fleetFormat takes hexadecimal, as vendor IDs are known by it.
var fleetFormat = strictyaml.Format{MaxValues: 2_000_000, Hex: true}

// ParseFleet reads and checks a fleet file in YAML or JSON. Several YAML documents make one fleet.
// An error names the line, the key and the fix.
func ParseFleet(data []byte) (Fleet, error) {
	if len(data) > MaxFleetBytes {
		return Fleet{}, fmt.Errorf("the fleet file is over %d MiB: fold like hosts and QPs with count", MaxFleetBytes>>20)
	}
	var fleet Fleet
	var firstHosts []int // for each document, the place of its first host in the fleet
	err := fleetFormat.Read(fleetFile, data, func(document strictyaml.Entry) error {
		var part Fleet
		err := document.Decode(&part)
		firstHosts = append(firstHosts, len(fleet.Hosts))
		fleet.Hosts = append(fleet.Hosts, part.Hosts...)
		return err
	})
	if err != nil {
		return Fleet{}, err
	}
	if _, err := layOut(fleet); err != nil {
		return Fleet{}, fmt.Errorf("line %d: %w", lineOf(field.Of(err), data, firstHosts), err)
	}
	return fleet, nil
}

// lineOf finds the line of a path such as "hosts[7].name". The path counts hosts across all documents, so the host is in
// the last document whose first host is not after it.
func lineOf(path string, data []byte, firstHosts []int) (line int) {
	var host int
	if _, err := fmt.Sscanf(path, "hosts[%d]", &host); err != nil {
		return 1
	}
	_, below, _ := strings.Cut(path, "]")
	_ = fleetFormat.Read(fleetFile, data, func(document strictyaml.Entry) error { // it has been read once already
		if firstHosts[0] <= host {
			line = document.LineOf(field.Item("hosts", host-firstHosts[0]) + below)
		}
		firstHosts = firstHosts[1:]
		return nil
	})
	return line
}
