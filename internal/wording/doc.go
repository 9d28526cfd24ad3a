// Package wording holds the words that the server, the command line and the dashboard share.
//
// Start with fields.go, whose table of a policy's fields serves the diffs, the form and the flags. scope.go has
// every phrase for a policy's scope, and remedy.go puts the API's advice into the terms of a form or a command.
// The package is pure, and any goroutine may call it.
package wording
