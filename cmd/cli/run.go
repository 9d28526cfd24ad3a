package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"qpacer/agent/linux/pacer"
)

// The exit codes by which shells and env say that a command did not start.
const (
	exitCannotRun = 126
	exitNotFound  = 127
)

func newRun() *cobra.Command {
	var launch pacer.Launch
	cmd := &cobra.Command{
		Use:   "run [--label K=V]... -- COMMAND [ARGUMENT]...",
		Short: "Run a command so that its QPs can be limited on any device",
		Long: `Become the command, with libqpacer.so loaded into it and into all that it starts. The host's
"qpacer agent --enforce" can then limit its QPs from their first byte: in hardware where the device
can, and otherwise in software. With no agent, the command runs as it would by itself.

The library is found beside this program, or in ../lib. "make pacer" builds it.
The exit code is the command's, or 127 if there is no such command.`,
		Example: `  qpacer run -- ib_write_bw -d mlx5_0 gpu-2
  srun qpacer run --label job=pretrain -- python train.py`,
		Args:                  arguments(1, math.MaxInt),
		DisableFlagsInUseLine: true,
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // the rest are the command's
	flags.StringToStringVar((*map[string]string)(&launch.Labels), "label", nil, "a label for the command's QPs, as `K=V` (repeatable)")
	flags.StringVar(&launch.Socket, "socket", pacer.SocketDefault, "the `PATH` of the agent's socket")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if runtime.GOOS != "linux" {
			return errors.New("qpacer run works only on Linux")
		}
		if err := launch.Check(); err != nil {
			return misuse("%w", err)
		}
		self, err := os.Executable()
		if err != nil {
			return err
		}
		launch.Library, err = pacer.FindLibrary(self)
		if err != nil {
			return err
		}
		variables, err := launch.Variables(os.Getenv)
		for name, value := range variables {
			err = errors.Join(err, os.Setenv(name, value))
		}
		if err != nil {
			return err
		}
		return become(args)
	}
	return cmd
}

// become replaces this process with the command. It returns only if the command cannot start.
func become(command []string) error {
	path, err := exec.LookPath(command[0])
	if err == nil || errors.Is(err, exec.ErrDot) { // the user's PATH says so, as it does to their shell
		err = syscall.Exec(path, command, os.Environ())
	}
	if errors.Is(err, syscall.ENOEXEC) { // a script with no #! line
		err = syscall.Exec("/bin/sh", append([]string{"sh", path}, command[1:]...), os.Environ())
	}
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &exit{exitNotFound, fmt.Errorf("there is no command %q", command[0])}
	}
	return &exit{exitCannotRun, fmt.Errorf("cannot run %q: %w", command[0], err)}
}
