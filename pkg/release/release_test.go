package release

import (
	"strings"
	"testing"

	"braid/pkg/problem"
)

func TestDecode(t *testing.T) {
	for _, c := range []struct {
		stored, code, says string
		want               int
	}{
		{stored: `{"n": 7}`, want: 7},
		{stored: `{"version": 1, "n": 7}`, want: 7},
		{stored: `{"version": 2, "n": 7, "added": true}`, want: 7},
		{stored: `{"n": 7, "version": 3}`, code: "format.newer", says: "the thing is stored in format 3"},
		{stored: `{"n": {"high": 7}, "version": 3}`, code: "format.newer", says: "reads up to format 2"},
		{stored: `{"n": 7`, code: "other", says: "read the thing"},
	} {
		var into struct{ N int }
		got := &problem.Error{}
		if err := Decode("the thing", []byte(c.stored), 2, &into); err != nil {
			got = problem.From(err, "other")
		}
		if into.N != c.want || got.Code != c.code || !strings.Contains(got.What, c.says) {
			t.Errorf("%s gave %d and %s: %v", c.stored, into.N, got.Code, got)
		}
	}
}
