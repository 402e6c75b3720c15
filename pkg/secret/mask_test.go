package secret

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/pkg/problem"
)

func TestMask(t *testing.T) {
	for written, want := range map[string]string{
		"postgres://u:pw@h:5432/db?sslmode=require":      "postgres://u:*****@h:5432/db?sslmode=require",
		"sqlserver://h:1433?password=one@two&database=d": "sqlserver://h:*****",
		"u:pw@h/db":        "u:*****@h/db",
		"mongodb:/u:pw@h":  "mongodb:*****@h",
		"mongodb://u:pw/h": "mongodb://u:*****",
		"postgres://h/?password=${BRAID_SECRET_A}&pwd=two": "postgres://h/?password=${BRAID_SECRET_A}&pwd=*****",
	} {
		assert.Equal(t, want, mask(written))
	}
	for _, harmless := range []string{
		"postgres://u@h:5432/db", "mongodb://a:1,b:2/?replicaSet=rs0", "postgres://[::1]:5432/db", "postgres:///db?host=/run/a:b",
		"postgres://u:${BRAID_SECRET_A}@h:${BRAID_SECRET_B}/db", "postgres://h:${BRAID_SECRET_B}/db", "server=tcp:h,1433;database=d",
	} {
		assert.Equal(t, harmless, mask(harmless))
	}
}

func TestPasswordThatWouldBeTakenForAHostIsRefused(t *testing.T) {
	for written, refused := range map[string]bool{
		"postgres://u:one@two/three@h/db": true, "postgres://u:12/three@h/db": true, "mongodb://u:12?x=three@h": true,
		"sqlserver://u:12#three@h": true, "postgres://postgres://u:three@h/db": true,
		"postgres://u:one@two@h/db": false, "postgres://h:5432/db?user=ann@corp": false, "postgres://u:one%2Ftwo@h/db": false,
	} {
		t.Setenv("BRAID_SECRET_URL", written)
		_, err := Key("").Open(Connection{URL: "${BRAID_SECRET_URL}"})
		if assert.Equal(t, refused, err != nil, written) && refused {
			assert.Equal(t, "secret.url", problem.As(err).Code)
			assert.NotContains(t, err.Error(), "three")
		}
	}
}

// FuzzMask puts any text in the middle of a password, in each place where one can be written.
func FuzzMask(f *testing.F) {
	const mark = "MARK"
	forms := []string{
		"postgres://u:%s@h:5432/db", "mongodb+srv://u:%s@h/?x=a@b", "u:%s@h/db", "mongodb:/u:%s@h", "jdbc:postgresql://h:1/db?password=%s",
		"sqlserver://h:1433?password=%s&database=d", "host=h password='%s' user=u", "server=tcp:h;PWD=%s;", "postgres://u:%[1]s@h?sslpassword=%[1]s",
	}
	for _, seed := range []string{"", "@", "/?#", "://", "${BRAID_SECRET_A}", "&password=${BRAID_SECRET_A}&", "\n", "\xff%"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		Scrub(middle, middle)
		spills(middle)
		for _, form := range forms {
			written := fmt.Sprintf(form, mark+middle+mark)
			c, err := Key("k").Seal(written)
			require.NoError(t, err)
			require.NotContains(t, c.URL+Scrub("cannot parse "+written, written), mark)
			if opened, err := Key("k").Open(c); err != nil {
				require.NotContains(t, strings.ReplaceAll(err.Error(), "BRAID_SECRET_", ""), mark+middle+mark)
			} else {
				require.Equal(t, written, opened)
			}
		}
	})
}
