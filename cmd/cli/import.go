package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"qpacer/client"
	"qpacer/cmd/terminal"
	"qpacer/control/plan"
	"qpacer/internal/inventory"
	"qpacer/rdma"
	"qpacer/wire"
)

// outputExtensions are dropped from a file's name to give its host's. Any other dot is part of the host's name.
var outputExtensions = []string{".txt", ".text", ".log", ".out", ".json"}

const (
	// maxImportBytes bounds a file, which may hold a whole fleet's output.
	maxImportBytes = 256 << 20
	// maxStrays is how many lines that belong to no host get a warning each.
	maxStrays = 20
)

// importedFile is what import writes as JSON or YAML, for each host of each file.
type importedFile struct {
	File string `json:"file"`
	Host string `json:"host"`
	wire.Imported
}

func newImport() *cobra.Command {
	var host string
	var paths []string
	var options client.Options
	cmd := &cobra.Command{
		Use:   "import [HOST] -f FILE",
		Short: "Learn a real host's devices from the output of ibv_devinfo and rdma",
		Long: `Store the devices in the output of "ibv_devinfo -v", "rdma resource show qp" and "rdma statistic show",
as text or JSON, alone or one after another, and show which policies each could enforce. The output of
ibstat, ibstatus and "rdma dev" is read too, but does not say what a device can pace.

Without HOST, a file's name gives its host: gpu-7.txt is gpu-7. A folder holds a file for each host.
The output of ansible, clush or pdsh is imported as the hosts that it names.
A file that fails does not stop the others, but fails the run.`,
		Example: `  ssh gpu-7 'ibv_devinfo -v; rdma resource show qp' | qpacer import gpu-7
  qpacer import gpu-7 -f devinfo.txt --dry-run
  qpacer import -f hosts/
  pdsh -w 'gpu-[1-64]' ibv_devinfo -v | qpacer import -f -`,
	}
	r := newRemote(cmd)
	cmd.RunE = r.run(func(args []string) error {
		host, paths, err := sortImportArguments(host, paths, args)
		if err != nil {
			return err
		}
		files, err := importFiles(host, paths)
		if err != nil {
			return err
		}
		var imported []importedFile
		err = each(files, func(file importedFile) error {
			parts, err := r.readHosts(file, host != "")
			if err != nil {
				return fmt.Errorf("%s: %w", fileLabel(file.File), err)
			}
			return each(parts, func(part inventory.Part) (err error) {
				file.Host = part.Host
				file.Imported, err = r.importHost(part, options)
				if err != nil && len(parts) > 1 {
					return fmt.Errorf("%s: in the output of %s: %w", fileLabel(file.File), part, err)
				}
				if err != nil {
					return fmt.Errorf("%s: %w", fileLabel(file.File), err)
				}
				imported = append(imported, file)
				if r.format == asTable {
					writeImported(r.stdout, file, options.DryRun)
				}
				return nil
			})
		})
		if len(imported) == 0 {
			return err
		}
		return errors.Join(err, showData(r, wire.List[importedFile]{Items: imported}))
	})
	addFilenameFlag(cmd, &paths, "a `FILE` of output, a folder with a file for each host, or - for standard input")
	cmd.Flags().StringVar(&host, "host", "", "the host's `NAME`, in place of the argument")
	addDryRunFlag(cmd, &options.DryRun)
	return cmd
}

// sortImportArguments tells a host from files. The host is "" where each file's name is to give it.
func sortImportArguments(host string, paths, args []string) (string, []string, error) {
	if host == "" && len(args) > 0 && couldBeHost(args[0]) {
		_, err := os.Stat(args[0])
		isOnDisk := err == nil
		isLoneFolder := len(args) == 1 && isFolder(args[0])
		switch {
		case len(paths) > 0 || !isOnDisk:
			host = args[0]
			args = args[1:]
		case !isLoneFolder:
			return "", nil, misuse("%q could be a host or a file: write --host %[1]s or ./%[1]s", args[0])
		}
	}

	paths = slices.Concat(paths, args)
	if len(paths) == 0 {
		if host == "" || term.IsTerminal(int(os.Stdin.Fd())) {
			return "", nil, misuse("give the output of ibv_devinfo -v: -f FILE, -f FOLDER, or HOST and a pipe")
		}
		paths = []string{stdinPath}
	}
	return host, paths, nil
}

