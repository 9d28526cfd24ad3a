package postgrestest_test

import (
	"os"
	"testing"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/plumbing/postgres/postgrestest"
)

func TestMain(m *testing.M) { os.Exit(postgrestest.Main(m)) }

func TestEachDatabaseIsEmptyAndEndsWithItsTest(t *testing.T) {
	var urls []string
	for _, name := range []string{"first", "second"} {
		t.Run(name, func(t *testing.T) {
			url := postgrestest.URL(t)
			urls = append(urls, url)
			// Left open on purpose: a leaked connection must not keep the database.
			conn, err := pgx.Connect(t.Context(), url)
			if err != nil {
				t.Fatal(err)
			}
			if _, err := conn.Exec(t.Context(), "CREATE TABLE once ()"); err != nil {
				t.Fatal(err)
			}
		})
	}
	for _, url := range urls {
		if _, err := pgx.Connect(t.Context(), url); err == nil {
			t.Errorf("%s outlived its test", url)
		}
	}
}
