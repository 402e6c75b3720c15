package stack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// SmallMongo is a MongoDB that has users, keeps one megabyte of oplog, and can read only its present.
type SmallMongo struct {
	Process *Process
	// URL is its administrator's, and Dir has its files.
	URL, Dir string
}

// StartSmallMongo starts a new stack's MongoDB as a SmallMongo.
func (s *Stack) StartSmallMongo(ctx context.Context) (SmallMongo, error) {
	keyFile := filepath.Join(s.Dir, "mongo.key")
	if err := errors.Join(s.save(), os.WriteFile(keyFile, []byte(randomText(52)), 0o600)); err != nil {
		return SmallMongo{}, err
	}
	p := s.Process(Mongo)
	p.argv[slices.Index(p.argv, "--oplogSize")+1] = "1"
	// The oplog is trimmed only at a checkpoint.
	p.argv = append(p.argv, "--syncdelay", "1", "--keyFile", keyFile, "--setParameter", "minSnapshotHistoryWindowInSeconds=0")
	if err := p.Start(ctx); err != nil {
		return SmallMongo{}, err
	}
	client, err := mongo.Connect(options.Client().ApplyURI(s.Addresses().MongoURL))
	if err != nil {
		return SmallMongo{}, err
	}
	root := bson.D{{Key: "createUser", Value: "root"}, {Key: "pwd", Value: s.Password}, {Key: "roles", Value: bson.A{"root"}}}
	small := SmallMongo{p, fmt.Sprintf("mongodb://root:%s@%s/?replicaSet=rs0", s.Password, s.addr(Mongo)), s.dataDir(Mongo)}
	return small, errors.Join(client.Database("admin").RunCommand(ctx, root).Err(), client.Disconnect(ctx))
}
