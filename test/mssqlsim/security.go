package mssqlsim

import (
	"strings"

	"github.com/sqlc-dev/teesql/ast"
)

type login struct {
	name     string
	password string
	sysadmin bool
	grants   map[grant]bool
}

// principal is a database's user, or a role if it has no login.
type principal struct {
	name   string
	login  *login
	roles  map[*principal]bool
	grants map[grant]bool
}

// grant is a permission on a *database, *schema or *table, or on the server (nil).
type grant struct {
	permission string
	on         any
}

// implied lists the wider permissions that include another.
var implied = map[string][]string{
	"view database state":             {"view server state"},
	"view database performance state": {"view database state", "view server state"},
	"view server security state":      {"view server state"},
}

var fixedRoles = map[string]string{"select": "db_datareader", "insert": "db_datawriter", "update": "db_datawriter", "delete": "db_datawriter"}

func (db *database) addPrincipal(name string, l *login) {
	if db.users[fold(name)] != nil {
		panic(newError(15023, "User, group, or role '%s' already exists in the current database.", name))
	}
	db.users[fold(name)] = &principal{name: name, login: l, roles: map[*principal]bool{}, grants: map[grant]bool{}}
}

func (db *database) principal(name string) *principal {
	p := db.users[fold(name)]
	if p == nil {
		panic(newError(15151, "Cannot find the user or role '%s', because it does not exist or you do not have permission.", name))
	}
	return p
}

func (s *Server) loginNamed(name string) *login {
	l := s.logins[fold(name)]
	if l == nil {
		panic(newError(15007, "'%s' is not a valid login or you do not have permission.", name))
	}
	return l
}

func (se *session) authenticate(user, password, database string) {
	l := se.server.logins[fold(user)]
	if l == nil || l.password != password {
		panic(&sqlError{number: 18456, severity: 14, message: "Login failed for user '" + user + "'."})
	}
	se.login = l
	if catch(func() { se.home = se.openDatabase(database) }) != nil {
		panic(newError(4060, "Cannot open database \"%s\" requested by the login. The login failed.", database))
	}
	se.use(se.home)
}

func (se *session) openDatabase(name string) *database {
	db := se.server.databases[fold(name)]
	switch {
	case db == nil:
		panic(newError(911, "Database '%s' does not exist. Make sure that the name is entered correctly.", name))
	case !se.login.sysadmin && se.user(db) == nil && db.name != "master":
		panic(newError(916, "The server principal \"%s\" is not able to access the database \"%s\" under the current security context.", se.login.name, name))
	case db.singleUser && len(db.sessions) > 0 && !db.sessions[se]:
		panic(newError(924, "Database '%s' is already open and can only have one user at a time.", name))
	}
	return db
}

func (se *session) user(db *database) *principal {
	for _, p := range db.users {
		if p.login == se.login {
			return p
		}
	}
	return nil
}

func (se *session) member(db *database, role string) bool {
	user := se.user(db)
	return se.login.sysadmin && fold(role) == "db_owner" || user != nil && (fold(role) == "public" || user.roles[db.users[fold(role)]])
}

// allowed reports whether the session holds a permission on any of some securables.
func (se *session) allowed(db *database, permission string, securables ...any) bool {
	if se.login.sysadmin || se.login.grants[grant{permission, nil}] {
		return true
	}
	if len(securables) > 0 && (se.member(db, "db_owner") || se.member(db, fixedRoles[permission])) {
		return true
	}
	for _, p := range db.users {
		for _, on := range securables {
			if p.grants[grant{permission, on}] && (p.login == se.login || se.member(db, p.name)) {
				return true
			}
		}
	}
	for _, wider := range implied[permission] {
		if se.allowed(db, wider, securables...) {
			return true
		}
	}
	return false
}

func (se *session) may(permission string, t *table) bool {
	return se.allowed(t.db, permission, t, t.schema, t.db)
}

func (se *session) require(permission string, t *table) {
	if !se.may(permission, t) {
		panic(newError(229, "The %s permission was denied on the object '%s', database '%s', schema '%s'.", strings.ToUpper(permission), t.name, t.db.name, t.schema.name))
	}
}

func (se *session) requireOwner(db *database) {
	if !se.member(db, "db_owner") {
		panic(newError(15247, "User does not have permission to perform this action."))
	}
}

func (se *session) requireSysadmin() {
	if !se.login.sysadmin {
		panic(newError(15247, "User does not have permission to perform this action."))
	}
}

