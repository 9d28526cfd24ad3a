package testrig

import (
	"bytes"
	"log/slog"
	"sync"
	"testing"
)

// shownBytes is how much of a log's end a failed test prints.
const shownBytes = 4000

// Log keeps what some parts log, for a test to search. It is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

// NewLog returns a log whose end is printed if the test fails.
func NewLog(t testing.TB) *Log {
	log := &Log{}
	t.Cleanup(func() {
		text := log.String()
		if t.Failed() && text != "" {
			t.Logf("the log's end:\n%s", text[max(0, len(text)-shownBytes):])
		}
	})
	return log
}

// Logger writes the records of a level and above to the log.
func (l *Log) Logger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: level}))
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// orWarnings returns the given logger, or for nil one whose warnings a failed test prints.
func orWarnings(t testing.TB, given *slog.Logger) *slog.Logger {
	if given != nil {
		return given
	}
	return NewLog(t).Logger(slog.LevelWarn)
}
