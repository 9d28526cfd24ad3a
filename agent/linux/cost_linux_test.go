package linux_test

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"qpacer/agent/linux/linuxtest"
	"qpacer/internal/inventory/inventorytest"
)

func TestFindDoesNotWaitForAListing(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	j.file.Create(rc(7))

	// The listing has read the kernel by now, and knows nothing of this QP.
	var late *linuxtest.QP
	j.Before(linuxtest.Descriptors, func() {
		late = j.Start(101, "late", 0, "/").Open(j.card).Create(rc(8))
		found := make(chan error, 1)
		go func() {
			_, err := j.device.Find(late.QPN)
			found <- err
		}()
		select {
		case err := <-found:
			same(t, err, nil)
		case <-time.After(20 * time.Second):
			t.Error("Find waits for the listing")
		}
	})
	same(t, len(list(t, j.device)), 2)
	j.set(late, 9000)
}

// countOpens returns a function that says how often files have been opened since.
func countOpens(t *testing.T, paths ...string) func() int {
	watcher, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	same(t, err, nil)
	t.Cleanup(func() { unix.Close(watcher) })
	for _, path := range paths {
		_, err := unix.InotifyAddWatch(watcher, path, unix.IN_OPEN|unix.IN_CLOSE) // like events in a row would be merged
		same(t, err, nil)
	}
	return func() int {
		size, _ := unix.Read(watcher, make([]byte, 1<<20))
		return max(size, 0) / unix.SizeofInotifyEvent / 2
	}
}

// On mlx5, each reading of a port's counter is a firmware command.
func TestPortCountersAreReadSeldom(t *testing.T) {
	j := newJob(t, inventorytest.Mlx5())
	var paths []string
	for _, name := range []string{"port_xmit_packets", "port_rcv_packets", "port_xmit_data", "port_rcv_data"} {
		path := j.DevicePath(j.card, "ports/1/counters", name)
		j.Write(path, "1")
		paths = append(paths, path)
	}
	opens := countOpens(t, paths...)
	busyAgent := func() {
		for range 20 {
			list(t, j.device)
			eventually(t, j.device.Rested)
			j.device.Poll()
		}
	}

	busyAgent()
	same(t, opens(), 0)

	began := time.Now()
	j.file.Create(rc(7))
	busyAgent()
	if got := opens(); float64(got) > 4+2.4*time.Since(began).Seconds() {
		t.Errorf("%d readings in %s", got, time.Since(began))
	}
}
