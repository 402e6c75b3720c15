package registry

import "testing"

// FuzzSchema checks that a schema which is accepted can be read again from the form that is stored.
func FuzzSchema(f *testing.F) {
	f.Add(`{"type": "string"}`)
	f.Add(`{"type":"record","name":"r","fields":[{"name":"a","type":["null","r",{"type":"fixed","name":"f","size":2}],"default":null}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		schema, err := ParseSchema(text)
		if err != nil {
			return
		}
		if again, err := ParseSchema(schema.text); err != nil || again.digest != schema.digest {
			t.Fatalf("%q is stored as %q, which is another schema: %v", text, schema.text, err)
		}
	})
}
