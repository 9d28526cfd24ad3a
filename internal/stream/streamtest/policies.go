package streamtest

import (
	"time"

	"qpacer/internal/stream"
	"qpacer/policy"
)

// Raw returns a push as an agent receives it.
func Raw(push *stream.Push) *stream.RawPush {
	raw, err := stream.DecodeRawPush(stream.Encode(push))
	if err != nil {
		panic(err)
	}
	return raw
}

// EveryField are valid specs that between them set each field. Tests send and store them, and so find a field that is lost.
var EveryField = []policy.Spec{
	{
		Name: "p", Description: "d", Owner: "o", Priority: 3, DeviceSelector: "rack=r1", QPSelector: "tenant=a", MatchAll: true, Rate: "5Gbps",
		MaxBurstBytes: 4096, TypicalPacketBytes: 1024, Scope: policy.ScopeFleet, Clamp: true, AllowPartial: true, Overwrite: true,
		Per: "rack", ShareBy: "job", Shares: map[string]policy.Share{"a": {Weight: new(0.5), Guarantee: "1Gbps"}, "b": {}},
		ExpiresAt: new(time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC)),
	},
	{Name: "q", MatchAll: true, Rate: policy.Unlimited},
}
