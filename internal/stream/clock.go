package stream

import (
	"time"

	"qpacer/internal/plumbing/uptime"
)

// ClockInterval is how often a server repeats the time to a host that has a policy with an expiry.
const ClockInterval = 3 * time.Second

// clockJitter is how much later than another a push may arrive, without the time having gone back.
const clockJitter = time.Second

// Clock is the database's time as a host follows it: what a server last said, plus the host's uptime since.
// The host's wall clock plays no part. A Clock cannot know how long a push was on its way, or how long the
// host was switched off. Both make it slow, so a limit ends late and never early.
//
// An agent saves its Clock with its policies.
type Clock struct {
	Told time.Time      `cbor:"1,keyasint"`
	At   uptime.Instant `cbor:"2,keyasint"`
}

// Now returns the database's time at an instant of the host's.
func (c Clock) Now(at uptime.Instant) time.Time { return c.Told.Add(at.Since(c.At)) }

// Advanced returns the same clock as of a later instant. An agent saves that, so a reboot loses less time.
func (c Clock) Advanced(at uptime.Instant) Clock { return Clock{c.Now(at), at} }

// Set returns the clock after a push has told the time. It follows the database's through any step,
// but a push that was only slow does not bring back a policy that has just expired.
func (c Clock) Set(told time.Time, at uptime.Instant) Clock {
	if ahead := c.Now(at).Sub(told); ahead > 0 && ahead < clockJitter {
		return c
	}
	return Clock{told, at}
}
