package vm

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"qpacer/cmd/daemon"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/postgres"
)

const adminToken = testrig.AdminToken

var (
	boot     = flag.Bool("vm", false, "boot the virtual machine, and run the tests in it")
	programs = flag.String("guest-programs", "", "set in the virtual machine: the folder of the programs to install")
)

// makeTargets build what the guest gets from bin, and products names those files.
var (
	makeTargets = []string{"build", "pacer"}
	products    = []string{"qpacer", "libqpacer.so"}
)

// TestMain runs twice. Outside, it starts a server and boots the machine. Inside, the same binary runs the tests.
func TestMain(m *testing.M) {
	flag.Parse()
	var err error
	switch {
	case *programs != "":
		err = setUpGuest()
		if err == nil {
			m.Run()
		}
	case *boot:
		err = runMachine()
	default:
		fmt.Println(`These tests need a virtual machine: run "make test-vm".`)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// runMachine builds the programs, starts a server, and runs this test binary in the machine, which can reach that server.
func runMachine() error {
	dir, err := os.MkdirTemp("", "qpacer-vm-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // a temporary folder
	if err := buildPrograms(dir); err != nil {
		return err
	}

	data, err := os.MkdirTemp("", "qpacer-vm-data-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(data) //nolint:errcheck // a temporary folder
	database, err := postgres.Start(context.Background(), data, postgres.Setting("fsync", "off"))
	if err != nil {
		return err
	}
	defer database.Stop() //nolint:errcheck // its data is thrown away
	server, err := daemon.StartServer(context.Background(), daemon.ServerConfig{
		Endpoint: daemon.Endpoint{Listen: "127.0.0.1:0"}, DatabaseURL: database.URL(), AdminToken: adminToken,
		Log: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	})
	if err != nil {
		return err
	}
	defer server.Stop()

	address, err := url.Parse(server.URL)
	self, selfErr := os.Executable()
	if err := errors.Join(err, selfErr); err != nil {
		return err
	}
	return show("machine/boot", append([]string{"--forward", address.Port(), self, "-guest-programs", dir}, os.Args[1:]...)...)
}

// buildPrograms puts the products in dir, and a program for each C file in testdata.
func buildPrograms(dir string) error {
	if err := show("sh", "-c", "machine/prepare >/dev/null"); err != nil {
		return err
	}
	if err := show("make", append([]string{"-s", "-C", "../.."}, makeTargets...)...); err != nil {
		return err
	}
	for _, product := range products {
		if err := show("cp", filepath.Join("../../bin", product), dir); err != nil {
			return err
		}
	}
	sources, err := filepath.Glob("testdata/*.c")
	for _, source := range sources {
		program := filepath.Join(dir, strings.TrimSuffix(filepath.Base(source), ".c"))
		// With --as-needed, a program that only uses dlopen is not linked to libibverbs.
		err = errors.Join(err, show("cc", "-O2", "-D_GNU_SOURCE", "-Wall", "-Werror", "-pthread", "-o", program, source, "-Wl,--as-needed", "-libverbs", "-ldl"))
	}
	if err != nil {
		return err
	}
	return show("mpicc.openmpi", "-O2", "-Wall", "-Werror", "-o", filepath.Join(dir, "mpi_steps"), "testdata/mpi/mpi_steps.c")
}

// show runs a program whose output goes to ours.
func show(program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", program, err)
	}
	return nil
}

// setUpGuest installs the programs and adds the users. The guest's files are a copy, so this changes nothing outside.
func setUpGuest() error {
	return errors.Join(os.Setenv("QPACER_TOKEN", adminToken), show("sh", "-ec", `
		cp "$0"/* /usr/local/bin
		printf '%s\n' alice:x:61001:61001::/:/bin/sh bob:x:61002:61002::/:/bin/sh >>/etc/passwd`, *programs))
}
