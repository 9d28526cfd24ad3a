package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/wire"
)

func (s *system) alterDatabase(sql string) {
	s.t.Helper()
	conn, err := pgx.Connect(s.t.Context(), s.databaseURL)
	s.must(err)
	_, err = conn.Exec(s.t.Context(), sql)
	s.must(errors.Join(err, conn.Close(s.t.Context())))
}

func (s *system) awaitLog(text string) {
	s.t.Helper()
	await.Until(s.t, func() error {
		if !strings.Contains(s.log.String(), text) {
			return fmt.Errorf("the log lacks %q", text)
		}
		return nil
	})
}

func TestAFailureOfTheDatabaseHasItsCauseInTheLog(t *testing.T) {
	s := start(t, "")
	s.alterDatabase(`CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'made-up failure %', TG_ARGV[0] USING ERRCODE = TG_ARGV[0]; END$$`)
	for code, detail := range map[string]string{"53100": "disk is full", "53200": "log has the cause"} {
		s.alterDatabase(`DROP TRIGGER IF EXISTS fail ON audit; CREATE TRIGGER fail BEFORE INSERT ON audit EXECUTE FUNCTION fail('` + code + `')`)
		s.send("PUT /v1/policies/p", capAll).fails(503, detail)
		s.awaitLog("made-up failure " + code)
	}
}

func TestAnErrorThatWaitingCannotCureIsNotCalledPassing(t *testing.T) {
	s := start(t, "")
	s.put("p", capAll)
	s.alterDatabase(`ALTER TABLE audit ALTER actor DROP NOT NULL; UPDATE audit SET actor = NULL`)
	_, err := client.New([]string{s.url}, s.token, nil).Audit(t.Context(), client.Page{})
	if !client.Is(err, wire.Internal) {
		t.Errorf("got %v, want a 500", err)
	}
	s.awaitLog("cannot scan NULL")
}

func TestTheLogFollowsWhyTheDatabaseIsAway(t *testing.T) {
	s := start(t, "")
	s.alterDatabase(`ALTER TABLE intent RENAME revision TO first_cause`)
	s.awaitLog(`column \"revision\" does not exist`)
	s.alterDatabase(`ALTER TABLE intent RENAME first_cause TO revision; ALTER TABLE clock RENAME purged TO second_cause`)
	s.awaitLog(`column \"purged\" does not exist`)
}
