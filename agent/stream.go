package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"

	"qpacer/agent/core"
	"qpacer/internal/plumbing/loop"
	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/stream"
	"qpacer/wire"
)

const (
	dialTimeout = 5 * time.Second
	// reportPause lets a burst of QP changes go into one report.
	reportPause = 2 * time.Millisecond
	// queuedPushes is how far the server may get ahead of a busy host.
	queuedPushes = 64
)

// stayConnected keeps a stream open to one server or another until ctx ends.
func (a *Agent) stayConnected(ctx context.Context) {
	retries := backoff.ExponentialBackOff{
		InitialInterval:     100 * time.Millisecond,
		RandomizationFactor: 0.5,
		Multiplier:          1.6,
		MaxInterval:         1500 * time.Millisecond,
	}
	servers := a.config.Servers
	// complaints has each server's last failure that was logged, so that a lasting fault is logged once.
	complaints := map[string]string{}
	for next := rand.IntN(len(servers)); ; next++ {
		server := servers[next%len(servers)]
		started := time.Now()
		err := a.stream(ctx, server)
		if ctx.Err() != nil {
			return
		}
		// A stream that outlasted a dial was open, so its failure starts a new series of retries.
		if time.Since(started) > dialTimeout {
			retries.Reset()
			clear(complaints)
		}
		if complaints[server] != err.Error() {
			complaints[server] = err.Error()
			a.log().Warn("no stream: keeping the present limits, and trying again", "server", server, "error", err)
		}
		if !loop.Pause(ctx, retries.NextBackOff()) {
			return
		}
	}
}

// stream serves one connection until it fails.
func (a *Agent) stream(ctx context.Context, server string) error {
	conn, lease, err := a.dial(ctx, server)
	if err != nil {
		return err
	}
	defer conn.CloseNow()
	conn.SetReadLimit(stream.MaxMessageBytes)
	a.log().Debug("connected", "server", server)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return a.sendReports(ctx, conn) })
	pushes := make(chan []byte, queuedPushes)
	group.Go(func() error { return readPushes(ctx, conn, pushes) })
	group.Go(func() error { return a.applyPushes(ctx, pushes) })
	group.Go(func() error { return ping(ctx, conn, lease) })
	return group.Wait()
}

// dial opens a stream, and returns how long the server keeps the host's lease without a ping.
func (a *Agent) dial(ctx context.Context, server string) (conn *websocket.Conn, lease time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	//nolint:bodyclose // Dial closes it.
	conn, response, err := websocket.Dial(ctx, strings.TrimRight(server, "/")+stream.Path(a.config.Host), &websocket.DialOptions{
		HTTPClient:   wire.RefusingRedirects(a.config.HTTPClient),
		HTTPHeader:   http.Header{"Authorization": {"Bearer " + a.config.Token}},
		Subprotocols: []string{stream.Protocol},
	})
	if err != nil {
		return nil, 0, refusalIn(response, err)
	}

	lease, _ = time.ParseDuration(response.Header.Get(stream.LeaseHeader))
	if lease <= 0 {
		lease = stream.LeaseDefault
	}
	return conn, lease, nil
}

// refusalIn returns the server's own words for why a dial failed, or dialErr if the response, which may be nil, has none.
func refusalIn(response *http.Response, dialErr error) error {
	if response == nil || response.Body == nil {
		return dialErr
	}
	var problem wire.Problem
	err := json.NewDecoder(response.Body).Decode(&problem)
	if err != nil || problem.Detail == "" {
		return dialErr
	}
	return &problem
}

// sendReports sends a report whenever the core has news, until the stream fails.
func (a *Agent) sendReports(ctx context.Context, conn *websocket.Conn) error {
	var told core.Reporter
	// The first report greets the server, so it does not wait for the core to settle.
	var patience time.Duration
	for {
		report, cost := a.nextReport(ctx, &told, patience)
		patience = a.config.CallTimeout + time.Second
		if report != nil {
			message := stream.Encode(report)
			a.save()
			if err := conn.Write(ctx, websocket.MessageBinary, message); err != nil {
				return fmt.Errorf("send a report: %w", err)
			}
			// A host with very many QPs spends at most a fifth of its time describing them.
			rest := max(4*cost, reportPause)
			// A small report that seemed costly was only held up by a busy machine.
			longestRest := reportPause + time.Duration(len(message))*time.Microsecond
			loop.Pause(ctx, min(rest, longestRest))
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-a.news:
		}
	}
}

// nextReport waits for the core to settle, for patience at most. It returns the report, which is nil if there is no
// news, and how long the report took to make.
func (a *Agent) nextReport(ctx context.Context, told *core.Reporter, patience time.Duration) (*stream.Report, time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.decide(a.config.Uptime())
	if !a.host.Settled() {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		for !a.host.Settled() && ctx.Err() == nil {
			a.unlocked(func() { a.Settle(ctx) })
			a.decide(a.config.Uptime())
		}
	}
	started := time.Now()
	report := told.Next(a.host)
	return report, time.Since(started)
}

// readPushes queues the server's messages. It goes on while a push is being applied, since only a read sees the answers
// to pings.
func readPushes(ctx context.Context, conn *websocket.Conn, pushes chan<- []byte) error {
	defer close(pushes)
	for {
		_, message, err := conn.Read(ctx)
		if closed, ok := errors.AsType[websocket.CloseError](err); ok {
			return fmt.Errorf("the server closed the stream: %s", closed.Reason)
		} else if err != nil {
			return err
		}
		select {
		case pushes <- message:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (a *Agent) applyPushes(ctx context.Context, pushes <-chan []byte) error {
	for message := range pushes {
		if ctx.Err() != nil {
			break
		}
		if err := a.applyPush(ctx, message); err != nil {
			return fmt.Errorf("the server sent what this agent cannot apply: %w", err)
		}
	}
	return nil
}

func (a *Agent) applyPush(ctx context.Context, message []byte) error {
	push, err := stream.DecodeRawPush(message)
	if err != nil {
		return err
	}
	apply := func() { a.step(func(now uptime.Instant) { err = a.host.Pushed(now, push) }) }
	if push.OnlyTime() {
		apply()
	} else {
		a.config.Process.Schedule(ctx, apply, a.Settle)
	}
	return err
}

// ping keeps the host's lease, and notices a server that has gone silent.
func ping(ctx context.Context, conn *websocket.Conn, lease time.Duration) error {
	interval := lease / stream.PingsPerLease
	for loop.Pause(ctx, interval) {
		// Giving up after two more intervals leaves time to fail over before the lease lapses.
		waiting, cancel := context.WithTimeout(ctx, 2*interval)
		err := conn.Ping(waiting)
		cancel()
		if err != nil {
			return fmt.Errorf("the server is silent: %w", err)
		}
	}
	return ctx.Err()
}
