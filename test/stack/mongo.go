package stack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

func (s *Stack) mongo() *Process {
	data := s.dataDir(Mongo)
	return &Process{
		argv: []string{
			s.tool("mongod"), "--dbpath", data, "--bind_ip", "127.0.0.1", "--port", strconv.Itoa(s.Ports[Mongo]),
			"--replSet", "rs0", "--nounixsocket", "--quiet", "--wiredTigerCacheSizeGB", "2", "--oplogSize", "2048",
			"--setParameter", "enableTestCommands=1", "--setParameter", "diagnosticDataCollectionEnabled=false",
		},
		ports:   []int{s.Ports[Mongo]},
		prepare: func(context.Context) error { return os.MkdirAll(data, 0o755) },
		ready:   s.mongoIsPrimary,
	}
}

// mongoIsPrimary also makes the server a one-node replica set at its present address.
func (s *Stack) mongoIsPrimary(ctx context.Context) error {
	if err := accepts(s.Ports[Mongo])(ctx); err != nil {
		return err
	}
	client, err := mongo.Connect(options.Client().SetHosts([]string{s.addr(Mongo)}).SetDirect(true))
	if err != nil {
		return err
	}
	defer func() { _ = client.Disconnect(ctx) }()
	admin := client.Database("admin")
	var hello struct {
		Primary bool   `bson:"isWritablePrimary"`
		SetName string `bson:"setName"`
	}
	if err := admin.RunCommand(ctx, bson.M{"hello": 1}).Decode(&hello); err != nil || hello.Primary {
		return err
	}
	if hello.SetName == "" {
		config := bson.M{"_id": "rs0", "version": 1, "members": bson.A{bson.M{"_id": 0, "host": s.addr(Mongo)}}}
		if err = admin.RunCommand(ctx, bson.M{"replSetInitiate": config}).Err(); err != nil {
			// The set exists, from a time when the stack had other ports.
			err = admin.RunCommand(ctx, bson.D{{Key: "replSetReconfig", Value: config}, {Key: "force", Value: true}}).Err()
		}
	}
	return errors.Join(errors.New("it is not yet the primary"), err)
}

// startMongoWithRoot starts a new stack's MongoDB so that it asks for a password, and makes its user root.
func (s *Stack) startMongoWithRoot(ctx context.Context, p *Process) error {
	keyFile := filepath.Join(s.Dir, "mongo.key")
	if err := os.WriteFile(keyFile, []byte(randomText(52)), 0o600); err != nil {
		return err
	}
	p.argv = append(p.argv, "--keyFile", keyFile)
	if err := p.Start(ctx); err != nil {
		return err
	}
	root := bson.D{{Key: "createUser", Value: "root"}, {Key: "pwd", Value: s.Password}, {Key: "roles", Value: bson.A{"root"}}}
	return administerMongo(ctx, s.Addresses().MongoURL, root)
}

func (s *Stack) mongoRootURL() string {
	return fmt.Sprintf("mongodb://root:%s@%s/?replicaSet=rs0", s.Password, s.addr(Mongo))
}

func administerMongo(ctx context.Context, address string, command bson.D) error {
	client, err := mongo.Connect(options.Client().ApplyURI(address))
	if err != nil {
		return err
	}
	return errors.Join(client.Database("admin").RunCommand(ctx, command).Err(), client.Disconnect(ctx))
}

// SmallMongo is a MongoDB that has users, keeps one megabyte of oplog, and can read only its present.
type SmallMongo struct {
	Process *Process
	// URL is its administrator's, and Dir has its files.
	URL, Dir string
}

// StartSmallMongo starts a new stack's MongoDB as a SmallMongo.
func (s *Stack) StartSmallMongo(ctx context.Context) (SmallMongo, error) {
	if err := s.save(); err != nil {
		return SmallMongo{}, err
	}
	p := s.Process(Mongo)
	p.argv[slices.Index(p.argv, "--oplogSize")+1] = "1"
	// The oplog is trimmed only at a checkpoint.
	p.argv = append(p.argv, "--syncdelay", "1", "--setParameter", "minSnapshotHistoryWindowInSeconds=0")
	return SmallMongo{p, s.mongoRootURL(), s.dataDir(Mongo)}, s.startMongoWithRoot(ctx, p)
}
