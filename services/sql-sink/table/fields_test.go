package table

import (
	"bytes"
	"testing"
)

func TestNoByteThatNeedsCareIsOrdinary(t *testing.T) {
	for length := 1; length <= 20; length++ {
		for at := range length {
			for c := range 256 {
				text := bytes.Repeat([]byte("a"), length)
				text[at] = byte(c)
				if want := c > '\r' && escapes[c] == 0; ordinary(string(text)) != want {
					t.Fatalf("%q is ordinary: %v", text, !want)
				}
			}
		}
	}
}
