package jsontext

import (
	"testing"

	"braid/pkg/sql/fault"
)

// FuzzText holds the package to its invariant, and checks that JSON stays JSON.
func FuzzText(f *testing.F) {
	f.Add(`{"b":[1.50,null,{"a":null}],"a":"\u00e9\"", "b":1e3}`, `{"a":[]}`)
	f.Add(`[1,[2,"x"]]`, `"x"`)
	f.Add(`{"a`, `[\`)
	f.Fuzz(func(t *testing.T, a, b string) {
		_ = fault.Try(func() {
			Field(a, b)
			Element(a, -1)
			Has(a, b)
			Contains(a, b)
			results := []string{Normalize(a), Canonical(a), string(StripNulls(a)), Concat(a, b), Without(a, b)}
			if !Valid(a) || !Valid(b) {
				return
			}
			for _, result := range results {
				if !Valid(result) {
					t.Fatalf("%q and %q gave %q", a, b, result)
				}
			}
			if normal := results[0]; Normalize(normal) != normal || !Contains(normal, normal) {
				t.Fatalf("%q is not settled as %q", a, normal)
			}
		})
	})
}
