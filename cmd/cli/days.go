package cli

import (
	"cmp"
	"time"

	"golang.org/x/sync/errgroup"

	"qpacer/client"
	"qpacer/internal/timespec"
	"qpacer/wire"
)

func isDaily(step time.Duration) bool { return step > 0 && step%timespec.Day == 0 }

// dailyHistory is history whose points are whole local days. The server's points are of equal length and
// counted from midnight in UTC, so each day's point is the total from a request of its own.
func (r *remote) dailyHistory(query client.HistoryQuery) (wire.History, error) {
	step := query.Step
	query.Step = 0
	query.TotalsOnly = true
	query.Period = wholeDays(query.Period, time.Now())
	report, err := r.history(query)
	if err != nil || len(report.Items) == 0 {
		return report, err
	}
	report.StepSeconds = int64(step.Seconds())

	days := splitIntoDays(client.Period{From: report.From.Local(), To: report.To.Local()}, int(step/timespec.Day))
	pointsOf := map[string][]wire.Point{}
	for i := range report.Items {
		points := make([]wire.Point, len(days))
		for n, day := range days {
			points[n].Time = day.From
		}
		report.Items[i].Points = points
		pointsOf[report.Items[i].Value] = points
	}

	var requests errgroup.Group
	requests.SetLimit(requestsAtOnce)
	// Today comes first, before it can grow past the total.
	for n := len(days) - 1; n >= 0; n-- {
		oneDay := query
		oneDay.Period = days[n]
		requests.Go(func() error {
			totals, err := r.history(oneDay)
			for _, total := range totals.Items {
				if points, listed := pointsOf[total.Value]; listed {
					points[n] = total.AsPoint(days[n].From)
				}
			}
			return err
		})
	}
	return report, requests.Wait()
}

// wholeDays widens a period to local midnights. An end that is the present stays so.
func wholeDays(period client.Period, now time.Time) client.Period {
	lastMoment := now
	if !period.To.IsZero() {
		lastMoment = period.To.Local().Add(-time.Nanosecond)
		period.To = timespec.StartOfDay(lastMoment, 1)
	}
	period.From = timespec.StartOfDay(cmp.Or(period.From, lastMoment).Local(), 0)
	return period
}

// splitIntoDays cuts a period at every nth midnight of its zone.
func splitIntoDays(period client.Period, n int) (days []client.Period) {
	for from := period.From; from.Before(period.To); {
		to := timespec.StartOfDay(from, n)
		if to.After(period.To) {
			to = period.To
		}
		days = append(days, client.Period{From: from, To: to})
		from = to
	}
	return days
}
