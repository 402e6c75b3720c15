// Package mongodb is what MongoDB's source and sink share: how to connect, what
// a server's refusals mean, and the JSON and key forms of BSON values.
//
// Invariant: two _ids have the same key text only if MongoDB takes them as the
// same _id, and ParseKey gives an _id that finds the document again.
package mongodb

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/auth"

	"braid/pkg/problem"
)

const (
	// ConnectWithin bounds the search for a primary.
	ConnectWithin = 5 * time.Second
	// tidyWithin bounds what is sent on the way out, which the server would also do by itself.
	tidyWithin = time.Second
	// oldestWireVersion is that of MongoDB 5.0, the first to store any name inside a document and to read the recent past.
	oldestWireVersion = 13

	// CodeUnauthorized is the server's error for a missing privilege. Its message repeats the command, documents and all.
	CodeUnauthorized = 13
	codeBadLogin     = 18
)

// Connect returns a client of the primary. insist sets what the URL must not
// change, and shown is the URL as messages may quote it.
func Connect(url, shown string, insist func(*options.ClientOptions)) (*mongo.Client, error) {
	settings := options.Client().SetAppName("braid").SetServerSelectionTimeout(ConnectWithin).ApplyURI(url).SetReadPreference(readpref.Primary())
	insist(settings)
	client, err := mongo.Connect(settings)
	if err != nil {
		// The driver's reason may quote a piece of the password.
		return nil, problem.New("mongo.url", "the URL %s is not one that MongoDB's driver can use", shown).
			WithFix("write it as mongodb://user:password@host:27017/?replicaSet=NAME, with any of :/?#[]@%% in the password percent-encoded; " +
				"a mongodb+srv:// host must be in DNS, and files that options name must be readable")
	}
	return client, nil
}

// Disconnect closes a client without waiting. The driver can miss a monitor
// that is between two checks, and then waits ten seconds for its next answer.
func Disconnect(client *mongo.Client) { go Tidy(client.Disconnect) }

// Tidy makes a request whose failure does no harm, even after its caller's context has ended.
func Tidy(request func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), tidyWithin)
	defer cancel()
	_ = request(ctx)
}

// EndSession is Tidy for a session.
func EndSession(session *mongo.Session) {
	Tidy(func(ctx context.Context) error {
		session.EndSession(ctx)
		return nil
	})
}

// HasCode reports whether the server answered with one of the error codes.
func HasCode(err error, codes ...int) bool {
	server, ok := errors.AsType[mongo.ServerError](err)
	return ok && slices.ContainsFunc(codes, server.HasErrorCode)
}

// Refused returns the problem of a login or certificate that is not accepted, or nil.
func Refused(err error, shown string) *problem.Error {
	// A request that was waiting while another's login failed gets only the text of that error.
	waited := err != nil && strings.Contains(err.Error(), "(AuthenticationFailed)")
	if _, login := errors.AsType[*auth.Error](err); waited || HasCode(err, codeBadLogin) || login && !mongo.IsNetworkError(err) {
		return problem.New("mongo.login", "MongoDB at %s refuses the login", shown).
			WithFix("check the user and password, and that authSource names the database where the user was made")
	}
	return problem.Untrusted(err, "MongoDB", "the URL's tlsCAFile")
}

// Server is what a server says of itself to anyone.
type Server struct {
	SetName        string   `bson:"setName"`
	Hosts          []string `bson:"hosts"`
	Msg            string   `bson:"msg"`
	MaxWireVersion int      `bson:"maxWireVersion"`
}

// Sharded reports whether the server is a sharded cluster's router.
func (s Server) Sharded() bool { return s.Msg == "isdbgrid" }

// Check refuses a server that is too old or stands alone. needed names what Braid wants of a replica set.
func (s Server) Check(needed string) *problem.Error {
	switch {
	case s.MaxWireVersion < oldestWireVersion:
		return problem.New("mongo.version", "this MongoDB is older than 5.0").WithFix("upgrade it")
	case s.SetName == "" && !s.Sharded():
		return problem.New("mongo.standalone", "this MongoDB is a standalone server, which has no %s", needed).
			WithFix("make it a one-node replica set, which keeps its data: restart mongod with `--replSet rs0` " +
				"(and `--keyFile` if it has users), then run `mongosh --eval 'rs.initiate()'` once")
	}
	return nil
}
