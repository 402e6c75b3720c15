package mongo

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/pkg/mongodb"
	"braid/pkg/problem"
	"braid/pkg/row"
)

// actions are what the sink does to its database. It drops only its own collections.
var actions = []string{"find", "insert", "update", "remove", "listCollections", "createCollection", "dropCollection"}

func (t *target) Check(ctx context.Context, schema row.Schema) (claim string, err error) {
	problems := checkSchema(schema)
	if p := t.checkNames(); p != nil {
		return "", append(problems, p)
	}
	var server mongodb.Server
	if err := t.ask(ctx, "connect", func(ctx context.Context) error {
		return t.admin.RunCommand(ctx, bson.D{{Key: "isMaster", Value: 1}}).Decode(&server)
	}); err != nil {
		if len(problems) == 0 && problem.As(err) == nil {
			return "", err
		}
		return "", append(problems, problem.From(err, "sink.unchecked"))
	}
	hosts := server.Hosts
	if len(hosts) == 0 {
		hosts = t.shared.Hosts
	}
	claim = fmt.Sprintf("MongoDB collection %s at %s", t.Name(), strings.Join(slices.Sorted(slices.Values(hosts)), ","))
	if p := server.Check("transactions"); p != nil {
		problems = append(problems, p)
	}
	err = t.ask(ctx, "list collections", func(ctx context.Context) error {
		if err := t.checkPrivileges(ctx); err != nil {
			return err
		}
		return t.checkCollection(ctx)
	})
	if err != nil && len(problems) == 0 {
		return claim, err
	}
	return claim, append(problems, problem.All(err, "sink.unchecked")...).Err()
}

func (t *target) checkNames() *problem.Error {
	const longestDatabase, longestName = 63, 255
	db, name := t.sink.Database, t.sink.Collection
	switch {
	case db == "" || len(db) > longestDatabase || strings.ContainsAny(db, "/\\. \"$\x00"):
		return problem.New("mongo.name", "%q cannot name a database", db).
			WithFix(`use 1 to %d bytes, with no space and none of / \ . " $`, longestDatabase)
	case db == "admin" || db == "config" || db == "local":
		return problem.New("mongo.name", "database %s is MongoDB's own, and transactions cannot write it", db).WithFix("choose another database")
	case name == "" || len(t.Name()) > longestName || strings.ContainsAny(name, "$\x00") || name[0] == '.':
		return problem.New("mongo.name", "%q cannot name a collection", name).
			WithFix("use no $ and no leading dot, and at most %d bytes with the database's name", longestName)
	case strings.HasPrefix(name, "system.") || strings.HasPrefix(name, reserved):
		return problem.New("mongo.name", "collection %s has a reserved name", name).
			WithFix("choose one that does not start with system. or %s", reserved)
	}
	return nil
}

func (t *target) checkPrivileges(ctx context.Context) error {
	var status struct {
		Info struct {
			Users      []bson.Raw `json:"authenticatedUsers"`
			Privileges []struct {
				Resource struct {
					DB, Collection *string
					Any            bool `json:"anyResource"`
				}
				Actions []string
			} `json:"authenticatedUserPrivileges"`
		} `json:"authInfo"`
	}
	err := t.admin.RunCommand(ctx, bson.D{{Key: "connectionStatus", Value: 1}, {Key: "showPrivileges", Value: true}}).Decode(&status)
	if err != nil || len(status.Info.Users) == 0 {
		return err // with no user, either all is allowed or the next request is denied
	}
	missing := slices.Clone(actions)
	for _, p := range status.Info.Privileges {
		r := p.Resource
		if r.Any || r.DB != nil && r.Collection != nil && *r.Collection == "" && (*r.DB == "" || *r.DB == t.sink.Database) {
			missing = slices.DeleteFunc(missing, func(a string) bool { return slices.Contains(p.Actions, a) || slices.Contains(p.Actions, "anyAction") })
		}
	}
	if len(missing) > 0 {
		return t.denied("use %s", strings.Join(missing, ", "))
	}
	return nil
}

func (t *target) checkCollection(ctx context.Context) error {
	c, err := t.describe(ctx, t.sink.Collection)
	if c == nil {
		return err
	}
	capped, _ := c.Options.Lookup("capped").BooleanOK()
	var why string
	switch {
	case c.Type != "collection":
		why = "is of type " + c.Type + ", which transactions cannot write"
	case capped:
		why = "is capped, which transactions cannot write"
	case !c.Options.Lookup("collation").IsZero():
		why = "has a default collation, under which two keys could have one _id"
	default:
		return nil
	}
	return problem.New("mongo.collection", "%s %s", t.Name(), why).WithFix("choose an ordinary collection, or drop this one and let Braid make it")
}

// checkSchema refuses the names that a document cannot have.
func checkSchema(s row.Schema) (problems problem.List) {
	refuse := func(name, why string) {
		problems = append(problems, problem.New("mongo.field_name", "column %q cannot be a field: %s", name, why).
			WithFix("give it another name with AS in a view"))
	}
	for _, c := range s.Columns {
		switch {
		case c.Name == "_id" && !keyIsID(s.Key):
			refuse(c.Name, "_id holds the key, which is ("+strings.Join(row.Names(s.Key), ", ")+")")
		case c.Name == reserved:
			refuse(c.Name, "Braid keeps that name for itself")
		case !storable(c.Name):
			refuse(c.Name, "it starts with $ or holds a NUL")
		}
	}
	for _, c := range s.Key {
		if len(s.Key) > 1 && !storable(c.Name) && row.Index(s.Columns, c.Name) < 0 {
			refuse(c.Name, "it is part of _id, and starts with $ or holds a NUL")
		}
	}
	return problems
}

// keyIsID reports whether a column named _id is the key itself.
func keyIsID(key []row.Column) bool { return len(key) == 1 && key[0].Name == "_id" }

func storable(name string) bool {
	return !strings.HasPrefix(name, "$") && !strings.Contains(name, "\x00")
}
