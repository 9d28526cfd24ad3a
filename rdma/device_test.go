package rdma

import (
	"reflect"
	"testing"
)

func TestAPoorerDescriptionErasesNothing(t *testing.T) {
	rich := Device{Name: "d", Driver: Mlx5, Model: "mlx5-cx5", Firmware: "16.1", NodeGUID: "0200:00ff:fe00:0001", Capabilities: Capabilities{
		MaxQPWR: new(uint32(8192)), RateLimit: &RateLimit{Supported: true, MinKbps: 1, MaxKbps: 100, QPTypes: []QPType{RawPacket}},
	}}
	poor := Device{Name: "d", Driver: UnknownDriver, Capabilities: Capabilities{RateLimit: &RateLimit{Supported: true, MinKbps: 1, MaxKbps: 100}}}
	if got := poor.Over(rich); !reflect.DeepEqual(got, rich) {
		t.Errorf("got %+v, want %+v", got, rich)
	}
	poor.NodeGUID = "0200:00ff:fe00:0002"
	if got := poor.Over(rich); !reflect.DeepEqual(got, poor) {
		t.Errorf("a replaced card inherited: %+v", got)
	}
}
