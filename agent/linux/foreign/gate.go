// Package foreign helps the agent to let go of files that another user has chosen.
//
// Closing a file can block for as long as its maker likes, and the thread is lost meanwhile. The last close of a TCP socket
// can linger, which a signal ends: see [Close]. Every close of a FUSE file waits for its server, which nothing ends: see [Gate].
package foreign

import (
	"context"
	"sync"
)

const (
	placesOfUser = 4
	// placesInAll is far below the 10,000 threads at which a Go program dies.
	placesInAll = 1024
)

// Gate bounds the threads that each user can keep blocked, so that a user holds up nobody else. The zero Gate is empty.
type Gate struct {
	mu sync.Mutex
	// inside counts the places that each user has taken, and total is their sum.
	inside map[string]int
	total  int
	// left is closed when a place becomes free. It is nil while nobody waits.
	left chan struct{}
}

// Enter waits for one of a user's places, or until ctx ends.
func (g *Gate) Enter(ctx context.Context, user string) (leave func(), err error) {
	for {
		left := g.take(user)
		if left == nil {
			return func() { g.leave(user) }, nil
		}
		select {
		case <-left:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// take returns nil if it has taken a place, and otherwise what to wait for.
func (g *Gate) take(user string) <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.full(user) {
		if g.left == nil {
			g.left = make(chan struct{})
		}
		return g.left
	}
	if g.inside == nil {
		g.inside = map[string]int{}
	}
	g.inside[user]++
	g.total++
	return nil
}

func (g *Gate) leave(user string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inside[user]--
	g.total--
	if g.inside[user] == 0 {
		delete(g.inside, user)
	}
	if g.left != nil {
		close(g.left)
		g.left = nil
	}
}

func (g *Gate) full(user string) bool {
	return g.inside[user] >= placesOfUser || g.total >= placesInAll
}

// Full reports whether a user would have to wait. It looks the user up only if any user might have to.
func (g *Gate) Full(user func() string) bool {
	g.mu.Lock()
	crowded := g.total >= placesOfUser
	g.mu.Unlock()
	if !crowded {
		return false
	}
	name := user()
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.full(name)
}
