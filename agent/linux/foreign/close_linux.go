package foreign

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// The first interruption comes soon, and later ones ever more seldom, as some waits take no notice.
const firstInterruption = time.Millisecond

// Close calls a function that closes a file, and cuts short any wait in it that a signal can end.
func Close(closeFile func() error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := unix.Gettid()

	closed := make(chan struct{})
	defer close(closed)
	go func() {
		for pause := firstInterruption; ; pause = min(2*pause, time.Second) {
			select {
			case <-closed:
				return
			case <-time.After(pause):
			}
			// Go preempts its own threads with this signal, so one that comes late does no harm.
			_ = unix.Tgkill(unix.Getpid(), thread, unix.SIGURG)
		}
	}()
	_ = closeFile() // the file is closed whatever it answers
}
