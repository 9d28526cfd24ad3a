// Package manual runs the commands in README.md and docs/, as they are written there.
package manual
