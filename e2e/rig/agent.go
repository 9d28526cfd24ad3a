package rig

import (
	"context"
	"net/http"

	"github.com/coder/websocket"

	"qpacer/internal/stream"
)

// Agent is a host's stream with no agent behind it, so that a test can say what no sound agent would.
type Agent struct{ conn *websocket.Conn }

// DialAgent opens a host's stream, and sends its first report.
func DialAgent(ctx context.Context, serverURL, token, host string, first *stream.Report) (*Agent, error) {
	//nolint:bodyclose // Dial closes it.
	conn, _, err := websocket.Dial(ctx, serverURL+stream.Path(host), &websocket.DialOptions{
		HTTPHeader: http.Header{"Authorization": {"Bearer " + token}}, Subprotocols: []string{stream.Protocol},
	})
	if err != nil {
		return nil, err
	}
	agent := &Agent{conn}
	if err := agent.Report(ctx, first); err != nil {
		agent.Close()
		return nil, err
	}
	return agent, nil
}

// Report sends a report.
func (a *Agent) Report(ctx context.Context, report *stream.Report) error {
	return a.conn.Write(ctx, websocket.MessageBinary, stream.Encode(report))
}

// Push waits for the server's next message.
func (a *Agent) Push(ctx context.Context) (*stream.Push, error) {
	_, message, err := a.conn.Read(ctx)
	if err != nil {
		return nil, err
	}
	return stream.DecodePush(message)
}

// Close drops the connection.
func (a *Agent) Close() { _ = a.conn.CloseNow() }
