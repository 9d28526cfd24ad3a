// Package migrations holds the database's schema as golang-migrate files. A released file is never edited.
package migrations

import "embed"

// Files are the migrations, up and down.
//
//go:embed *.sql
var Files embed.FS
