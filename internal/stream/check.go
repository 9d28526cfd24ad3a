package stream

import (
	"errors"
	"fmt"
	"slices"
)

// Limits on what one host may report.
const (
	MaxDevicesPerHost = 256
	MaxQPsPerDevice   = 1 << 19
	MaxCauseBytes     = 256
	maxQPN            = 1<<24 - 1
	maxWordBytes      = 64
	maxLabelKeyBytes  = 320
)

// Check accepts a report that is safe to store and to show. It leaves the encoded parts to
// DecodeQPTable and DecodeRoster.
func (r *Report) Check() error {
	if len(r.Devices) > MaxDevicesPerHost || len(r.Gone) > MaxDevicesPerHost {
		return fmt.Errorf("a host may have %d devices at most", MaxDevicesPerHost)
	}

	if !isWord(r.Digest) {
		return errors.New("the digest is not one that a server sent")
	}
	if r.Lapsed != nil {
		impossibleTime := r.Lapsed.At.Year() < 1970 || r.Lapsed.At.UTC().Year() > 9999
		if r.Digest != "" || impossibleTime {
			return errors.New("the lapse comes with a digest, or is at no time that a policy could have")
		}
	}

	errs := []error{r.Hello.check(), r.Totals.Check(), checkBid(&r.Bid)}
	if r.Held != nil {
		errs = append(errs, checkPolicyList(*r.Held))
	}

	seen := make(map[string]bool, len(r.Devices))
	for i := range r.Devices {
		device := &r.Devices[i]
		if err := device.check(); err != nil {
			return fmt.Errorf("device %.80q: %w", device.Name, err)
		}
		if seen[device.Name] || slices.Contains(r.Gone, device.Name) {
			return fmt.Errorf("device %q is listed twice", device.Name)
		}
		seen[device.Name] = true
	}
	return errors.Join(errs...)
}

func (h *Hello) check() error {
	switch {
	case h == nil:
		return nil
	case h.Agent == "" || !isWord(h.Agent):
		return errors.New("the agent has no valid id")
	case h.Level == 0:
		return errors.New("the agent gives no level")
	case !h.Source.HasAgent():
		return fmt.Errorf("%.40q is not an agent's source", h.Source)
	}
	return h.Labels.Check()
}

func (d *DeviceReport) check() error {
	if d.Description != nil {
		if d.Description.Name != d.Name {
			return errors.New("its description has another name")
		}
		if err := d.Description.Check(); err != nil {
			return err
		}
	}

	if d.Roster != nil && d.QPs == nil {
		return errors.New("its roster comes without its QPs")
	}
	if d.Sample == nil {
		return nil
	}

	if len(d.Sample.Traffic) > MaxQPsPerDevice*TrafficRecordBytes {
		return tooLarge("a device may have %d QPs at most", MaxQPsPerDevice)
	}
	if names := d.Sample.Names; names != nil {
		if err := names.Check(); err != nil {
			return err
		}
	}
	return d.Sample.Traffic.check()
}
