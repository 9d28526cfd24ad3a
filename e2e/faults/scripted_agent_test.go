package faults

import (
	"context"
	"testing"

	"qpacer/e2e/await"
	"qpacer/e2e/rig"
	"qpacer/e2e/testrig"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
)

// scripted is a host whose reports the test writes.
type scripted struct {
	*rig.Agent
	t *testing.T
}

// greet connects a host with one QP of tenant a.
func greet(t *testing.T, r *replica, name string) scripted {
	return connect(t, r, name, streamtest.Greeting(name, streamtest.Group(2, "a")))
}

func connect(t *testing.T, r *replica, name string, first *stream.Report) scripted {
	agent, err := rig.DialAgent(t.Context(), r.URL, adminToken, name, first)
	testrig.Check(t, err)
	t.Cleanup(agent.Close)
	await.Until(t, func() error {
		_, err := r.Device(t.Context(), name, streamtest.Device)
		return err
	})
	return scripted{agent, t}
}

func (s scripted) push() *stream.Push {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), await.Patience)
	defer cancel()
	push, err := s.Push(ctx)
	testrig.Check(s.t, err)
	return push
}
