package store

import (
	"github.com/jackc/pgx/v5"

	"qpacer/store/record"
)

// A policy with no device_selector goes to every host, and nearly all of them answer with no more than a new digest.
// A host's row says whether such answers are all that has happened to it lately, and replicas then read only those.
// Any other write moves tick away from answered, and so has the whole row read.

// onlyAnswered is the condition that a host's row has had nothing but answers since the tick $1.
const onlyAnswered = `(tick = answered AND before_answers <= $1)`

// changedWholly is the condition that a host's row has had some other write since the tick $1.
const changedWholly = `tick > $1 AND NOT ` + onlyAnswered

// isAnswer reports whether an observation changes no more of a snapshot than a record.Answer has.
func (o *Observation) isAnswer() bool {
	changesDevices := len(o.Devices)+len(o.QPs)+len(o.Rosters) > 0
	if o.Release || changesDevices {
		return false
	}
	if o.Ack == nil {
		return o.MayHold != nil
	}
	return o.Ack.Bid == nil && o.Ack.Oversized == ""
}

func queueAnswersSince(batch *pgx.Batch, tick int64, lists listsByHash, into *[]record.Answer) {
	query := batch.Queue(`SELECT name, digest, confirmation, held_list, shapes_list FROM hosts WHERE tick > $1 AND `+onlyAnswered, tick)
	collect(query, lists.scanAnswer, into)
}

func (l listsByHash) scanAnswer(row pgx.CollectableRow) (a record.Answer, err error) {
	var confirmation, held, shapes []byte
	err = row.Scan(&a.Host, &a.Digest, &confirmation, &held, &shapes)
	decodeColumn("confirmation", confirmation, &a.Confirmation, new(string)) // an unreadable one confirms nothing
	a.MayHold = l.find("held_list", held, &a.Unreadable)
	a.Shapes = l.find("shapes_list", shapes, &a.Unreadable)
	return a, err
}