// couldBeHost reports whether an argument is a valid host's name that does not end like a file of output.
func couldBeHost(arg string) bool {
	return rdma.CheckName(arg) == nil && !hasExtension(arg, outputExtensions)
}

// hostOfFile returns the host that a file is named after.
func hostOfFile(path string) string {
	name := filepath.Base(path)
	if hasExtension(name, outputExtensions) {
		return strings.TrimSuffix(name, filepath.Ext(name))
	}
	return name
}

// importFiles lists the files, each with its host.
func importFiles(host string, paths []string) (files []importedFile, err error) {
	for _, path := range paths {
		// In "import FILE HOST" the file would otherwise be stored under its own name before HOST fails.
		_, err := os.Stat(path)
		isMissing := errors.Is(err, fs.ErrNotExist)
		mayBeLateHost := host == "" && len(files) > 0 && !hasExtension(path, outputExtensions)
		if isMissing && mayBeLateHost {
			return nil, misuse("there is no file %s: if that is the host, put it first", path)
		}

		found := []string{path}
		if isFolder(path) {
			if host != "" {
				return nil, misuse("%s is a folder, whose files name their own hosts: leave out %q, or name its files", path, host)
			}
			found, err = folderEntries(path)
			if err != nil {
				return nil, err
			}
			if len(found) == 0 {
				return nil, fmt.Errorf("%s: the folder is empty: give it a file for each host, such as gpu-7.txt", path)
			}
		}
		for _, file := range found {
			files = append(files, importedFile{File: file, Host: cmp.Or(host, hostOfFile(file))})
		}
	}
	return files, nil
}

// readHosts returns a file's text by host. Where the user named the host, the server judges the text whole.
func (r *remote) readHosts(file importedFile, named bool) ([]inventory.Part, error) {
	text, err := readFile(file.File, maxImportBytes)
	if err != nil {
		return nil, err
	}
	if len(text) > maxImportBytes {
		return nil, fmt.Errorf("it is over %d MiB: split it by host", maxImportBytes>>20)
	}
	if named {
		return []inventory.Part{{Host: file.Host, Text: string(text)}}, nil
	}
	parts, strays, err := inventory.Split(text)
	switch {
	case err != nil:
		return nil, err
	case len(parts) > 1 || parts[0].Host != "": // The text names its hosts itself.
		for _, line := range strays[:min(len(strays), maxStrays)] {
			writeWarnings(r.stderr, []string{fmt.Sprintf("%s: this line belongs to no host with a device: %.200s", fileLabel(file.File), line)})
		}
		return parts, nil
	case file.File == stdinPath:
		return nil, misuse("it does not name its host: write qpacer import HOST -f -")
	}
	return []inventory.Part{{Host: file.Host, Text: string(text)}}, nil
}

func (r *remote) importHost(part inventory.Part, options client.Options) (wire.Imported, error) {
	if part.Host == "" {
		return wire.Imported{}, errors.New("no host's name stands there: collect the output with ansible, clush or pdsh, or in a file for each host")
	}
	if err := rdma.CheckName(part.Host); err != nil {
		return wire.Imported{}, fmt.Errorf("its host: %w; --host gives another to one host's output", err)
	}
	if len(part.Text) > inventory.MaxInputBytes {
		return wire.Imported{}, fmt.Errorf("it is over %d MiB: give one host's output", inventory.MaxInputBytes>>20)
	}
	return r.api.Import(r.ctx, part.Host, []byte(part.Text), options)
}

func writeImported(w *terminal.Writer, file importedFile, dryRun bool) {
	done := "imported"
	if dryRun {
		done = "read, and not stored,"
	}
	w.Printf("%s: %s %s from %s\n", terminal.Bold.Of(file.Host), plan.Count(len(file.Devices), "device"), done, fileLabel(file.File))
	devices := deviceTable(file.Devices)
	devices.Indent = "  "
	w.Table(devices)
	if len(file.Plan.Groups) == 0 {
		w.Printf("No policy selects these devices.\n")
	} else {
		w.Printf("What the policies could do there:\n")
	}
	writeForecast(w, file.Plan)
	writeWarnings(w, file.Warnings)
}
