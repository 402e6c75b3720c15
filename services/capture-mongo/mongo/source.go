// Package mongo is MongoDB as a source of package capture: one change stream
// for all collections, and reads in the order of the _id index. It writes nothing.
//
// Invariant: every row is made from a whole document by the same code, whether
// that comes from a copy, an event or a lookup, and only majority-committed data is read.
package mongo

import (
	"context"
	"encoding/hex"
	"fmt"
	"strings"
	"sync/atomic"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"braid/pkg/capture"
	"braid/pkg/mongodb"
	"braid/pkg/problem"
)

// Driver opens MongoDB replica sets.
var Driver = capture.Driver{Connector: "mongodb", Open: open}

// The server's error codes.
const (
	codeInvalidOptions      = 72
	codeSnapshotTooOld      = 239
	codeSnapshotUnavailable = 246
	codeHistoryLost         = 286
	codeTooLarge            = 10334
)

// source is an open replica set.
type source struct {
	capture.Config
	client      *mongo.Client
	collections []*collection
	// streamed is the moment that every read must show.
	streamed atomic.Uint64
}

func open(_ context.Context, config capture.Config) (capture.Source, error) {
	s := &source{Config: config}
	for _, t := range config.Source.Tables {
		c, err := newCollection(t)
		if err != nil {
			return nil, err
		}
		s.collections = append(s.collections, c)
	}
	var err error
	s.client, err = mongodb.Connect(config.URL, config.Source.Connection.URL, func(o *options.ClientOptions) {
		// Each command has its own read concern, and a stream may search a long oplog before it answers.
		o.ReadConcern, o.Timeout = nil, nil
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Close implements capture.Source.
func (s *source) Close() { mongodb.Disconnect(s.client) }

// SetUp implements capture.Source. The oplog needs none.
func (s *source) SetUp(context.Context) error { return nil }

// TearDown implements capture.Source.
func (s *source) TearDown(context.Context) error { return nil }

// explain makes a problem of an error that will not pass by itself. An empty database means all of them.
func (s *source) explain(err error, what, database string) error {
	if err == nil || problem.As(err) != nil {
		return err
	}
	if p := mongodb.Refused(err, s.Source.Connection.URL); p != nil {
		return p
	}
	if !mongodb.HasCode(err, mongodb.CodeUnauthorized) {
		return fmt.Errorf("%s in MongoDB at %s: %w", what, s.Source.Connection.URL, err)
	}
	role := fmt.Sprintf(`{role: "read", db: %q}`, database)
	if database == "" {
		role = `{role: "readAnyDatabase", db: "admin"}`
	}
	return problem.New("mongo.permission", "MongoDB does not let the user of source %s %s", s.Source.Name, what).
		WithFix(`put a user in the URL, and in that user's database run: db.grantRolesToUser("USER", [%s])`, role)
}

// optime is an entry of the oplog.
type optime struct {
	At   bson.Timestamp `bson:"ts"`
	Term int64          `bson:"t"`
}

func (o optime) moment() moment { return moment(o.At.T)<<32 | moment(o.At.I) }

// hello is what the primary says of itself and its oplog.
type hello struct {
	mongodb.Server `bson:",inline"`
	LastWrite      struct {
		Newest    optime `bson:"opTime"`
		Committed optime `bson:"majorityOpTime"`
	} `bson:"lastWrite"`
	Set struct {
		ID bson.ObjectID `bson:"replicaSetId"`
	} `bson:"$replData"`
}

// hello asks for the replication metadata too, which has the set's id. Its configuration would take more than read access.
func (s *source) hello(ctx context.Context) (h hello, err error) {
	err = s.client.Database("admin").RunCommand(ctx, bson.D{{Key: "isMaster", Value: 1}, {Key: "$replData", Value: 1}}).Decode(&h)
	return h, s.explain(err, "connect", "")
}

// Identify implements capture.Source.
func (s *source) Identify(ctx context.Context) (capture.Identity, error) {
	h, err := s.hello(ctx)
	return capture.Identity{Database: h.SetName, ID: fmt.Sprintf("replica set %q with id %s", h.SetName, h.Set.ID.Hex())}, err
}

// List implements capture.Source. It leaves out what the user cannot read, and what change streams do not cover.
func (s *source) List(ctx context.Context) (names []capture.TableName, err error) {
	databases, err := s.client.ListDatabaseNames(ctx, bson.D{}, options.ListDatabases().SetAuthorizedDatabases(true))
	if err != nil {
		return nil, s.explain(err, "list its databases", "DATABASE")
	}
	for _, database := range databases {
		if database == "admin" || database == "config" || database == "local" {
			continue
		}
		found, err := s.client.Database(database).ListCollectionNames(ctx, bson.D{}, options.ListCollections().SetAuthorizedCollections(true))
		if err != nil {
			return nil, s.explain(err, "list the collections of "+database, database)
		}
		for _, name := range found {
			if !strings.HasPrefix(name, "system.") {
				names = append(names, capture.TableName{Schema: database, Name: name})
			}
		}
	}
	return names, nil
}

// specifications returns those of the collections that exist.
func (s *source) specifications(ctx context.Context, names []capture.TableName) (map[capture.TableName]mongo.CollectionSpecification, error) {
	wanted := map[string][]string{}
	for _, name := range names {
		wanted[name.Schema] = append(wanted[name.Schema], name.Name)
	}
	found := map[capture.TableName]mongo.CollectionSpecification{}
	for database, collections := range wanted {
		list, err := s.client.Database(database).ListCollectionSpecifications(ctx, bson.M{"name": bson.M{"$in": collections}})
		if err != nil {
			return nil, s.explain(err, "list the collections of "+database, database)
		}
		for _, c := range list {
			found[capture.TableName{Schema: database, Name: c.Name}] = c
		}
	}
	return found, nil
}

// Describe implements capture.Source. A collection has the columns that the pipeline gives it.
func (s *source) Describe(ctx context.Context, names []capture.TableName) (map[capture.TableName]capture.Description, error) {
	found, err := s.specifications(ctx, names)
	if err != nil {
		return nil, err
	}
	described := map[capture.TableName]capture.Description{}
	for name, c := range found {
		var d capture.Description
		if c.UUID != nil {
			d.Parts = []string{hex.EncodeToString(c.UUID.Data)}
			if d.Rows, err = s.count(ctx, name); err != nil {
				return nil, err
			}
		}
		described[name] = d
	}
	for _, t := range s.Source.Tables {
		if d, exists := described[capture.NameOf(t)]; exists {
			d.Schema = t.Topic.Schema
			described[capture.NameOf(t)] = d
		}
	}
	return described, nil
}

func (s *source) count(ctx context.Context, name capture.TableName) (int64, error) {
	n, err := s.client.Database(name.Schema).Collection(name.Name).EstimatedDocumentCount(ctx)
	return n, s.explain(err, "read "+name.String(), name.Schema)
}
