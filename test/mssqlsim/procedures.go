package mssqlsim

import (
	"slices"
	"strings"

	"github.com/sqlc-dev/teesql/ast"
)

// argument is a procedure's argument. Without a name, it binds by position.
type argument struct {
	name string
	variable
}

// arguments are a call's arguments by parameter name.
type arguments map[string]variable

// get returns an argument as type t; nil if it was left out.
func (a arguments) get(name string, t sqlType) any { return cast(a[name].value, a[name].typ, t) }

func (a arguments) text(name string) string {
	s, _ := a.get(name, tMaxText).(string)
	return s
}

// procedure is a system stored procedure.
type procedure struct {
	params   string
	required int
	run      func(*session, arguments)
}

var procedures = map[string]procedure{
	"sp_cdc_enable_db":  {"", 0, (*session).enableDatabase},
	"sp_cdc_disable_db": {"", 0, (*session).disableDatabase},
	"sp_cdc_enable_table": {
		"@source_schema @source_name @capture_instance @supports_net_changes @role_name @index_name @captured_column_list @filegroup_name @allow_partition_switch",
		2, (*session).enableTable,
	},
	"sp_cdc_disable_table":        {"@source_schema @source_name @capture_instance", 3, (*session).disableTable},
	"sp_cdc_cleanup_change_table": {"@capture_instance @low_water_mark @threshold", 2, (*session).cleanUpInstance},
	"sp_cdc_start_job":            {"@job_type", 0, (*session).startJob},
	"sp_cdc_stop_job":             {"@job_type", 0, (*session).stopJob},
	"sp_cdc_change_job":           {"@job_type @maxtrans @maxscans @continuous @pollinginterval @retention @threshold", 0, (*session).changeJob},
	"sp_cdc_scan":                 {"@maxtrans @maxscans", 0, (*session).scanByHand},
	"sp_rename":                   {"@objname @newname @objtype", 2, (*session).rename},
	"sp_configure":                {"@configname @configvalue", 2, (*session).configure},
	"sp_addrolemember": {"@rolename @membername", 2, func(se *session, a arguments) {
		se.requireOwner(se.db)
		se.db.principal(a.text("@membername")).roles[se.db.principal(a.text("@rolename"))] = true
	}},
}

// reports are the procedures that only show a query's result, with their main columns.
var reports = map[string]string{
	"sp_cdc_help_jobs": `SELECT job_type, maxtrans, maxscans, continuous, pollinginterval, retention FROM msdb.dbo.cdc_jobs WHERE database_id = DB_ID()`,
	"sp_cdc_help_change_data_capture": `
		SELECT SCHEMA_NAME(t.schema_id) AS source_schema, t.name AS source_table, c.capture_instance, c.object_id, c.source_object_id,
			c.start_lsn, c.end_lsn, c.supports_net_changes, c.has_drop_pending, c.role_name, c.index_name, c.filegroup_name, c.create_date
		FROM cdc.change_tables c JOIN sys.tables t ON t.object_id = c.source_object_id`,
}

func (se *session) execute(n *ast.ExecuteSpecification) {
	if list, ok := n.ExecutableEntity.(*ast.ExecutableStringList); ok {
		var text strings.Builder
		for _, part := range list.Strings {
			text.WriteString(se.evaluate(part, tMaxText).(string))
		}
		se.runNested(text.String(), map[string]*variable{})
		return
	}
	call := as[*ast.ExecutableProcedureReference](n.ExecutableEntity)
	args := make([]argument, len(call.Parameters))
	se.atomically(func() {
		for i, p := range call.Parameters {
			refuseIf(p.IsOutput, "OUTPUT parameters")
			e := constant(tSysname, bareName(p.ParameterValue))
			if e.eval() == "" {
				e = se.compiler().expr(p.ParameterValue)
			}
			if args[i].variable = (variable{e.typ, e.eval()}); p.Variable != nil {
				args[i].name = p.Variable.Name
			}
		}
	})
	se.callProcedure(nameOf(call.ProcedureReference.ProcedureReference.Name), args)
	if n.Variable != nil {
		v := se.variable(n.Variable.Name)
		v.value = cast(int64(0), tInt, v.typ)
	}
}