// alterSecurity executes DDL on logins, users and permissions, and reports whether node was any.
func (se *session) alterSecurity(node ast.Statement) bool {
	switch n := node.(type) {
	case *ast.CreateLoginStatement:
		se.requireSysadmin()
		if se.server.logins[fold(n.Name.Value)] != nil {
			panic(newError(15025, "The server principal '%s' already exists.", n.Name.Value))
		}
		password := as[*ast.StringLiteral](as[*ast.PasswordCreateLoginSource](n.Source).Password).Value
		se.server.logins[fold(n.Name.Value)] = &login{name: n.Name.Value, password: password, grants: map[grant]bool{}}
	case *ast.DropLoginStatement:
		se.requireSysadmin()
		refuseIf(se.server.loginNamed(n.Name.Value).sysadmin, "dropping sa")
		delete(se.server.logins, fold(n.Name.Value))
	case *ast.CreateUserStatement:
		se.requireOwner(se.db)
		name := n.Name
		if n.UserLoginOption != nil {
			name = n.UserLoginOption.Identifier
		}
		se.db.addPrincipal(n.Name.Value, se.server.loginNamed(identifier(name)))
	case *ast.DropUserStatement:
		se.requireOwner(se.db)
		if !n.IsIfExists {
			se.db.principal(n.Name.Value)
		}
		delete(se.db.users, fold(n.Name.Value))
	case *ast.CreateRoleStatement:
		se.requireOwner(se.db)
		se.db.addPrincipal(n.Name.Value, nil)
	case *ast.AlterRoleStatement:
		se.requireOwner(se.db)
		se.db.principal(as[*ast.AddMemberAlterRoleAction](n.Action).Member.Value).roles[se.db.principal(n.Name.Value)] = true
	case *ast.GrantStatement:
		se.setGrants(n.Permissions, n.SecurityTargetObject, n.Principals, true)
	case *ast.RevokeStatement:
		se.setGrants(n.Permissions, n.SecurityTargetObject, n.Principals, false)
	default:
		return false
	}
	return true
}

func (se *session) setGrants(permissions []*ast.Permission, target *ast.SecurityTargetObject, to []*ast.SecurityPrincipal, granted bool) {
	se.requireOwner(se.db)
	var on any = se.db
	if target != nil {
		var name objectName
		for _, part := range target.ObjectName.MultiPartIdentifier.Identifiers {
			name = objectName{name.schema, name.base, part.Value}
		}
		if target.ObjectKind != "Schema" {
			on = se.table(name)
		} else if on = se.db.schemas[fold(name.base)]; se.db.schemas[fold(name.base)] == nil {
			panic(newError(15151, "Cannot find the schema '%s', because it does not exist or you do not have permission.", name.base))
		}
	}
	for _, p := range permissions {
		refuseIf(len(p.Columns) > 0 || target != nil && len(target.Columns) > 0, "permissions on columns")
		var words []string
		for _, word := range p.Identifiers {
			words = append(words, fold(word.Value))
		}
		permission := strings.Join(words, " ")
		refuseIf(fixedRoles[permission] == "" && words[0] != "view" && permission != "unmask", "the permission "+permission)
		for _, grantee := range to {
			if name := identifier(grantee.Identifier); strings.Contains(permission, " server ") {
				se.requireSysadmin()
				se.server.loginNamed(name).grants[grant{permission, nil}] = granted
			} else {
				se.db.principal(name).grants[grant{permission, on}] = granted
			}
		}
	}
}

var securityFunctions = map[string]builtin{
	"suser_sname": nullary(tSysname, func(se *session) any { return se.login.name }),
	"user_name": nullary(tSysname, func(se *session) any {
		if user := se.user(se.db); user != nil {
			return user.name
		}
		return map[bool]string{true: "dbo", false: "guest"}[se.login.sysadmin]
	}),
	"is_member":        {tInt, oneText, 0, func(se *session, a []any) any { return bit(se.member(se.db, a[0].(string))) }},
	"is_srvrolemember": {tInt, oneText, 0, func(se *session, a []any) any { return bit(se.login.sysadmin && fold(a[0].(string)) == "sysadmin") }},
	// With no grants on columns, a permission on a column is that on its table.
	"has_perms_by_name": {tInt, []sqlType{tString, tString, tString, tString, tString}, 2, func(se *session, a []any) any {
		name, permission := splitName(a[0].(string)), fold(a[2].(string))
		switch fold(a[1].(string)) {
		case "object":
			t := se.findTable(name)
			return bit(t != nil && se.may(permission, t))
		case "schema":
			s := se.db.schemas[fold(name.base)]
			return bit(s != nil && se.allowed(se.db, permission, s, se.db))
		case "database":
			db := se.server.databases[fold(name.base)]
			return bit(db != nil && se.allowed(db, permission, db))
		}
		panic(unsupported("this securable class"))
	}},
}
