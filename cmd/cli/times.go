package cli

import (
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"qpacer/client"
	"qpacer/internal/timespec"
)

// duration is a flag's value. Unlike pflag's own, it takes days and weeks.
type duration time.Duration

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d == 0 {
		return "0" // which the help leaves out
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error {
	length, err := timespec.ParseDuration(text)
	*d = duration(length)
	return err
}

func durationFlag(flags *pflag.FlagSet, value *time.Duration, name string, fallback time.Duration, usage string) {
	*value = fallback
	flags.Var((*duration)(value), name, usage)
}

// periodFlags are --from and --to.
type periodFlags struct{ from, to string }

func (p *periodFlags) add(cmd *cobra.Command, fromDefault string) {
	cmd.Flags().StringVar(&p.from, "from", "", "begin at `T`: a time, a clock time such as 03:10, today, yesterday, a day, a month such as 2030-01, or an age such as 2h"+fromDefault)
	cmd.Flags().StringVar(&p.to, "to", "", "end at `T`, or with the end of that day or month (default now)")
}

func (p *periodFlags) period(now time.Time) (client.Period, error) {
	period, err := timespec.ParsePeriod(p.from, p.to, now)
	if err != nil {
		return client.Period{}, misuse("--%v", err)
	}
	return client.Period(period), nil
}
