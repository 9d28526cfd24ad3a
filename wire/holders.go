package wire

// HolderReason is why a host may still hold a limit.
type HolderReason string

// The reasons.
const (
	HolderDisconnected HolderReason = "disconnected"
	HolderMaintenance  HolderReason = "maintenance"
	HolderUnverified   HolderReason = "unverified"
	HolderWaiting      HolderReason = "waiting"
	HolderDeviceError  HolderReason = "device_error"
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
