package stack

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// Addresses says where a stack's servers are. Each URL has an administrator's credentials.
type Addresses struct {
	KafkaBrokers string
	PostgresURL  string
	MongoURL     string
	MSSQLURL     string
	// SimulatorURL equals MSSQLURL when that is the simulator, and is otherwise empty.
	SimulatorURL string
	MySQLURL     string
	StarRocksURL string
	// StarRocksSimulatorURL is to StarRocksURL as SimulatorURL is to MSSQLURL.
	StarRocksSimulatorURL string
	JaegerURL             string
	OTLPEndpoint          string
}

type variable struct {
	name  string
	value *string
}

func (a *Addresses) variables() []variable {
	return []variable{
		{"KAFKA_BROKERS", &a.KafkaBrokers},
		{"POSTGRES_URL", &a.PostgresURL},
		{"MONGO_URL", &a.MongoURL},
		{"MSSQL_URL", &a.MSSQLURL},
		{"BRAID_SIMULATOR_URL", &a.SimulatorURL},
		{"MYSQL_URL", &a.MySQLURL},
		{"STARROCKS_URL", &a.StarRocksURL},
		{"BRAID_STARROCKS_SIMULATOR_URL", &a.StarRocksSimulatorURL},
		{"JAEGER_URL", &a.JaegerURL},
		{"BRAID_OTLP_URL", &a.OTLPEndpoint},
	}
}

// AddressesFromEnv reads the variables that a stack's env file exports.
func AddressesFromEnv() Addresses {
	var a Addresses
	for _, v := range a.variables() {
		*v.value = os.Getenv(v.name)
	}
	return a
}

// Simulated reports whether the SQL Server is the simulator.
func (a Addresses) Simulated() bool { return a.MSSQLURL == a.SimulatorURL }

// Addresses returns where the stack's servers are.
func (s *Stack) Addresses() Addresses {
	a := Addresses{
		KafkaBrokers: s.addr(Kafka),
		PostgresURL:  s.postgresURL(postgresDatabase),
		MongoURL:     "mongodb://" + s.addr(Mongo) + "/?replicaSet=rs0",
		MSSQLURL:     s.RealMSSQL,
		MySQLURL:     s.mysqlURL(),
		StarRocksURL: s.RealStarRocks,
		JaegerURL:    "http://" + s.addr(Jaeger),
		OTLPEndpoint: "http://" + s.addr(TraceRelay),
	}
	if s.RealMSSQL == "" {
		a.MSSQLURL, a.SimulatorURL = s.simulatorURL(), s.simulatorURL()
	}
	if s.RealStarRocks == "" {
		a.StarRocksURL, a.StarRocksSimulatorURL = s.starRocksURL(), s.starRocksURL()
	}
	return a
}

// clients go on the user's PATH. The whole tools folder would hide their own python and java.
var clients = []string{"grpcurl", "sqlcmd", "kcat", "psql", "mongoexport", "mongoimport"}

func (s *Stack) envFile() string { return filepath.Join(s.Dir, "env") }

// EnvFileForShell names the shell file that describes the stack, as the user would type it here.
func (s *Stack) EnvFileForShell() string {
	file := s.envFile()
	if here, err := os.Getwd(); err == nil {
		file = strings.TrimPrefix(file, here+string(filepath.Separator))
	}
	return shellQuote(file)
}

// ConsoleURL is where control serves the console.
func (s *Stack) ConsoleURL() string { return "http://" + s.addr(portConsole) }

// Env returns the variables of the env file, except PATH, as NAME=value.
func (s *Stack) Env() []string {
	env := []string{
		"BRAID_STACK=" + s.Dir,
		s.fileRoot(),
		"BRAID_ADDR=" + s.addr(Control),
		"REGISTRY_URL=http://" + s.addr(portRegistry),
		"PROXY_URL=http://" + s.addr(portProxy),
		"CONNECT_URL=http://" + s.addr(portConnect),
		"CONSOLE_URL=" + s.ConsoleURL(),
	}
	addresses := s.Addresses()
	for _, v := range addresses.variables() {
		env = append(env, v.name+"="+*v.value)
	}
	if mssql, err := url.Parse(addresses.MSSQLURL); err == nil {
		server := mssql.Hostname() + strings.ReplaceAll(mssql.Path, "/", `\`)
		if mssql.Port() != "" {
			server += "," + mssql.Port()
		}
		password, _ := mssql.User.Password()
		env = append(env, "SQLCMDSERVER="+server, "SQLCMDUSER="+mssql.User.Username(),
			"SQLCMDPASSWORD="+password, "SQLCMDDBNAME="+mssql.Query().Get("database"))
	}
	return env
}

func (s *Stack) writeEnv() error {
	links := filepath.Join(s.Dir, "bin")
	if err := os.MkdirAll(links, 0o755); err != nil {
		return err
	}
	for _, client := range clients {
		link := filepath.Join(links, client)
		if err := os.Remove(link); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.Symlink(s.tool(client), link); err != nil {
			return err
		}
	}
	if err := s.writeMySQLClient(links); err != nil {
		return err
	}
	var text []byte
	for _, setting := range s.Env() {
		name, value, _ := strings.Cut(setting, "=")
		text = fmt.Appendf(text, "export %s=%s\n", name, shellQuote(value))
	}
	text = fmt.Appendf(text, "export PATH=%s:\"$PATH\"\n", shellQuote(s.Bin+":"+links))
	return os.WriteFile(s.envFile(), text, 0o600)
}

// shellQuote returns text as one word of a shell command.
func shellQuote(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:,@"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
