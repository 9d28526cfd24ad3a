package inventory_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"qpacer/internal/inventory"
	"qpacer/rdma"
)

// summary is a device as the captures' index describes it.
type summary struct {
	Name     string        `json:"name"`
	Driver   string        `json:"driver"`
	VendorID string        `json:"vendor_id"`
	PartID   *uint32       `json:"vendor_part_id"`
	Firmware rdma.Text     `json:"fw_ver"`
	Ports    *uint32       `json:"ports"`
	MaxQP    *uint32       `json:"max_qp"`
	MaxQPWR  *uint32       `json:"max_qp_wr"`
	MinKbps  *rdma.Kbps    `json:"min_kbps"`
	MaxKbps  *rdma.Kbps    `json:"max_kbps"`
	QPTypes  []rdma.QPType `json:"pacing_qp_types"`
}

func summarize(d rdma.Device) summary {
	c := d.Capabilities
	s := summary{Name: d.Name, PartID: d.VendorPartID, Firmware: d.Firmware, Ports: c.Ports, MaxQP: c.MaxQP, MaxQPWR: c.MaxQPWR}
	if slices.Contains([]rdma.Driver{rdma.BnxtRe, rdma.Mlx5, rdma.EFA}, d.Driver) {
		s.Driver = string(d.Driver)
	}
	if d.Driver != rdma.UnknownDriver {
		s.Driver = cmp.Or(s.Driver, "other")
	}
	if d.VendorID != nil {
		s.VendorID = fmt.Sprintf("0x%04x", *d.VendorID)
	}
	if limit := c.RateLimit; limit != nil {
		s.MinKbps = &limit.MinKbps
		s.MaxKbps = &limit.MaxKbps
		s.QPTypes = limit.QPTypes
	}
	return s
}

// Real hosts' output is other people's material, so it is kept outside the repository.
func TestCaptures(t *testing.T) {
	const folder = "../../../shared/captures"
	index, err := os.ReadFile(filepath.Join(folder, "index.json"))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("no folder of captures beside the checkout")
	}
	var captures []struct {
		File, Tool string
		Expect     []summary
	}
	if err := errors.Join(err, json.Unmarshal(index, &captures)); err != nil || len(captures) == 0 {
		t.Fatalf("the index lists %d captures: %v", len(captures), err)
	}
	for _, capture := range captures {
		t.Run(capture.File, func(t *testing.T) {
			text, err := os.ReadFile(filepath.Join(folder, capture.File))
			if err != nil {
				t.Fatal(err)
			}
			if strings.HasPrefix(capture.Tool, "rdma link") {
				if _, err := inventory.Read(text); !errors.Is(err, inventory.ErrNoDevice) {
					t.Fatalf("got %v, want it passed over", err)
				}
				return
			}
			result := read(t, string(text))
			var got []summary
			for _, d := range result.Devices {
				got = append(got, summarize(d.Device))
			}
			same(t, got, capture.Expect)
			t.Log(strings.Join(result.Warnings, "\n"))
		})
	}
}

func read(t *testing.T, text string) inventory.Result {
	t.Helper()
	result, err := inventory.Read([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		gotJSON, _ := json.Marshal(got)
		wantJSON, _ := json.Marshal(want)
		t.Errorf("\n got %s\nwant %s", gotJSON, wantJSON)
	}
}
