package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Page is the first rows of a list. It may have fewer than were asked for even though More is set, because a
// policy can take 100 kB, and a thousand of them would take more memory than a request should.
type Page[T any] struct {
	Items []T
	More  bool
}

// maxPageBytes ends a page after the row that passes it.
const maxPageBytes = 4 << 20

// sizeOf estimates the size of a JSON column once it is read, without reading it. PostgreSQL gives
// the stored size, and has compressed only values that are large, by up to about 16 times.
func sizeOf(column string) string {
	return fmt.Sprintf(`coalesce(pg_column_size(%s) * CASE WHEN pg_column_size(%[1]s) > 1024 THEN 16 ELSE 1 END, 0)`, column)
}

// listing is a query for a Page.
type listing[T any] struct {
	// columns are selected, and targets says where in an item each is read to.
	columns string
	targets func(*T) []any
	// from is the table, and the WHERE clause after it.
	from string
	// key orders the rows, the highest first.
	key string
	// size is an expression for about how many bytes a row takes.
	size string
}

// read returns at most limit rows, and fewer once they pass maxPageBytes. The query counts one row beyond
// the limit, to tell whether there are more.
func (l listing[T]) read(ctx context.Context, from reader, action string, limit int, args ...any) (page Page[T], err error) {
	limitArg := len(args) + 1
	sql := fmt.Sprintf(`
		SELECT %[1]s, found FROM (
			SELECT *, count(*) OVER () found, sum(weight) OVER (ORDER BY %[3]s DESC) - weight earlier
			FROM (SELECT %[1]s, %[4]s weight FROM %[2]s ORDER BY %[3]s DESC LIMIT $%[6]d + 1) asked
		) weighed WHERE earlier < %[5]d ORDER BY %[3]s DESC LIMIT $%[6]d`, l.columns, l.from, l.key, l.size, maxPageBytes, limitArg)

	var found int
	scan := func(row pgx.CollectableRow) (item T, err error) {
		err = row.Scan(append(l.targets(&item), &found)...)
		return item, err
	}
	page.Items, err = read(ctx, from, action, scan, sql, append(args, limit)...)
	page.More = found > len(page.Items)
	return page, err
}
