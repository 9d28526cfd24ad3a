package api

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"qpacer/internal/stream"
)

// policiesPerFrame is how many policies a push may have and still be encoded whole, which saves a frame.
const policiesPerFrame = 16

// maxReasonBytes is the longest reason that a WebSocket's close frame can carry.
const maxReasonBytes = 123

// socket is a hostlink.Link over a WebSocket.
type socket struct {
	conn *websocket.Conn
	// countPush and countClose update the replica's metrics.
	countPush, countClose func()
	// heard is when the host last sent a message or a ping.
	heard atomic.Pointer[time.Time]
}

func (s *socket) markHeard() { s.heard.Store(new(time.Now())) }

func (s *socket) LastHeard() time.Time { return *s.heard.Load() }

func (s *socket) Receive() (io.Reader, error) {
	_, message, err := s.conn.Reader(context.Background())
	if err != nil {
		return nil, err
	}
	s.markHeard()
	return message, nil
}

func (s *socket) Close(reason error) {
	s.countClose()
	text := reason.Error()
	text = text[:min(len(text), maxReasonBytes)]
	text = strings.ToValidUTF8(text, "") // the cut may have split a character
	_ = s.conn.Close(websocket.StatusPolicyViolation, text)
}

func (s *socket) Send(ctx context.Context, push *stream.Push) error {
	s.countPush()
	if len(push.Policies) <= policiesPerFrame {
		return s.conn.Write(ctx, websocket.MessageBinary, stream.Encode(push))
	}

	// A large push is encoded as it is sent, so that it is never in memory whole.
	message, err := s.conn.Writer(ctx, websocket.MessageBinary)
	if err != nil {
		return err
	}
	err = push.Stream(message)
	return errors.Join(err, message.Close())
}
