package sink

import (
	"context"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"braid/pkg/deadletter"
)

// An appended row may have no key that would make a second write harmless. A
// letter and its record's row are stored apart, so a crash between the two can
// leave a letter for a record that is yet to be read again, or that is stored.

// letterMark stands for a letter in Checkpoint.Mended.
func letterMark(id []byte) string {
	var sum xxhash.Digest
	sum.Reset()
	_, _ = sum.Write(id) // never fails
	return hex.EncodeToString(sum.Sum(nil))
}

// mended lists the letters that storing these changes makes stale.
func (l *lane) mended(changes []*Change) string {
	l.letters.mu.Lock()
	defer l.letters.mu.Unlock()
	if !l.appends || l.letters.box.Len() == 0 {
		return ""
	}
	var marks []string
	for _, c := range changes {
		if c.Action == Put && l.letters.box.Find(c.identity) != nil {
			marks = append(marks, letterMark(c.identity))
		}
	}
	return strings.Join(marks, " ")
}

// clearMended removes the letters that the last claimants stored but did not live to clear.
func (s *session) clearMended(ctx context.Context) error {
	marks := map[string]bool{}
	for _, l := range s.lanes {
		for mark := range strings.FieldsSeq(l.checkpoint.Mended) {
			marks[mark] = true
		}
	}
	if len(marks) == 0 {
		return nil
	}
	var stored []*Change
	for _, letter := range s.letters.list(func(l *deadletter.Letter) bool { return marks[letterMark(l.ID)] }) {
		stored = append(stored, &Change{identity: letter.ID})
	}
	return s.letters.clear(ctx, stored)
}

// behind drops the letters of appended records that the lane has yet to read.
func (l *lane) behind(letters []*deadletter.Letter) []*deadletter.Letter {
	next := max(l.checkpoint.Offset, l.starts[l.partition])
	return slices.DeleteFunc(letters, func(letter *deadletter.Letter) bool {
		return l.appends && l.reads(letter) && letter.Offset >= next && string(letter.ID[placeBytes:]) == l.ledger.Basis.TopicID
	})
}
