package pipefile

import (
	"bytes"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

// The command line embeds the copy, as it does not link the parser.
func TestCommittedSchemaIsCurrent(t *testing.T) {
	const copied = "../../../cmd/braid/pipeline.schema.json"
	want, err := Schema()
	if err == nil && flag.Lookup("rewrite").Value.String() == "true" {
		err = os.WriteFile(copied, want, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(copied); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s is out of date (%v): run `go test ./services/control/pipefile -run Schema -rewrite`", copied, err)
	}
}

func TestSettingsAreDescribed(t *testing.T) {
	var manual []byte
	for _, page := range []string{"pipeline-file.md", "files.md"} {
		text, err := os.ReadFile("../../../docs/" + page)
		if err != nil {
			t.Fatal(err)
		}
		manual = append(manual, text...)
	}
	for _, d := range slices.Concat(pipelineSettings, sourceKinds, sourceSettings, tableSettings, viewSettings, sinkKinds, sinkSettings) {
		if !strings.HasSuffix(d.help, ".") || !bytes.Contains(manual, []byte("`"+d.key+"`")) && !bytes.Contains(manual, []byte("`"+d.key+": ")) {
			t.Errorf("%s needs a sentence of help, and a place in the manual", d.key)
		}
	}
}
