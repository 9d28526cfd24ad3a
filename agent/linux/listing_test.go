package linux_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"qpacer/agent/core"
	"qpacer/agent/linux"
	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/linuxtest"
	"qpacer/e2e/await"
	"qpacer/internal/inventory/inventorytest"
	"qpacer/rdma"
)

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	await.Until(t, func() error {
		if !holds() {
			return errors.New("the condition is still false")
		}
		return nil
	})
}

func TestBirths(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	qp := j.file.Create(rc(7))
	first := j.key(qp)
	j.device = linux.New(j.config).Scan(t.Context())[0]
	same(t, j.key(qp), first)

	births := map[uint64]bool{first.Birth: true}
	for name, change := range map[string]func(){
		"another peer":    func() { qp.Change(func(qp *kernel.QP) { qp.Peer++ }) },
		"another context": func() { qp.Destroy(); qp = j.process.Open(j.card).Create(qp.QP) },
		"another boot": func() {
			j.Write(j.ProcPath("sys/kernel/random/boot_id"), "second")
			j.device = linux.New(j.config).Scan(t.Context())[0]
		},
	} {
		change()
		if key := j.key(qp); key.QPN != first.QPN || births[key.Birth] {
			t.Errorf("%s: got %+v again", name, key)
		} else {
			births[key.Birth] = true
		}
	}
}

func TestAQPThatAListingSkipsIsNotGone(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	qp := j.file.Create(rc(7))
	key := j.key(qp)
	j.Fail(linuxtest.SkipFirst, errors.New("skip"))
	same(t, j.key(qp), key)
	qp.Destroy()
	same(t, len(list(t, j.device)), 0)
}

func TestOwnersLabels(t *testing.T) {
	const uid = "28c6b84f-4b17-4bac-9ca4-c7c794ebfefc"
	j := newJob(t, inventorytest.BnxtRe())
	if err := os.MkdirAll(filepath.Join(j.config.Owners.PodLogs, "vision_train-0_"+uid), 0o700); err != nil {
		t.Fatal(err)
	}
	j.Write(filepath.Join(j.Root, "etc/subuid"), "# lent\ncarol:3000000000:65536")
	job := j.Start(200, "my (job) 1", 3_000_000_005, "/system.slice/slurmstepd.scope/job_41/step_0/user/task_0").Open(j.card).Create(rc(7))
	pod := j.Start(201, "python3", 0, "/kubepods/pod"+uid+"/c").Open(j.card).Create(rc(8))
	nameless := j.Start(202, "!!!", 3_100_000_000, "/").Open(j.card).Create(rc(9))
	same(t, j.listed(job).Labels, "comm=my__job__1,slurm_job=41,tenant=carol,unit=slurmstepd.scope,user=carol")
	same(t, j.listed(job).Owner, rdma.Owner{PID: 200, Comm: "my (job) 1"})
	same(t, j.listed(pod).Labels, "comm=python3,namespace=vision,pod=train-0,tenant=vision,user=root")
	same(t, j.listed(nameless).Labels, "tenant=3100000000,user=3100000000")
	same(t, j.log.String(), "")

	j.config.Owners.TenantFrom = "slurm_job"
	j.config.Owners.PodLogs = "/nowhere"
	j.device = linux.New(j.config).Scan(t.Context())[0]
	same(t, j.listed(job).Labels.Labels()["tenant"], "41")
	same(t, j.listed(pod).Labels, "comm=python3,tenant=root,user=root")
	j.loggedOnce(t, "--pod-logs")
}

func TestAQPBelongsToItsThreadsProcess(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	j.process.Thread(105)
	like := rc(7)
	like.Thread = 105
	same(t, j.listed(j.file.Create(like)).PID, 100)

	exited := j.process.Open(j.card).Create(rc(8))
	exited.Change(func(qp *kernel.QP) { qp.Thread = 0 })
	same(t, j.listed(exited).PID, 100)
	j.set(exited, 9000)
}

func TestADaemonsQPsAreFoundInItsChild(t *testing.T) {
	for _, seenBefore := range []bool{false, true} {
		j := newJob(t, inventorytest.BnxtRe())
		qp := j.file.Create(rc(7))
		neighbour := j.Start(50, "other", 0, "/")
		shared := neighbour.Open(j.card)
		alike := shared.Create(rc(7))
		j.Start(51, "its-child", 0, "/").Hold(shared)
		if seenBefore {
			j.set(qp, 8000)
		}
		j.Start(101, "daemon", 0, "/").Hold(j.file)
		j.process.Exit()
		if seenBefore {
			unreachable(t, j.try(j.key(qp), 9000), "has exited")
		}
		same(t, j.listed(qp).Owner, rdma.Owner{PID: 101, Comm: "daemon"})
		j.set(qp, 9000)
		same(t, rates(qp, alike), []uint32{9000, 0})
	}
}

func TestEstimates(t *testing.T) {
	j := newJob(t, inventorytest.Mlx5())
	busy := j.file.Create(rc(7))
	idle := j.file.Create(rc(8))
	j.file.Create(raw)
	j.Write(j.DevicePath(j.card, "ports/1/gid_attrs/ndevs/0"), "eth2")
	j.Write(filepath.Join(j.Sysfs, "class/net/eth2/mtu"), "1500")
	bytes := func() map[uint32]rdma.QPBytes {
		list(t, j.device)
		byQPN := map[uint32]rdma.QPBytes{}
		for _, count := range j.device.Bytes(nil) {
			count.Birth = 0
			byQPN[count.QPN] = count
		}
		return byQPN
	}
	same(t, len(bytes()), 0) // the driver may never move its numbers

	busy.Change(func(qp *kernel.QP) {
		qp.SendPSN = 1000
		qp.ReceivePSN = 10
	})
	same(t, bytes(), map[uint32]rdma.QPBytes{
		busy.QPN: {QPN: busy.QPN, Tx: 1000 * 1082, Rx: 10 * 1082, Estimated: true},
		idle.QPN: {QPN: idle.QPN, Estimated: true},
	})
}

