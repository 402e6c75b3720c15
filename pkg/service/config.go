package service

import (
	"cmp"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"braid/pkg/bus"
	"braid/pkg/problem"
	"braid/pkg/rpc"
	"braid/pkg/secret"
)

// kafkaProperty starts the variables that become librdkafka properties:
// BRAID_KAFKA_SASL_MECHANISM sets sasl.mechanism.
const kafkaProperty = "BRAID_KAFKA_"

const kafkaProtocol = kafkaProperty + "SECURITY_PROTOCOL"

var validPrefix = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._-]{0,63}$`)

// Config is what every service reads from its environment.
type Config struct {
	// Name is the service's.
	Name   string
	Listen string
	// Address is where others reach this replica. It is also its identity.
	Address string
	// DataDir is this replica's own folder for caches, which may be deleted.
	DataDir string
	// RegistryURL names an existing schema registry, if one is used.
	RegistryURL string
	Key         secret.Key
	Security    rpc.Security
	Kafka       bus.Config
}

func configFromEnv(name, port string) (Config, error) {
	c := Config{Name: name, Listen: cmp.Or(os.Getenv("BRAID_LISTEN"), "127.0.0.1:"+port)}
	host, port, err := net.SplitHostPort(c.Listen)
	if err != nil {
		return c, problem.New("config.listen", "BRAID_LISTEN: %v", err).WithFix("write it as host:port")
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		if host, err = os.Hostname(); err != nil {
			return c, err
		}
	}
	c.Address = cmp.Or(os.Getenv("BRAID_ADVERTISE"), net.JoinHostPort(host, port))
	c.Kafka = bus.Config{
		Brokers:  cmp.Or(os.Getenv("KAFKA_BROKERS"), "127.0.0.1:9092"),
		Prefix:   cmp.Or(os.Getenv("BRAID_PREFIX"), "_braid"),
		Instance: name + "-" + regexp.MustCompile(`[^A-Za-z0-9.-]`).ReplaceAllString(c.Address, "_"),
	}
	if !validPrefix.MatchString(c.Kafka.Prefix) {
		return c, problem.New("config.prefix", "BRAID_PREFIX=%q cannot start a topic's name", c.Kafka.Prefix).
			WithFix("use up to 64 letters, digits, dots, hyphens and underscores")
	}
	if c.Kafka.Properties, err = kafkaProperties(); err != nil {
		return c, err
	}
	if err := checkBrokers(c.Kafka); err != nil {
		return c, err
	}
	if c.DataDir = os.Getenv("BRAID_DATA_DIR"); c.DataDir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return c, problem.New("config.data_dir", "there is no folder for caches: %v", err).WithFix("set BRAID_DATA_DIR")
		}
		c.DataDir = filepath.Join(cache, "braid", "data")
	}
	c.DataDir = filepath.Join(c.DataDir, c.Kafka.Prefix, c.Kafka.Instance)
	if c.RegistryURL, err = secret.Env("BRAID_REGISTRY_URL"); err != nil {
		return c, err
	}
	key, err := secret.Env("BRAID_KEY")
	if err != nil {
		return c, err
	}
	c.Key = secret.Key(key)
	c.Security, err = rpc.SecurityFromEnv()
	return c, err
}

// checkBrokers refuses an address that librdkafka would pass over, to wait for ever with no broker.
func checkBrokers(kafka bus.Config) error {
	protocol := cmp.Or(kafka.Properties["security.protocol"], "PLAINTEXT")
	for broker := range strings.FieldsSeq(strings.ReplaceAll(kafka.Brokers, ",", " ")) {
		// The rest of a URL may hold a password.
		if scheme, _, isURL := strings.Cut(broker, "://"); isURL && !strings.EqualFold(scheme, protocol) {
			return problem.New("config.kafka", "an address in KAFKA_BROKERS starts with %s://, but the protocol is %s", scheme, protocol).
				WithFix("write each broker as host:port, and set %s if they need TLS or a login", kafkaProtocol)
		}
	}
	return nil
}

// keepPrivate closes the caches, which hold rows, to the machine's other users.
func (c Config) keepPrivate() {
	if os.MkdirAll(c.DataDir, 0o700) != nil {
		return // not every service needs the folder, and those that do report it
	}
	if err := os.Chmod(c.DataDir, 0o700); err != nil {
		slog.Warn("other users may be able to read the caches", "error", err)
	}
}

func kafkaProperties() (map[string]string, error) {
	properties := map[string]string{}
	for _, entry := range os.Environ() {
		variable, _, _ := strings.Cut(entry, "=")
		variable = strings.TrimSuffix(variable, "_FILE")
		name, ok := strings.CutPrefix(variable, kafkaProperty)
		if !ok {
			continue
		}
		// The others carry Braid's promises, and are not the user's to change. They are
		// no error, since Kubernetes sets some for a Service named braid-kafka.
		if !strings.HasPrefix(name, "SSL_") && !strings.HasPrefix(name, "SASL_") && variable != kafkaProtocol {
			slog.Warn("ignoring a variable: only Kafka's security protocol, SSL and SASL can be set", "variable", variable)
			continue
		}
		value, err := secret.Env(variable)
		if err != nil {
			return nil, err
		}
		if value != "" {
			properties[strings.ToLower(strings.ReplaceAll(name, "_", "."))] = value
		}
	}
	if len(properties) > 0 && properties["security.protocol"] == "" {
		return nil, problem.New("config.kafka", "Kafka's SSL or SASL settings would have no effect without %s", kafkaProtocol).
			WithFix("set it to SASL_SSL, SSL or SASL_PLAINTEXT")
	}
	return properties, nil
}
