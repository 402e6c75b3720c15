package safety

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"braid/pkg/problem"
	"braid/pkg/row"
	"braid/pkg/sink"
	"braid/pkg/spec"
	"braid/services/sql-sink/postgres"
)

func TestPostgresSinkVerifiesTheServer(t *testing.T) {
	db := servers(t).Postgres()
	schema := row.Schema{Columns: []row.Column{{Name: "name", Type: row.Of(row.Text)}}}
	prepare := func(address string) error {
		target, err := postgres.Driver.Open(address, spec.Sink{Table: "names"}, sink.Input{Schema: schema, Appends: true})
		require.NoError(t, err)
		defer target.Close()
		return target.Prepare(t.Context())
	}
	untrusted := prepare(strings.Replace(db.URL, url.QueryEscape(authority.CA), url.QueryEscape(stranger.CA), 1))
	require.Equal(t, "tls.untrusted", problem.From(untrusted, "").Code, untrusted)
	require.NoError(t, prepare(db.URL))
}
