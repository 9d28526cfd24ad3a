package store

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/jackc/pgx/v5"
)

// read runs one query and returns its rows. action says what the query is for, in any error.
func read[T any](ctx context.Context, from reader, action string, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()

	conn, giveBack := from.reading().borrow()
	defer giveBack()
	rows, _ := conn.Query(ctx, sql, args...) // CollectRows returns the error too
	values, err := pgx.CollectRows(rows, scan)
	return values, failed(action, err)
}

// collect makes a batch's query store its rows.
func collect[T any](query *pgx.QueuedQuery, scan pgx.RowToFunc[T], into *[]T) {
	query.Query(func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, scan)
		return err
	})
}

// intoSet returns a reader of rows, which adds the names that a query returns to a set.
func intoSet(names map[string]bool) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		var name string
		_, err := pgx.ForEachRow(rows, []any{&name}, func() error {
			names[name] = true
			return nil
		})
		return err
	}
}

// column lists one value of each row, for unnest.
func column[Row, Value any](rows []Row, of func(Row) Value) []Value {
	values := make([]Value, len(rows))
	for i, row := range rows {
		values[i] = of(row)
	}
	return values
}

// gather lists one kind of row of all the observations.
func gather[Row any](observations []*Observation, of func(*Observation) []Row) []Row {
	return slices.Concat(column(observations, of)...)
}

func jsonOf[T any](value T) []byte {
	text, _ := json.Marshal(value) // our own types, none of which can fail
	return text
}

// millis is an expression that converts a timestamp to history.Millis.
func millis(timestamp string) string {
	return `floor(extract(epoch FROM ` + timestamp + `) * 1000)::bigint`
}
