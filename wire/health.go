package wire

// Health is the answer of a health check that passes.
type Health struct {
	Status string `json:"status" example:"ok"`
}
