package postgres

import "syscall"

// diesWithParent says that the kernel stops the server when its parent dies.
const diesWithParent = true

// processAttributes gives the child a process group of its own, so that Ctrl-C lets the parent finish
// its work before the database goes.
func processAttributes() (*syscall.SysProcAttr, error) {
	attributes := &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGINT}
	if isRoot() {
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attributes, nil
}
