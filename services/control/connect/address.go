package connect

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"braid/pkg/spec"
)

// address is where a SQL database is, and how to log in.
type address struct {
	kind, user, password string
	// host has any port, and path is a database, or SQL Server's instance.
	host, path string
	options    map[string]string
}

const hostAndPort = `(?:[\w.-]+|\[[\w:.]+\]|\$\{BRAID_SECRET_\w+\})(?::\d{1,5})?`

var validHost = regexp.MustCompile(`^` + hostAndPort + `(?:,` + hostAndPort + `)*$`)

// escaped keeps a reference to a secret, which the service that connects fills in, and the stars of a stored password.
func escaped(s string) string {
	if reference.MatchString(s) {
		return s
	}
	return strings.NewReplacer("+", "%20", "%2A", "*").Replace(url.QueryEscape(s))
}

func (a address) String() string {
	text := a.kind
	if a.kind == spec.MSSQL {
		text = "sqlserver"
	}
	if text += "://"; a.password != "" {
		text += escaped(a.user) + ":" + escaped(a.password) + "@"
	} else if a.user != "" {
		text += escaped(a.user) + "@"
	}
	if text += a.host; a.path != "" {
		text += "/" + escaped(a.path)
	}
	separator := "?"
	for _, name := range slices.Sorted(maps.Keys(a.options)) {
		if a.options[name] != "" {
			text, separator = text+separator+name+"="+escaped(a.options[name]), "&"
		}
	}
	return text
}

// The options of Java's drivers that go into a URL, by their names in lower case.
var driverOptions = map[string]map[string]string{
	spec.Postgres: {
		"sslmode": "sslmode", "sslrootcert": "sslrootcert", "sslcert": "sslcert", "sslkey": "sslkey", "sslpassword": "sslpassword",
		"currentschema": "search_path", "options": "options",
	},
	spec.MSSQL: {
		"encrypt": "encrypt", "trustservercertificate": "TrustServerCertificate", "hostnameincertificate": "hostNameInCertificate",
		"servercertificate": "certificate", "databasename": "database", "database": "database",
	},
	// Braid's own options pass too, as Java's trust stores cannot.
	spec.MySQL: {
		"sslmode": "ssl-mode", "ssl.mode": "ssl-mode", "ssl-mode": "ssl-mode", "ssl-ca": "ssl-ca", "ssl-cert": "ssl-cert", "ssl-key": "ssl-key",
		"http-port": "http-port", "backends": "backends", "load-via": "load-via", "replication-num": "replication-num",
	},
}

// setOption takes one of a driver's options, and reports whether it has any effect.
func (a *address) setOption(name, value string) bool {
	name = strings.ToLower(name)
	weak := func(option, value string) { a.options[option] = cmp.Or(a.options[option], value) }
	switch ours, on := driverOptions[a.kind][name], strings.EqualFold(value, "true"); {
	case name == "user" || name == "username":
		a.user = value
	case name == "password":
		a.password = value
	case ours == "ssl-mode":
		a.options[ours] = strings.Replace(strings.ToUpper(value), "PREFERRED", "REQUIRED", 1)
	case ours != "":
		a.options[ours] = value
	case a.kind == spec.Postgres && name == "ssl" && (on || value == ""):
		weak("sslmode", "verify-full")
	case a.kind == spec.MySQL && name == "usessl" && !on:
		weak("ssl-mode", "DISABLED")
	case a.kind == spec.MySQL && name == "verifyservercertificate" && !on:
		weak("ssl-mode", "REQUIRED")
	case a.kind == spec.MSSQL && (name == "instance" || name == "instancename"):
		a.path = value
	default:
		return false
	}
	return true
}

func newAddress(kind string) address {
	a := address{kind: kind, options: map[string]string{}}
	if kind == spec.MSSQL {
		a.options["encrypt"] = "true" // as in Microsoft's JDBC driver
	}
	return a
}

// debeziumAddress reads the settings that start with "database." or "driver.".
func (t *translator) debeziumAddress(kind string) address {
	a := newAddress(kind)
	for _, name := range slices.Sorted(maps.Keys(t.config)) {
		if group, option, _ := strings.Cut(name, "."); (group == "database" || group == "driver") && a.setOption(option, fromEnv(t.config[name])) {
			t.exactly(name)
		}
	}
	t.required("database.user")
	if a.host = t.required("database.hostname"); t.get("database.port") != "" {
		a.host = net.JoinHostPort(strings.Trim(a.host, "[]"), t.get("database.port"))
	}
	if a.host != "" && !validHost.MatchString(a.host) {
		t.report("database.hostname", "database.hostname and database.port are not a host and a port", "correct them")
	}
	return a
}

var (
	jdbcURL      = regexp.MustCompile(`(?s)^jdbc:(postgresql|mysql|sqlserver)://(?:([^:/?;@]*)(?::([^/?;@]*))?@)?([^/?;\\@]*)(?:[/\\]([^?;:@]*)(:\d+)?)?(?:[?;](.*))?$`)
	jdbcProperty = regexp.MustCompile(`[^;=]+=\s*\{(?:\}\}|[^}])*\}|[^;]+`)
	jdbcKinds    = map[string]string{"postgresql": spec.Postgres, "mysql": spec.MySQL, "sqlserver": spec.MSSQL}
	optionName   = regexp.MustCompile(`^[A-Za-z][\w.-]{0,60}$`)
)

// jdbcAddress reads connection.url, connection.user and connection.password. Its kind is empty if they have a problem.
func (t *translator) jdbcAddress() address {
	const setting, example = "connection.url", "write it as jdbc:postgresql://HOST:5432/DATABASE, jdbc:mysql://HOST:3306/DATABASE or jdbc:sqlserver://HOST:1433;databaseName=DATABASE"
	written := t.required(setting)
	user, password := t.get("connection.user"), t.exactly("connection.password")
	m := jdbcURL.FindStringSubmatch(written)
	if m == nil || !validHost.MatchString(m[4]) {
		if written != "" {
			t.report(setting, setting+" is not the JDBC URL of PostgreSQL, MySQL, StarRocks or SQL Server", example)
		}
		return address{}
	}
	a := newAddress(jdbcKinds[m[1]])
	a.user, a.password, a.host, a.path = cmp.Or(unescaped(m[2]), user), cmp.Or(unescaped(m[3]), password), m[4]+m[6], unescaped(m[5])
	options := split(m[7], "&")
	if a.kind == spec.MSSQL {
		options = jdbcProperty.FindAllString(m[7], -1)
	}
	for _, option := range options {
		name, value, found := strings.Cut(option, "=")
		if name = strings.TrimSpace(name); !found && name != "ssl" || !optionName.MatchString(name) {
			t.report(setting, setting+" has an option that is not NAME=VALUE", "percent-encode the password, or give it in connection.password")
			return address{}
		}
		if a.kind != spec.MSSQL {
			value = unescaped(value)
		} else if value = strings.TrimSpace(value); strings.HasPrefix(value, "{") && strings.HasSuffix(value, "}") {
			value = strings.ReplaceAll(value[1:len(value)-1], "}}", "}")
		}
		if !a.setOption(name, value) {
			t.note("the option %s of %s has no effect, and is ignored", name, setting)
		}
	}
	if a.kind == spec.MySQL && a.path == "" || a.kind == spec.MSSQL && a.options["database"] == "" {
		t.report(setting, setting+" names no database", example)
	}
	return a
}

// unescaped takes text that is not validly percent-encoded as it is.
func unescaped(s string) string {
	if plain, err := url.QueryUnescape(s); err == nil {
		return plain
	}
	return s
}
