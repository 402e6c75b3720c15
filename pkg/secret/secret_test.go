package secret

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/pkg/problem"
)

func TestInlinePasswordsAreSealed(t *testing.T) {
	for _, written := range []string{
		"postgres://u:hunter2@h/db", "postgres://u:hun@ter2:hunter2@h/db", "mongodb+srv://u:hunter2@a,b/?x=1",
		"sqlserver://h?database=d&Password=hunter2&x=1", "host=h password='a hunter2' user=u", "server=h;PWD=hunter2;",
		"postgres://u:${BRAID_SECRET_A@hunter2@h", "postgres://u:${hunter2}@h",
	} {
		c, err := Key("k").Seal(written)
		require.NoError(t, err)
		stored, err := json.Marshal(c)
		require.NoError(t, err)
		assert.NotContains(t, string(stored), "hunter2")
		assert.NotContains(t, Scrub("cannot parse "+written, written), "hunter2")

		again, err := Key("k").Seal(written)
		require.NoError(t, err)
		assert.Equal(t, c, again)
		opened, err := Key("k").Open(c)
		require.NoError(t, err)
		assert.Equal(t, written, opened)

		_, err = Key("other").Open(c)
		assert.Equal(t, "secret.wrong_key", problem.As(err).Code)
		_, err = Key("").Seal(written)
		assert.Equal(t, "secret.no_key", problem.As(err).Code)
	}
}

func TestReferences(t *testing.T) {
	file := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(file, []byte("\ufeffp@ss /w\r\n"), 0o600))
	t.Setenv("BRAID_SECRET_PW_FILE", file)
	t.Setenv("BRAID_SECRET_URL", "postgres://u:p@h/db")
	t.Setenv("BRAID_SECRET_HOST", "h:5432")
	for written, want := range map[string]string{
		"${BRAID_SECRET_URL}": "postgres://u:p@h/db",
		"postgres://u:${BRAID_SECRET_PW}@${BRAID_SECRET_HOST}/db": "postgres://u:p%40ss%20%2Fw@h:5432/db",
		"sqlserver://h?password=${BRAID_SECRET_PW}&database=d":    "sqlserver://h?password=p%40ss%20%2Fw&database=d",
	} {
		c, err := Key("").Seal(written)
		require.NoError(t, err)
		opened, err := Key("").Open(c)
		require.NoError(t, err)
		assert.Equal(t, want, opened)
	}
	_, err := Key("").Seal("postgres://${HOME}/db")
	assert.Equal(t, "secret.name", problem.As(err).Code)
	_, err = Key("").Open(Connection{URL: "${BRAID_SECRET_MISSING}"})
	assert.Equal(t, "secret.unset", problem.As(err).Code)
}
