package cli

import (
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"qpacer/cmd/terminal"
	"qpacer/policy"
	"qpacer/wire"
)

func allCommands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, inner := range cmd.Commands() {
		all = append(all, allCommands(inner)...)
	}
	return all
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	for _, cmd := range allCommands(newRoot()) {
		if strings.HasPrefix(cmd.CommandPath(), "qpacer completion") {
			continue
		}
		if cmd.Example == "" {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, example := range regexp.MustCompile(`[ (]qpacer ([^|>)"\n]+)`).FindAllStringSubmatch(cmd.Example, -1) {
			if strings.HasSuffix(example[1], "--token ") {
				continue // its value is another command
			}
			found, args, err := newRoot().Find(shellWords(example[1]))
			if err == nil {
				err = errors.Join(found.ParseFlags(args), found.ValidateArgs(found.Flags().Args()))
			}
			if err != nil {
				t.Errorf("%s: %v", example[0], err)
			}
		}
	}
}

// shellWords splits at spaces, but not inside single quotes.
func shellWords(line string) (words []string) {
	for _, word := range regexp.MustCompile(`'[^']*'|\S+`).FindAllString(line, -1) {
		words = append(words, strings.Trim(word, "'"))
	}
	return words
}

func TestSpan(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second: "0s", 59600 * time.Millisecond: "1m", 10 * time.Minute: "10m", 2*time.Hour - time.Second: "2h",
		130 * time.Minute: "2h10m", 106 * time.Hour: "4d10h", 7*day - time.Second: "7d", 2*day - time.Second: "2d",
	} {
		if got := span(d); got != want {
			t.Errorf("span(%s) = %s, want %s", d, got, want)
		}
	}
}

func TestTopFitsItsRowsAndKeepsBudgets(t *testing.T) {
	budget := wire.Policy{Spec: policy.Spec{Name: "shared"}, Status: &wire.PolicyStatus{BudgetStatus: &wire.BudgetStatus{}}}
	now := reading{By: "tenant", Usage: make([]wire.Usage, 30), Budgets: []wire.Policy{budget, budget, budget, budget}}
	for rows := 8; rows < 50; rows++ {
		var screen strings.Builder
		now.write(terminal.New(&screen), rows)
		got := strings.Count(screen.String(), "\n")
		want := min(rows, 39)
		if got != want || !strings.Contains(screen.String(), "shared") {
			t.Errorf("%d rows are filled with %d:\n%s", rows, got, &screen)
		}
	}
}
