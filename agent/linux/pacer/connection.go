package pacer

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"qpacer/agent/linux/foreign"
)

const (
	// helloTimeout is how long a connection may stay silent at first.
	helloTimeout = 5 * time.Second
	// answerTimeout ends a connection whose process does not read its answers.
	answerTimeout = time.Second
)

// connection is a socket to a process that is not trusted.
//
// Any message can carry files, and whoever lets go of a file last can be kept waiting by its sender. So a message is looked
// at before it is taken. One with a file that has no business there stays queued, and goes when the connection is closed.
type connection struct {
	socket *net.UnixConn
	// user is the process's account. A gate bounds the threads that each account can keep waiting.
	user string
	// Go has a socket's last user make the system call that closes it, and that call can block. So every goroutine but the
	// reader holds inUse for reading while it uses the socket, which leaves that call to the method close.
	inUse sync.RWMutex
}

// readHello reads the first message, and maps the memory that comes with it. It opens the file within the gate.
func (c *connection) readHello(ctx context.Context, gate *foreign.Gate) (message []byte, shared *memory, err error) {
	deadline := time.Now().Add(helloTimeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	_ = c.socket.SetReadDeadline(deadline)      // fails only if closed, and then so does reading
	defer c.socket.SetReadDeadline(time.Time{}) //nolint:errcheck // likewise

	message = make([]byte, 4+maxLabelBytes)
	n, hasFiles, err := peek(c.socket, message)
	if err != nil {
		return nil, nil, err
	}
	if !hasFiles || n > len(message) {
		return nil, nil, errNoHello
	}

	leave, err := gate.Enter(ctx, c.user)
	if err != nil {
		return nil, nil, errors.New("its user has sent files that cannot be closed")
	}
	shared, err = peekMemory(c.socket, leave)
	if err != nil {
		return nil, nil, err
	}
	if _, err := c.socket.Read(message); err != nil {
		unmapMemory(shared)
		return nil, nil, err
	}
	return message[:n], shared, nil
}

var errNoHello = errors.New("its first message is not a hello")

// readReport waits for the next report.
func (c *connection) readReport() (report, error) {
	message := make([]byte, reportBytes+1)
	_, hasFiles, err := peek(c.socket, message)
	if err != nil {
		return report{}, err
	}
	if hasFiles {
		return report{}, errors.New("a report comes with a file")
	}
	n, err := c.socket.Read(message)
	if err != nil {
		return report{}, err
	}
	return parseReport(message[:n])
}

func (c *connection) write(a answer) error {
	c.inUse.RLock()
	defer c.inUse.RUnlock()
	_ = c.socket.SetWriteDeadline(time.Now().Add(answerTimeout)) // fails only if closed, and then so does writing
	err := binary.Write(c.socket, binary.NativeEndian, a)
	if errors.Is(err, syscall.EPIPE) {
		return io.EOF
	}
	return err
}

// shut ends the conversation at both ends, and never blocks.
func (c *connection) shut() {
	c.inUse.RLock()
	defer c.inUse.RUnlock()
	// These fail only if it has ended already.
	_ = c.socket.CloseRead()
	_ = c.socket.CloseWrite()
}

// close lets go of the socket, and of any files that are queued on it, within the gate. Only the reader may call it.
func (c *connection) close(gate *foreign.Gate) {
	c.shut()
	leave, _ := gate.Enter(context.Background(), c.user) // fails only when the context ends
	defer leave()
	c.inUse.Lock()
	defer c.inUse.Unlock()
	foreign.Close(c.socket.Close)
}