func TestWatch(t *testing.T) {
	j := newJob(t, inventorytest.Mlx5())
	var mu sync.Mutex
	seen := map[uint32]kernel.Reading{}
	ctx, stop := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() {
		j.host.Watch(ctx, func(string) {
			qps, _ := j.device.QPs(ctx, nil)
			mu.Lock()
			defer mu.Unlock()
			for _, qp := range qps {
				seen[qp.QPN] = kernel.Reading{State: qp.State, Peer: qp.Peer.QPN}
			}
		})
	})
	// quiet waits for a run of polls that list nothing.
	quiet := func() {
		listings := -1
		reads := 0
		eventually(t, func() bool {
			if now := j.Count(linuxtest.ListQPs); now != listings {
				listings = now
				reads = j.Count(linuxtest.ReadQP)
			}
			return j.Count(linuxtest.ReadQP) > reads
		})
	}
	sees := func(qp *linuxtest.QP, want kernel.Reading) {
		eventually(t, func() bool {
			mu.Lock()
			defer mu.Unlock()
			return seen[qp.QPN] == want
		})
		quiet()
	}

	like := rc(7)
	like.State = rdma.Init
	qp := j.file.Create(like)
	sees(qp, like.Reading)
	qp.Change(func(qp *kernel.QP) { qp.State = rdma.RTS })
	sees(qp, kernel.Reading{State: rdma.RTS, Peer: 7})
	qp.Change(func(qp *kernel.QP) { qp.Peer = 8 }) // as if swapped for another, which no count shows
	sees(qp, kernel.Reading{State: rdma.RTS, Peer: 8})

	listings := j.Count(linuxtest.ListQPs)
	j.Write(j.DevicePath(j.card, "ports/1/hw_counters/tx_pkts"), "9000000")
	eventually(t, func() bool { return j.Count(linuxtest.ListQPs) > listings })
}

func TestASwapAmongManyQPsIsFoundWithoutReadingThemAll(t *testing.T) {
	const count, last = 800, 801
	for name, c := range map[string]struct {
		card      inventorytest.Device
		successor uint32
	}{
		"numbers are given out in turn": {inventorytest.Mlx5(), last + 3},
		"debugfs shows a number reused": {inventorytest.BnxtRe(), last},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, c.card)
			var qp *linuxtest.QP
			for qpn := uint32(last - count + 1); qpn <= last; qpn++ {
				qp = j.file.Create(kernel.QP{Type: rdma.RC, QPN: qpn})
				if qpn == last-20 {
					list(t, j.device)
				} else if qpn > last-20 { // as the pacer tells of them
					if _, err := j.device.Find(qpn); err != nil {
						t.Fatal(err)
					}
				}
			}
			list(t, j.device)
			list(t, j.device) // which finds no more change
			j.file.Create(kernel.QP{Type: rdma.RC, QPN: last + 1}).Destroy()
			eventually(t, j.device.Rested)
			if j.device.Poll() {
				t.Fatal("a QP that came and went between two polls costs a listing")
			}
			qp.Destroy()
			j.file.Create(kernel.QP{Type: rdma.RC, QPN: c.successor, Reading: kernel.Reading{Peer: 8}})
			if !j.device.Poll() {
				t.Error("the next poll missed it")
			}
		})
	}
}

func TestFind(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	qp := j.file.Create(rc(7))
	found, err := j.device.Find(qp.QPN)
	same(t, err, nil)
	same(t, j.try(found.Key(), 9000), nil)
	same(t, j.Count(linuxtest.ListQPs), 0)
	found.ReadBack.ShaperState = rdma.ShaperState{Allocated: true, RateKbps: 9000}
	qp.Change(func(qp *kernel.QP) { qp.SendPSN = 40 })
	same(t, found, j.listed(qp))
	if sent, known := j.device.Packets(found.Key()); sent != 40 || !known {
		t.Errorf("got %d packets, %v", sent, known)
	}
	_, err = j.device.Find(99)
	same(t, err, core.ErrGone)
}

func TestAskingForBytesOftenCostsFewListings(t *testing.T) {
	const qps = 200
	j := newJob(t, inventorytest.Mlx5())
	for peer := range uint32(qps) {
		j.file.Create(rc(1 + peer))
	}
	began := time.Now()
	for range 8 {
		j.device.Bytes(nil)
		time.Sleep(60 * time.Millisecond) // long enough for the last listing to be out of date
	}
	if queries := qps * j.Count(linuxtest.ListQPs); float64(queries) > 2*qps+100*time.Since(began).Seconds() {
		t.Errorf("%d queries in %s", queries, time.Since(began))
	}
}

// With no read-back, it would count as a QP whose own limit is unknown.
func TestAQPThatGoesBeforeItsReadBackIsNotListed(t *testing.T) {
	j := newJob(t, inventorytest.BnxtRe())
	gone := j.file.Create(rc(7))
	kept := j.file.Create(rc(8))
	j.Before(linuxtest.Borrow, gone.Destroy)
	qps := list(t, j.device)
	if len(qps) != 1 || qps[0].QPN != kept.QPN || !qps[0].ReadBack.Readable {
		t.Errorf("got %+v", qps)
	}
}
