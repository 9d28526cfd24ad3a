package history

import (
	"slices"

	"qpacer/internal/stream"
	"qpacer/wire"
)

// A host drops a line from its totals an hour after the line last grew. A database that was restored, or could not
// write, may have missed some of that line's bytes. This file recovers them, and records them all as gaps.

// endedUses returns what the ended lines had gained since the last totals. span is the time between the two totals.
func endedUses(last, totals *stream.Totals, span Span) (uses []Use) {
	for _, ended := range totals.Ended {
		if ended.Until <= last.Clock {
			continue
		}
		// life is when the line grew, by the host's clock, and when is the same time by the database's.
		life := Span{For(max(ended.Total.Since, last.Clock)), For(ended.Until)}
		offset := span.To - For(totals.Clock)
		when := Span{life.From + offset, life.To + offset}.within(span)
		if when.length() == 0 {
			when = span // the host has been down, or the database's clock has stepped
		}
		from, _ := slices.BinarySearchFunc(last.Lines, ended.Total.Subject, stream.Total.Compare)
		uses = append(uses, differences(last.Lines[from:], []stream.Total{ended.Total}, when, life.length(), true)...)
	}
	return uses
}

// unnamedUse returns the bytes that a host has sent since the last totals and that no use in named accounts for.
// They go to the other tenants.
func unnamedUse(last, totals *stream.Totals, named []Use, span Span) []Use {
	if last.TxBytes == nil || totals.TxBytes == nil {
		return nil
	}
	rest := *totals.TxBytes - *last.TxBytes
	for i := range named {
		if named[i].Policy == "" {
			rest -= named[i].Bytes
		}
	}
	line := stream.Total{Subject: stream.Subject{Tenant: wire.OtherTenants}, TxBytes: rest}
	return differences(nil, []stream.Total{line}, span, span.length(), true)
}
