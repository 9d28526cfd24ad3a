//go:build unix

package store

import (
	"errors"
	"os"
	command "os/exec"
	"strconv"
	"strings"
	"testing"

	"qpacer/internal/plumbing/postgres/postgrestest"
)

// unansweredPoll starts a poll that the database keeps waiting until answer is called.
func unansweredPoll(t *testing.T, s *Store) (result <-chan error, answer func()) {
	t.Helper()
	tx, err := s.reads.Begin(t.Context())
	check(t, err)
	answer = func() { _ = tx.Rollback(t.Context()) }
	_, err = tx.Exec(t.Context(), `LOCK incarnation`)
	check(t, err)
	polled := make(chan error, 1)
	go func() {
		_, _, err := s.Position(t.Context())
		polled <- err
	}()
	for waiting := false; !waiting && len(polled) == 0; {
		check(t, tx.QueryRow(t.Context(), `SELECT EXISTS (SELECT FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid)))`).Scan(&waiting))
	}
	return polled, answer
}

// It stops the whole process, so it runs beside no other test.
func TestAReplicaDoesNotBlameTheDatabaseForItsOwnStall(t *testing.T) {
	s := open(t, postgrestest.URL(t))
	check(t, s.Migrate(t.Context()))
	position(t, s)
	polled, answer := unansweredPoll(t, s)
	stall := `kill -STOP $0; sleep $1; kill -CONT $0`
	check(t, command.Command("sh", "-c", stall, strconv.Itoa(os.Getpid()), strconv.Itoa(int(probeTimeout.Seconds())+1)).Run())
	answer()
	check(t, <-polled)
}

func TestADatabaseThatKeepsAPollWaitingIsAway(t *testing.T) {
	polled, answer := unansweredPoll(t, migrated(t))
	defer answer()
	if err := <-polled; !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "no answer within 3s") {
		t.Errorf("got %v", err)
	}
}
