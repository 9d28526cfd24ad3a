// Package rules decides which limit a QP should have and whether its device can give it: selectors,
// precedence, verdicts, and what each driver does. The agent and the server's plans both use it, which
// is why they agree. It does no I/O and reads no clock.
package rules
