package verify

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"braid/pkg/api"
)

const strayRow = "a row that no record gives"

// judge goes through an audit's entries, a hash at a time: first its rows, then its records.
type judge interface {
	addRow(value []byte)
	addRecord(at recordPlace, value []byte)
	endHash()
	// finish notes what could not be verified.
	finish()
}

// tally is the judge of a target that has a row for each record.
type tally struct {
	*audit
	terms *api.AppendedTerms
	limit int
	// whyMore says why a row may have no record.
	whyMore string
	found   *api.Comparison
	// gone counts the records whose rows may have been taken away, older those of an earlier form, and strays the rows that are excused.
	gone, older, strays int64

	// The rest is of the hash in hand: its rows, the records that must have one, those that may, and the last of all these.
	rows, owed, optional int64
	last                 recordPlace
}

// settle sets the audit's outcome.
func (a *audit) settle(ctx context.Context, entries *shelf, terms *api.AppendedTerms, limit int) error {
	t := &tally{audit: a, terms: terms, limit: limit, whyMore: terms.WhyMore, found: &api.Comparison{Copy: a.name(), Appended: true}}
	for _, since := range terms.Since {
		if since > 0 {
			t.whyMore = cmp.Or(t.whyMore, "its columns or format have changed")
		}
	}
	var j judge = t
	if terms.Merged {
		j = &merger{tally: t}
	}
	var hash []byte
	if err := entries.each(ctx, func(key, value []byte) error {
		if !bytes.Equal(hash, key[:hashBytes]) {
			j.endHash()
			hash = append(hash[:0], key[:hashBytes]...)
		}
		if place := key[hashBytes+1:]; key[hashBytes] == storedRow {
			j.addRow(value)
		} else {
			j.addRecord(recordPlace{int32(binary.BigEndian.Uint32(place)), int64(binary.BigEndian.Uint64(place[4:]))}, value)
		}
		return nil
	}); err != nil {
		return err
	}
	j.endHash()
	j.finish()
	if t.found.Rows+t.found.Extra > 0 || len(a.unverified) == 0 {
		slices.SortFunc(t.found.Differences, func(a, b *api.Difference) int { return byKey(a.Key, b.Key) })
		a.comparison = t.found
	}
	return nil
}

func (t *tally) finish() {
	t.note(t.gone, "%d records have no row, and %s", t.terms.WhyFewer)
	t.note(t.older, "%d records are from before its columns or format changed, and match no row")
	t.note(t.strays, "%d rows match no record, and %s", t.whyMore)
}

func (t *tally) addRow([]byte) { t.rows++ }

func (t *tally) addRecord(at recordPlace, _ []byte) {
	switch t.last = at; {
	case t.mayLack(at):
		t.optional++
	case at.offset < t.terms.Since[at.partition]:
		if t.optional++; t.owed+t.optional > t.rows {
			t.older++
		} else {
			t.found.Rows++
		}
	case t.owed < t.rows:
		t.owed++
		t.found.Rows++
	case t.terms.WhyFewer != "":
		t.gone++
	default:
		t.found.Rows++
		t.found.Missing++
		t.list(api.DifferenceKind_DIFFERENCE_KIND_MISSING, at.String)
	}
}

// endHash judges the rows that the hash's records leave over.
func (t *tally) endHash() {
	records := t.owed + t.optional
	surplus := max(0, t.rows-records)
	extra := surplus
	if t.whyMore != "" && t.terms.Distinct {
		extra = max(0, t.rows-max(records, 1))
	} else if t.whyMore != "" {
		extra = 0
	}
	t.found.Extra, t.strays = t.found.Extra+extra, t.strays+surplus-extra
	for range min(extra, int64(t.limit)) {
		t.list(api.DifferenceKind_DIFFERENCE_KIND_EXTRA, func() string {
			if records == 0 {
				return strayRow
			}
			return "a copy of " + t.last.String()
		})
	}
	t.rows, t.owed, t.optional = 0, 0, 0
}

func (t *tally) list(kind api.DifferenceKind, key func() string) {
	if len(t.found.Differences) < t.limit {
		t.found.Differences = append(t.found.Differences, &api.Difference{Key: key(), Kind: kind})
	}
}
