package stack

import (
	"context"
	"net/url"
	"os"
	"path/filepath"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"
)

// KafkaSuperuser is the SCRAM user whom no ACL binds on a secured broker. Tests give it its password.
const KafkaSuperuser = "trusted"

// Secured is where the servers of StartSecured are. Each database's URL verifies its certificate.
type Secured struct {
	// Addresses.KafkaBrokers is a plain listener with every right, for the tests' own use.
	Addresses
	// SASLBrokers takes SCRAM-SHA-512 over TLS, and allows only what ACLs do.
	SASLBrokers string
}

// StartSecured starts a new stack's Kafka, PostgreSQL and MongoDB with the authority's
// certificate. The databases take no connection without TLS and a password.
func (s *Stack) StartSecured(ctx context.Context, a Authority) (Secured, error) {
	port, err := FreePort()
	if err == nil {
		err = s.save()
	}
	if err != nil {
		return Secured{}, err
	}
	secured := Secured{SASLBrokers: Loopback(port), Addresses: Addresses{
		KafkaBrokers: s.addr(Kafka),
		PostgresURL:  s.postgresURL(postgresDatabase) + "?sslmode=verify-full&sslrootcert=" + url.QueryEscape(a.CA),
		MongoURL:     s.mongoRootURL() + "&tls=true&tlsCAFile=" + url.QueryEscape(a.CA),
	}}
	var starting errgroup.Group
	starting.Go(func() error { return s.startSecuredKafka(ctx, a, port) })
	starting.Go(func() error { return s.startSecuredPostgres(ctx, a) })
	starting.Go(func() error { return s.startSecuredMongo(ctx, a, secured.MongoURL) })
	return secured, starting.Wait()
}

func (s *Stack) startSecuredKafka(ctx context.Context, a Authority, port int) error {
	p := s.Process(Kafka)
	listeners := "PLAINTEXT://" + s.addr(Kafka) + ",SASL_SSL://" + Loopback(port)
	for _, setting := range []string{
		"listeners=" + listeners + ",CONTROLLER://" + s.addr(portKafkaController), "advertised.listeners=" + listeners,
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
		"ssl.keystore.type=PEM", "ssl.keystore.location=" + a.Identity, "sasl.enabled.mechanisms=SCRAM-SHA-512",
		"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS;User:" + KafkaSuperuser,
	} {
		p.argv = append(p.argv, "--override", setting)
	}
	p.ready = accepts(port)
	return p.Start(ctx)
}

func (s *Stack) startSecuredPostgres(ctx context.Context, a Authority) error {
	identity, err := os.ReadFile(a.Identity)
	if err != nil {
		return err
	}
	p := s.Process(Postgres)
	if err := p.prepare(ctx); err != nil {
		return err
	}
	for name, content := range map[string][]byte{
		"server.crt": identity, "server.key": identity, "pg_hba.conf": []byte("hostssl all all 127.0.0.1/32 scram-sha-256\n"),
	} {
		file := filepath.Join(s.postgresHome(), "cluster", name)
		if err = os.WriteFile(file, content, 0o600); err == nil && p.user != nil {
			err = os.Chown(file, nobody, nobody)
		}
		if err != nil {
			return err
		}
	}
	p.argv = append(p.argv, "-c", "ssl=on")
	return p.Start(ctx)
}

// startSecuredMongo requires TLS only once the replica set and its first user are made.
func (s *Stack) startSecuredMongo(ctx context.Context, a Authority, securedURL string) error {
	p := s.Process(Mongo)
	p.argv = append(p.argv, "--tlsMode", "preferTLS", "--tlsCertificateKeyFile", a.Identity,
		"--tlsCAFile", a.CA, "--tlsAllowConnectionsWithoutCertificates")
	if err := s.startMongoWithRoot(ctx, p); err != nil {
		return err
	}
	return administerMongo(ctx, securedURL, bson.D{{Key: "setParameter", Value: 1}, {Key: "tlsMode", Value: "requireTLS"}})
}
