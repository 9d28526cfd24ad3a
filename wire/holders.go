package wire

// HolderReason is why a host may still hold a limit.
type HolderReason string

// The reasons.
const (
	HolderDisconnected HolderReason = "disconnected" // The host is cut off.
	HolderMaintenance  HolderReason = "maintenance"  // The host is away for maintenance.
	HolderUnverified   HolderReason = "unverified"   // The host's reports cannot be trusted.
	HolderWaiting      HolderReason = "waiting"      // The host has yet to confirm that the limit is lifted.
	HolderDeviceError  HolderReason = "device_error" // A device has not taken the change.
)

// Holder is a host that holds a policy's limit, or may, where that policy no longer applies.
type Holder struct {
	Policy string       `json:"policy" example:"train"`
	Host   string       `json:"host" example:"gpu-1"`
	Reason HolderReason `json:"reason"`
	// Devices and QPs are those that last reported the limit. There are none if the host never answered the push that had it.
	Devices []string `json:"devices"`
	QPs     int      `json:"qps"`
	// Message gives the reason in a sentence.
	Message string `json:"message"`
}
