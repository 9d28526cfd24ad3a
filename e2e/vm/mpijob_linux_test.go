package vm

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// An mpiStack is the flags that have Open MPI send by one library on the plain device, and never by shared memory.
type mpiStack []string

var (
	// UCX_TLS is left for the pacer to set.
	overUCX = mpiStack(strings.Fields(`
		--mca pml ucx --mca btl self --mca pml_ucx_tls any --mca pml_ucx_devices any
		-x UCX_SHM_DEVICES= -x UCX_NET_DEVICES=` + plain + `:1 -x UCX_IB_GID_INDEX=1
		-x UCX_HANDLE_ERRORS=none -x UCX_WARN_UNUSED_ENV_VARS=n
		-x UCX_UD_VERBS_ETH_DGID_CHECK=n`))  // with that check, UCX drops soft-RoCE's datagrams

	// The queues are small because the guest's memory is.
	overLibfabric = mpiStack(strings.Fields(`
		--mca pml cm --mca mtl ofi --mca btl self --mca mtl_ofi_provider_include verbs;ofi_rxm
		-x FI_PROVIDER=verbs;ofi_rxm -x FI_VERBS_IFACE=net0 -x FI_UNIVERSE_SIZE=16
		-x FI_OFI_RXM_MSG_TX_SIZE=128 -x FI_OFI_RXM_RX_SIZE=256 -x FI_OFI_RXM_MSG_RX_SIZE=32`))
)

// An mpiMode is what the ranks do in a step.
type mpiMode string

const (
	// allreduce sums a buffer over all ranks. With two, each sends the buffer's size.
	allreduce mpiMode = "allreduce"
	// rotate sends each rank's buffer to one other rank, and to the next in the next step, so a rank's QPs take turns.
	rotate mpiMode = "rotate"
)

// mpiJob is a run of testdata/mpi/mpi_steps.c under Open MPI.
type mpiJob struct {
	stack        mpiStack
	mode         mpiMode
	ranks, steps int
	// bytes is the size of each rank's buffer.
	bytes int
	// pause comes before each step, and stands for computing.
	pause time.Duration
	user  uint32
	// launcher, such as underPacer, starts each rank.
	launcher []string
}

// mpiRun is a job that has started. It prints "step N:" as it ends each, from 1.
type mpiRun struct{ *process }

// start returns once the ranks are connected to each other.
func (j mpiJob) start(t *testing.T) mpiRun {
	t.Helper()
	// The ranks share one processor, so one that waits must give way.
	mpirun := strings.Fields(`env HOME=/tmp mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1`)
	ranks := []string{"-np", strconv.Itoa(j.ranks)}
	program := []string{"mpi_steps", string(j.mode), strconv.Itoa(j.bytes), strconv.Itoa(j.steps), strconv.FormatInt(j.pause.Milliseconds(), 10)}

	p := start(t, j.user, slices.Concat(mpirun, ranks, j.stack, j.launcher, program)...)
	p.says("ready")
	return mpiRun{p}
}

// stepTimes are how long a job's steps took, from when the last rank began one to when the last ended it. Pauses do not count.
type stepTimes struct{ median, worst time.Duration }

// times waits for the job to end. It fails the test if any rank received a wrong word.
func (r mpiRun) times() stepTimes {
	r.t.Helper()
	output := r.wait()
	if wrong := number(r.t, output, `wrong=(\d+)`); wrong != 0 {
		r.t.Fatalf("the ranks received %g wrong words", wrong)
	}
	if strings.Contains(output, "UCX  WARN  transport") {
		r.t.Errorf("UCX complains of the pacer's setting:\n%s", output)
	}
	duration := func(name string) time.Duration {
		return time.Duration(number(r.t, output, name+`=([0-9.]+)ms`) * float64(time.Millisecond))
	}
	return stepTimes{median: duration("median"), worst: duration("worst")}
}
