package statements

import (
	"strings"
	"testing"

	"braid/pkg/api"
	"braid/pkg/problem"
)

func TestImportFindsMistakes(t *testing.T) {
	const declared = "CREATE STREAM a (id INT KEY, n INT) WITH (KAFKA_TOPIC='a', FORMAT='JSON');\r\n"
	const registered = "CREATE STREAM a WITH (KAFKA_TOPIC='a', VALUE_FORMAT='AVRO');\n"
	for _, c := range []struct{ name, text, want string }{
		{"q.sql", declared + "CREATE STREAM b AS SELECT id, nn FROM a;", "q.sql:2:31 sql.unknown_column"},
		{"q.sql", declared + "CREATE STREAM b AS SELECT * FROM a;\nCREATE TABLE c AS SELECT * FROM b;", "q.sql:3:1 sql.result_kind"},
		{"q.sql", registered + "CREATE STREAM b AS SELECT * FROM a;\nCREATE STREAM c AS SELECT anything FROM b;", ""},
		{"q.sql", declared + "CREATE STREAM b AS SELECT * FROM a; EXIT; DROP STREAM b;", ""},
		{"c.json", "// the sink\n{\"connector.class\": \"x\"}", "c.json:1:1 import.unreadable"},
	} {
		response, err := (&Service{}).Import(t.Context(), &api.ImportRequest{Files: []*api.TextFile{{Name: c.name, Text: c.text}}})
		var got string
		if p := problem.As(err); p != nil {
			got = p.Place.String() + " " + p.Code
		} else if !strings.Contains(response.GetPipelineFile(), "CREATE STREAM b") {
			got = "no view"
		}
		if got != c.want {
			t.Errorf("%s\ngives %q, not %q: %v", c.text, got, c.want, err)
		}
	}
}
