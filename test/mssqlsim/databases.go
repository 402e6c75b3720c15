package mssqlsim

import (
	"github.com/sqlc-dev/teesql/ast"
)

// alterDatabases executes DDL on databases and schemas, and reports whether node was any.
func (se *session) alterDatabases(node ast.Statement) bool {
	switch n := node.(type) {
	case *ast.CreateDatabaseStatement:
		se.requireSysadmin()
		refuseIf(n.Collation != nil || n.AttachMode != "" && n.AttachMode != "None" || n.DatabaseSnapshot != nil || n.CopyOf != nil, "this form of CREATE DATABASE")
		if se.server.databases[fold(n.DatabaseName.Value)] != nil {
			panic(newError(1801, "Database '%s' already exists. Choose a different database name.", n.DatabaseName.Value))
		}
		se.server.addDatabase(n.DatabaseName.Value)
	case *ast.DropDatabaseStatement:
		se.requireSysadmin()
		for _, name := range n.Databases {
			se.dropDatabase(name.Value, n.IsIfExists)
		}
	case *ast.AlterDatabaseSetStatement:
		se.setDatabaseOptions(n)
	case *ast.CreateSchemaStatement:
		se.requireOwner(se.db)
		refuseIf(n.StatementList != nil && len(n.StatementList.Statements) > 0, "statements inside CREATE SCHEMA")
		se.server.addSchema(se.db, n.Name.Value)
	case *ast.DropSchemaStatement:
		se.requireOwner(se.db)
		name := n.Schema.BaseIdentifier.Value
		if s := se.db.schemas[fold(name)]; s == nil && !n.IsIfExists {
			panic(cannotDrop("schema", name))
		} else if s != nil && (len(s.tables) > 0 || s.name == "dbo") {
			panic(newError(3729, "Cannot drop schema '%s' because it is being referenced.", name))
		}
		delete(se.db.schemas, fold(name))
	default:
		return false
	}
	return true
}

func cannotDrop(what, name string) *sqlError {
	return newError(3701, "Cannot drop the %s '%s', because it does not exist or you do not have permission.", what, name)
}

func (se *session) dropDatabase(name string, ifExists bool) {
	switch db := se.server.databases[fold(name)]; {
	case db == nil && !ifExists:
		panic(cannotDrop("database", name))
	case fold(name) == "master":
		panic(newError(3708, "Cannot drop the database 'master' because it is a system database."))
	case db != nil && len(db.sessions) > 0:
		panic(newError(3702, "Cannot drop database \"%s\" because it is currently in use.", name))
	}
	delete(se.server.databases, fold(name))
}

func (se *session) setDatabaseOptions(n *ast.AlterDatabaseSetStatement) {
	db := se.db
	if !n.UseCurrent {
		db = se.openDatabase(n.DatabaseName.Value)
	}
	se.requireOwner(db)
	for _, option := range n.Options {
		if simple, ok := option.(*ast.SimpleDatabaseOption); ok {
			refuseIf(simple.OptionKind != "SingleUser" && simple.OptionKind != "MultiUser", simple.OptionKind)
			db.singleUser = simple.OptionKind == "SingleUser"
			continue
		}
		switch o := as[*ast.OnOffDatabaseOption](option); o.OptionKind {
		case "AllowSnapshotIsolation":
			db.allowSnapshot = o.OptionState == "On"
		case "ReadCommittedSnapshot":
			db.readCommittedSnapshot = o.OptionState == "On"
		default:
			panic(unsupported(o.OptionKind))
		}
	}
	if n.Termination != nil && n.Termination.ImmediateRollback {
		for other := range db.sessions {
			if other != se {
				other.hangUp()
				delete(db.sessions, other)
			}
		}
	}
}