func (se *session) callProcedure(name objectName, args []argument) {
	if fold(name.base) == "sp_executesql" {
		se.executeSQL(args)
		return
	}
	if report, ok := reports[fold(name.base)]; ok {
		refuseIf(len(args) > 0, name.base+" with arguments")
		se.runNested(report, map[string]*variable{})
		return
	}
	p, ok := procedures[fold(name.base)]
	if !ok {
		panic(newError(2812, "Could not find stored procedure '%s'.", name))
	}
	bound := bind(name.base, strings.Fields(p.params), p.required, args)
	se.atomically(func() {
		if name.database != "" {
			defer se.use(se.db)
			se.use(se.openDatabase(name.database))
		}
		p.run(se, bound)
	})
}

func bind(procedure string, params []string, required int, args []argument) arguments {
	bound := arguments{}
	for i, arg := range args {
		name := fold(arg.name)
		if name == "" && i < len(params) {
			name = params[i]
		}
		if !slices.Contains(params, name) {
			panic(newError(8145, "%s is not a parameter for procedure %s.", arg.name, procedure))
		}
		bound[name] = arg.variable
	}
	for _, name := range params[:required] {
		if _, ok := bound[name]; !ok {
			panic(missingArgument(procedure, name))
		}
	}
	return bound
}

func missingArgument(procedure, name string) *sqlError {
	return newError(201, "Procedure or function '%s' expects parameter '%s', which was not supplied.", procedure, name)
}

func (se *session) executeSQL(args []argument) {
	if len(args) > 2100 {
		panic(newError(8003, "The incoming request has too many parameters. The server supports a maximum of 2100 parameters."))
	}
	variables := map[string]*variable{}
	if len(args) > 1 && args[1].value != nil && args[1].value != "" {
		var names []string
		for _, d := range as[*ast.DeclareVariableStatement](se.server.parsed.parse("DECLARE " + args[1].value.(string))[0]).Declarations {
			name := fold(d.VariableName.Value)
			names, variables[name] = append(names, name), &variable{typ: resolveType(d.DataType, 1)}
		}
		bound := bind("sp_executesql", names, len(names), args[2:])
		for name, v := range variables {
			v.value = bound.get(name, v.typ)
		}
	}
	se.runNested(args[0].value.(string), variables)
}

// runNested runs dynamic SQL, whose variables, SET options and USE end with it.
func (se *session) runNested(text string, variables map[string]*variable) {
	if se.nesting >= 32 {
		panic(newError(217, "Maximum stored procedure, function, trigger, or view nesting level exceeded (limit 32)."))
	}
	outer, options, db := se.variables, se.settings, se.db
	se.variables = variables
	se.nesting++
	defer se.locked(func() {
		se.nesting--
		if se.variables, se.settings = outer, options; se.db != db {
			se.use(db)
		}
	})
	se.runBatch(text)
}

func (se *session) rename(a arguments) {
	se.requireOwner(se.db)
	name, to := splitName(a.text("@objname")), a.text("@newname")
	if fold(a.text("@objtype")) != "column" {
		t := se.table(name)
		if t.schema.tables[fold(to)] != nil {
			panic(alreadyExists(to))
		}
		delete(t.schema.tables, fold(t.name))
		t.name, t.schema.tables[fold(to)] = to, t
		return
	}
	t := se.table(objectName{schema: name.database, base: name.schema})
	if len(t.instances) > 0 {
		panic(newError(4928, "Cannot alter column '%s' because it is 'enabled for Replication or Change Data Capture'.", name.base))
	}
	if t.findColumn(to) != nil {
		panic(alreadyExists(to))
	}
	t.column(name.base).name = to
}

func (se *session) configure(a arguments) {
	se.requireSysadmin()
	refuseIf(!strings.HasPrefix(fold(a.text("@configname")), "max text repl size"), a.text("@configname"))
	se.server.maxReplicated = a.get("@configvalue", tInt).(int64)
}
