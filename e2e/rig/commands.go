package rig

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const loopback = "127.0.0.1"

// Rig starts the commands of one qpacer binary.
type Rig struct {
	Binary string
	// Dir takes each process's log, as NAME.log, and the fleet files.
	Dir string
	// Token is the servers' admin token, which the simulators use too.
	Token string
	// Env is added to each process's environment.
	Env []string
}

// Node is a server or a simulator. It keeps its address when it is started again.
type Node struct {
	*Process
	// Address is HOST:PORT, and URL the same with http://.
	Address, URL string
}

// Serve runs qpacer serve, and returns once /readyz answers 200.
func (r Rig) Serve(ctx context.Context, name, databaseURL string, flags ...string) (*Node, error) {
	return r.start(ctx, name, append([]string{"serve"}, flags...), "QPACER_DATABASE_URL="+databaseURL, "QPACER_ADMIN_TOKEN="+r.Token)
}

// Sim runs qpacer sim on the text of a fleet file, and returns once the fleet is built. Its hosts
// may not have connected yet.
func (r Rig) Sim(ctx context.Context, name, fleet string, servers []string, flags ...string) (*Node, error) {
	file := filepath.Join(r.Dir, name+".yaml")
	if err := os.WriteFile(file, []byte(fleet), 0o600); err != nil {
		return nil, err
	}
	args := []string{"sim", "--fleet", file, "--server", strings.Join(servers, ",")}
	return r.start(ctx, name, append(args, flags...), "QPACER_TOKEN="+r.Token)
}

func (r Rig) start(ctx context.Context, name string, args []string, env ...string) (*Node, error) {
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	node := &Node{Address: address, URL: "http://" + address}
	node.Process = &Process{
		Path: r.Binary, Args: append(args, "--listen", address), Env: append(env, r.Env...),
		LogFile: filepath.Join(r.Dir, name+".log"), Ready: node.ready,
	}
	if err := node.Start(ctx); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	return node, nil
}

func (n *Node) ready(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, n.URL+"/readyz", nil)
	if err != nil {
		return err
	}
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		return fmt.Errorf("/readyz answered %d", answer.StatusCode)
	}
	return nil
}

// FreeAddress returns a loopback address that nothing listens on. Its port is below those that the
// kernel hands out by itself, so that no connection takes it while its owner is down.
func FreeAddress() (address string, err error) {
	const firstPort, ports, tries = 12000, 18000, 20
	for range tries {
		address = net.JoinHostPort(loopback, strconv.Itoa(firstPort+rand.IntN(ports)))
		var listener net.Listener
		listener, err = net.Listen("tcp", address)
		if err == nil {
			return address, listener.Close()
		}
	}
	return "", fmt.Errorf("find a free port: %w", err)
}
