package store

import (
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/budget"
	"qpacer/store/record"
)

// The columns in JSON are decoded here and not by the driver, so that one which cannot be read marks
// its own row and fails no query.

// scanGrantRecord treats a grant record that cannot be read like one that a restore has lost: the host will say what it holds.
func scanGrantRecord(row pgx.CollectableRow) (p record.GrantRecord, err error) {
	var text []byte
	err = row.Scan(&p.Host, &text)
	decodeColumn("passbook", text, &p.GrantRecord, new(string))
	if p.GrantRecord == nil || p.Check() != nil {
		p.GrantRecord = &budget.GrantRecord{Doubted: true}
	}
	return p, err
}

func (l listsByHash) scanHost(row pgx.CollectableRow) (h record.Host, err error) {
	var patch, own, held, shapes, confirmation []byte
	err = row.Scan(&h.Name, &patch, &own, &h.Generation, &h.Connection, &h.LastSeen, &h.Digest, &held, &shapes, &h.Bid,
		&h.Maintenance, &h.Unheard, &h.Level, &h.ContestedSince, &h.OutdatedSince, &h.Foreign,
		&confirmation, &h.Relabelled, &h.Oversized, &h.Restored)
	h.MayHold = l.find("held_list", held, &h.Unreadable)
	h.Shapes = l.find("shapes_list", shapes, &h.Unreadable)
	decodeColumn("labels", patch, &h.Patch, &h.Unreadable)
	decodeColumn("own_labels", own, &h.OwnLabels, &h.Unreadable)
	decodeColumn("confirmation", confirmation, &h.Confirmation, new(string)) // an unreadable one confirms nothing
	return h, err
}

func scanDevice(row pgx.CollectableRow) (d record.Device, err error) {
	var description, patch, findings []byte
	err = row.Scan(&d.Host, &d.Name, &d.Source, &description, &patch, &d.Missing, &findings, &d.ObservedAt)
	decodeColumn("description", description, &d.Description, &d.Unreadable)
	decodeColumn("labels", patch, &d.Patch, &d.Unreadable)
	decodeColumn("findings", findings, &d.Findings, new(string)) // the next report raises them again
	return d, err
}

func scanBlob(row pgx.CollectableRow) (b record.Blob, err error) {
	err = row.Scan(&b.Host, &b.Name, &b.Data)
	return b, err
}

// decodeColumn decodes JSON into a value, which stays as it is if the column is null or cannot be read.
// In the second case, unreadable is set to the reason.
func decodeColumn[T any](column string, text []byte, into *T, unreadable *string) {
	if text == nil {
		return
	}
	var value T
	if err := json.Unmarshal(text, &value); err != nil {
		*unreadable = fmt.Sprintf("%s: %.200s", column, err)
		return
	}
	*into = value
}
