package postgres

import (
	"bytes"
	"testing"
)

// FuzzServerText gives each reader of a server's short answers, and of a stored position, the same text.
func FuzzServerText(f *testing.F) {
	for _, seed := range []string{"10:20:12,15", "1\t0/3000158\tno recovery target\n2\t1/0\n", ":", string(make([]byte, positionSize))} {
		f.Add(seed, uint32(1))
	}
	f.Fuzz(func(t *testing.T, text string, n uint32) {
		endOfTimeline(text, n)
		if snapshot, err := parseSnapshot(text); err == nil {
			snapshot.shows(n)
		}
		if p, err := parsePosition([]byte(text)); err == nil && !bytes.Equal(p.appendTo(nil), []byte(text)) {
			t.Fatalf("position %x is read as %+v", text, p)
		}
	})
}
