// Package e2e tests qpacer as a whole, through its two HTTP APIs only. Each test has a server, a
// database and a small simulated fleet of its own, and every answer is checked against the generated
// specifications. Start with harness_test.go; answer_test.go has the patterns that answers must match.
package e2e
