package mysqldb

import (
	"testing"

	"github.com/stretchr/testify/require"

	"braid/pkg/problem"
)

func TestParse(t *testing.T) {
	config, err := Parse("mysql://a%40b:p%2Fw@db.example/my%20shop")
	require.NoError(t, err)
	require.Equal(t, []string{"a@b", "p/w", "db.example:3306", "my shop"}, []string{config.User, config.Passwd, config.Addr, config.DBName})
}

func TestOnlyLoopbackIsInClearByDefault(t *testing.T) {
	for rest, want := range map[string]string{
		"db.example/d": "verified", "10.0.0.1/d": "verified", "localhost.example/d": "verified", "localhost/d?ssl-mode=verify_identity": "verified",
		"localhost/d": "clear", "127.0.0.1:4000/d": "clear", "[::1]/d": "clear", "db.example/d?ssl-mode=DISABLED": "clear",
		"db.example/d?ssl-mode=REQUIRED": "encrypted",
	} {
		config, err := Parse("mysql://u@" + rest)
		require.NoError(t, err)
		got := "verified"
		if config.TLS == nil {
			got = "clear"
		} else if config.TLS.InsecureSkipVerify {
			got = "encrypted"
		}
		require.Equal(t, want, got, rest)
		require.False(t, config.AllowFallbackToPlaintext)
	}
}

func TestBadURLsAreRefusedWithoutTheirPassword(t *testing.T) {
	for rest, want := range map[string]string{
		"h": "database", "h:port/d": "malformed", "h/d?sslmode=REQUIRED": `did you mean "ssl-mode"`, "h/d?allowAllFiles=true": "unknown option",
		"h/d?ssl-mode=PREFERRED": "VERIFY_IDENTITY", "h/d?ssl-mode=VERIFY_CA": "add ssl-ca", "h/d?ssl-ca=absent.pem": "cannot be read",
		"h/d?ssl-mode=REQUIRED&ssl-ca=ca.pem": "would not use", "h/d?ssl-key=absent.pem": "no pair",
	} {
		_, err := Parse("mysql://u:hunter2@" + rest)
		require.ErrorContains(t, err, want, rest)
		require.NotContains(t, err.Error(), "hunter2")
		require.Equal(t, "mysql.url", problem.As(err).Code)
	}
}

func TestQuoting(t *testing.T) {
	require.Equal(t, "`a.b`.`c``d`", Quote("a.b", "c`d"))
	require.Equal(t, "`a`, `b`", QuoteAll([]string{"a", "b"}))
	require.Equal(t, `'it''s'`, Literal("it's"))
	require.Equal(t, `_utf8mb4 X'5c27'`, Literal(`\'`))
}
