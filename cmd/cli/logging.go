package cli

import (
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// logging is the flags of the commands that keep a log.
type logging struct {
	level  string
	format string
}

func (l *logging) addFlags(flags *pflag.FlagSet, level, format string) {
	flags.StringVar(&l.level, "log-level", level, "debug, info, warn or error")
	flags.StringVar(&l.format, "log-format", format, "json or text")
}

// start returns the log, which goes to standard error.
func (l *logging) start() (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(l.level)); err != nil {
		return nil, misuse("--log-level: use debug, info, warn or error")
	}
	options := &slog.HandlerOptions{Level: level}
	switch strings.ToLower(l.format) {
	case "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, options)))
	case "text":
		slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, options)))
	default:
		return nil, misuse("--log-format: use json or text")
	}
	return slog.Default(), nil
}
