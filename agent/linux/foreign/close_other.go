//go:build !linux

package foreign

// Close calls a function that closes a file.
func Close(closeFile func() error) { _ = closeFile() }
