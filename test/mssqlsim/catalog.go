package mssqlsim

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sqlc-dev/teesql/ast"
)

// view is a catalog view: its columns as a table would declare them, and its rows.
type view struct {
	columns string
	rows    func(se *session, db *database, add func(...any))
}

var declarations parseCache

func declare(columns string) (fields []field) {
	table := declarations.parse("CREATE TABLE t (" + columns + ")")[0].(*ast.CreateTableStatement)
	for i, d := range table.Definition.ColumnDefinitions {
		fields = append(fields, field{d.ColumnIdentifier.Value, resolveType(d.DataType, 1), i})
	}
	return fields
}

// catalogView compiles a read of a system view, or returns nil if there is none of that name.
func (se *session) catalogView(name objectName) *query {
	key, db := fold(name.schema+"."+name.base), se.databaseOf(name)
	v, ok := views[key]
	if fold(name.String()) == "msdb.dbo.cdc_jobs" {
		if !se.login.sysadmin {
			panic(newError(229, "The SELECT permission was denied on the object 'cdc_jobs', database 'msdb', schema 'dbo'."))
		}
		v, ok, db = jobsView, true, se.db
	}
	if !ok || db == nil || strings.HasPrefix(key, "cdc.") && db.cdc == nil {
		return nil
	}
	switch {
	case strings.HasPrefix(key, "cdc."):
		se.require("select", &table{name: name.base, db: db, schema: db.cdc.schema})
	case strings.HasPrefix(key, "sys.dm_cdc_") && !se.allowed(db, "view database performance state", db),
		key == "sys.dm_server_services" && !se.allowed(db, "view server security state"):
		panic(newError(297, "The user does not have permission to perform this action."))
	}
	var rows []record
	v.rows(se, db, func(values ...any) {
		for i, v := range values {
			switch v := v.(type) {
			case int:
				values[i] = int64(v)
			case bool:
				values[i] = bit(v)
			}
		}
		rows = append(rows, values)
	})
	return &query{fields: declare(v.columns), run: func() []record { return rows }}
}

func perTable(f func(t *table, add func(...any))) func(*session, *database, func(...any)) {
	return func(_ *session, db *database, add func(...any)) {
		for _, t := range db.tables() {
			f(t, add)
		}
	}
}

func perInstance(f func(in *instance, add func(...any))) func(*session, *database, func(...any)) {
	return func(_ *session, db *database, add func(...any)) {
		for _, in := range db.cdc.instances {
			f(in, add)
		}
	}
}

// when is v if ok, and NULL otherwise.
func when(ok bool, v any) any {
	if ok {
		return v
	}
	return nil
}

func systemTypeID(k kind) int {
	if k >= kHierarchyid {
		return 240
	}
	return kinds[k].id
}

var tablesView = view{
	"name sysname, object_id int, schema_id int, type char(2), create_date datetime, modify_date datetime, is_ms_shipped bit, is_tracked_by_cdc bit",
	perTable(func(t *table, add func(...any)) {
		add(t.name, t.id, t.schema.id, "U ", t.created, t.modified, t.system, len(t.instances) > 0)
	}),
}

var jobsView = view{
	"database_id int, job_type nvarchar(20), maxtrans int, maxscans int, continuous bit, pollinginterval bigint, retention bigint",
	func(se *session, _ *database, add func(...any)) {
		for _, db := range sorted(se.server.databases) {
			if db.cdc != nil && db.cdc.created {
				s := db.cdc.stored
				add(db.id, "capture", s.maxTrans, s.maxScans, true, int64(s.pause/time.Second), 0)
				add(db.id, "cleanup", 0, 0, false, 0, s.retention)
			}
		}
	},
}

var views = map[string]view{
	"sys.tables": tablesView, "sys.objects": tablesView,
	"sys.databases": {
		"name sysname, database_id int, create_date datetime, compatibility_level tinyint, collation_name sysname, state tinyint, state_desc nvarchar(60), is_cdc_enabled bit, is_read_committed_snapshot_on bit, snapshot_isolation_state tinyint, service_broker_guid uniqueidentifier",
		func(se *session, _ *database, add func(...any)) {
			for _, db := range sorted(se.server.databases) {
				add(db.name, db.id, db.created, 160, defaultCollation, 0, "ONLINE", db.cdc != nil, db.readCommittedSnapshot, db.allowSnapshot, db.guid[:])
			}
		},
	},
	"sys.database_recovery_status": {
		"database_id int, database_guid uniqueidentifier, family_guid uniqueidentifier, recovery_fork_guid uniqueidentifier",
		func(se *session, _ *database, add func(...any)) {
			for _, db := range sorted(se.server.databases) {
				add(db.id, db.guid[:], db.guid[:], db.guid[:])
			}
		},
	},
	"sys.schemas": {"name sysname, schema_id int", func(_ *session, db *database, add func(...any)) {
		for _, s := range sorted(db.schemas) {
			add(s.name, s.id)
		}
	}},
	"sys.server_principals": {"name sysname", func(se *session, _ *database, add func(...any)) {
		for _, l := range sorted(se.server.logins) {
			add(l.name)
		}
	}},
	"sys.database_principals": {"name sysname", func(_ *session, db *database, add func(...any)) {
		for _, p := range sorted(db.users) {
			add(p.name)
		}
	}},
	"sys.types": {"name sysname, system_type_id tinyint, user_type_id int, is_user_defined bit", func(_ *session, _ *database, add func(...any)) {
		for k := kBinary; k <= kGeography; k++ {
			add(kinds[k].name, systemTypeID(k), kinds[k].id, false)
		}
		add("sysname", 231, 256, false)
	}},
	"sys.columns": {
		"object_id int, name sysname, column_id int, system_type_id tinyint, user_type_id int, max_length smallint, precision tinyint, scale tinyint, collation_name sysname, is_nullable bit, is_identity bit, is_computed bit",
		perTable(func(t *table, add func(...any)) {
			for _, c := range t.columns {
				add(t.id, c.name, c.slot, systemTypeID(c.typ.kind), kinds[c.typ.kind].id, c.typ.byteLength(), c.typ.precision, c.typ.scale,
					when(c.typ.class() == cText && c.typ.kind < kXML, c.typ.collationName()), c.nullable, c.identity != nil, c.computed != nil)
			}
		}),
	},
	"sys.masked_columns": {"object_id int, name sysname, column_id int, is_masked bit, masking_function nvarchar(4000)", perTable(func(t *table, add func(...any)) {
		for _, c := range t.columns {
			if c.masked {
				add(t.id, c.name, c.slot, true, "default()")
			}
		}
	})},
	"sys.security_policies": {"name sysname, object_id int, schema_id int, modify_date datetime, is_enabled bit", func(se *session, db *database, add func(...any)) {
		for _, p := range se.visiblePolicies(db) {
			add(p.name, p.id, p.schema.id, p.modified, p.enabled)
		}
	}},
	"sys.security_predicates": {
		"object_id int, security_predicate_id int, target_object_id int, predicate_definition nvarchar(max), predicate_type int",
		func(se *session, db *database, add func(...any)) {
			for _, p := range se.visiblePolicies(db) {
				for i, f := range p.filters {
					add(p.id, i+1, f.table.id, f.definition, 0)
				}
			}
		},
	},
	"sys.indexes": {
		"object_id int, name sysname, index_id int, is_unique bit, is_primary_key bit, has_filter bit, is_disabled bit",
		perTable(func(t *table, add func(...any)) {
			for _, x := range t.indexes {
				if x.id != 0 || x == t.mainIndex() {
					add(t.id, when(x.id != 0, x.name), x.id, x.unique, x.primary, false, false)
				}
			}
		}),
	},
	"sys.index_columns": {
		"object_id int, index_id int, index_column_id int, column_id int, key_ordinal tinyint, is_descending_key bit, is_included_column bit",
		perTable(func(t *table, add func(...any)) {
			for _, x := range t.indexes {
				for i, c := range x.columns {
					add(t.id, x.id, i+1, c.slot, i+1, x.descending[i], false)
				}
			}
		}),
	},
	"sys.foreign_key_columns": {
		"constraint_object_id int, constraint_column_id int, parent_object_id int, parent_column_id int, referenced_object_id int, referenced_column_id int",
		perTable(func(t *table, add func(...any)) {
			for _, fk := range t.foreignKeys {
				for i, c := range fk.columns {
					add(fk.id, i+1, t.id, c.slot, fk.parent.id, fk.index.columns[i].slot)
				}
			}
		}),
	},
	"sys.partitions": {"partition_id bigint, object_id int, index_id int, partition_number int, rows bigint", perTable(func(t *table, add func(...any)) {
		add(t.partition, t.id, t.mainIndex().id, 1, t.mainIndex().tree.Len())
	})},
	"information_schema.tables": {"TABLE_CATALOG sysname, TABLE_SCHEMA sysname, TABLE_NAME sysname, TABLE_TYPE varchar(10)", perTable(func(t *table, add func(...any)) {
		add(t.db.name, t.schema.name, t.name, "BASE TABLE")
	})},
	"information_schema.columns": {
		"TABLE_CATALOG sysname, TABLE_SCHEMA sysname, TABLE_NAME sysname, COLUMN_NAME sysname, ORDINAL_POSITION int, IS_NULLABLE varchar(3), DATA_TYPE sysname, CHARACTER_MAXIMUM_LENGTH int",
		perTable(func(t *table, add func(...any)) {
			for i, c := range t.columns {
				add(t.db.name, t.schema.name, t.name, c.name, i+1, cmp.Or(when(c.nullable, "YES"), "NO"), c.typ.name(), when(c.typ.sized(), c.typ.length))
			}
		}),
	},
	"sys.dm_server_services": {"servicename nvarchar(256), status int, status_desc nvarchar(256)", func(_ *session, _ *database, add func(...any)) {
		add("SQL Server Agent (MSSQLSERVER)", 4, "Running")
	}},
	"sys.dm_cdc_log_scan_sessions": {
		"session_id int, start_time datetime, end_time datetime, scan_phase nvarchar(200), error_count int, tran_count bigint, command_count bigint, empty_scan_count int, last_commit_cdc_lsn binary(10)",
		func(_ *session, db *database, add func(...any)) {
			if db.cdc == nil || len(db.cdc.scans) == 0 {
				return
			}
			total := scanSession{start: db.cdc.scans[0].start}
			for _, s := range db.cdc.scans {
				add(s.id, s.start, s.end, "Done", s.errors, s.transactions, s.commands, s.empty, s.last.bytes())
				total = scanSession{0, total.start, s.end, total.transactions + s.transactions, total.commands + s.commands, total.empty + s.empty, total.errors + s.errors, max(total.last, s.last)}
			}
			add(0, total.start, total.end, "Aggregate", total.errors, total.transactions, total.commands, total.empty, total.last.bytes())
		},
	},
	"sys.dm_cdc_errors": {"session_id int, entry_time datetime, error_number int, error_message nvarchar(1024)", func(_ *session, db *database, add func(...any)) {
		for i := 0; db.cdc != nil && i < len(db.cdc.failures); i++ {
			add(db.cdc.failures[i]...)
		}
	}},
	"cdc.change_tables": {
		"object_id int, version int, source_object_id int, capture_instance sysname, start_lsn binary(10), end_lsn binary(10), supports_net_changes bit, has_drop_pending bit, role_name sysname, index_name sysname, filegroup_name sysname, create_date datetime, partition_switch bit",
		perInstance(func(in *instance, add func(...any)) {
			add(in.changeTable.id, 0, in.source.id, in.name, when(in.established, in.start.bytes()), nil, in.netChanges, nil, in.role, when(in.key != nil, cmp.Or(in.key, &index{}).name), nil, in.created, true)
		}),
	},
	"cdc.captured_columns": {
		"object_id int, column_name sysname, column_id int, column_type sysname, column_ordinal int, is_computed bit",
		perInstance(func(in *instance, add func(...any)) {
			for i, c := range in.captured {
				add(in.changeTable.id, c.name, c.slot, c.typ.name(), i+1, c.computed != nil)
			}
		}),
	},
	"cdc.index_columns": {"object_id int, column_name sysname, index_ordinal tinyint, column_id int", perInstance(func(in *instance, add func(...any)) {
		for i, c := range cmp.Or(in.key, &index{}).columns {
			add(in.changeTable.id, c.name, i+1, c.slot)
		}
	})},
	"cdc.ddl_history": {
		"source_object_id int, object_id int, required_column_update bit, ddl_command nvarchar(max), ddl_lsn binary(10), ddl_time datetime",
		func(_ *session, db *database, add func(...any)) {
			for _, r := range db.cdc.history {
				add(r...)
			}
		},
	},
}

// first finds an element and returns something of it, or NULL.
func first[T any](all []T, match func(T) bool, get func(T) any) any {
	if i := slices.IndexFunc(all, match); i >= 0 {
		return get(all[i])
	}
	return nil
}

var serverProperties = map[string]any{
	"engineedition": "3", "productversion": "16.0.1000.0", "productmajorversion": "16",
	"edition": "Simulator", "servername": serverName, "collation": defaultCollation,
}

var systemFunctions = map[string]builtin{
	"@@version":      nullary(tString, func(*session) any { return "SQL Server simulator (mssql-sim) - 16.0.1000.0" }),
	"@@servername":   nullary(tSysname, func(*session) any { return serverName }),
	"@@rowcount":     nullary(tInt, func(se *session) any { return se.rowCount }),
	"@@trancount":    nullary(tInt, func(se *session) any { return se.tranCount }),
	"@@identity":     nullary(tBigint, func(se *session) any { return se.lastIdentity }),
	"scope_identity": nullary(tBigint, func(se *session) any { return se.lastIdentity }),
	"error_number":   nullary(tInt, func(se *session) any { return when(se.caught != nil, int64(cmp.Or(se.caught, errBlocked).number)) }),
	"error_message":  nullary(tString, func(se *session) any { return when(se.caught != nil, cmp.Or(se.caught, errBlocked).message) }),
	"serverproperty": {tSysname, oneText, 0, func(_ *session, a []any) any { return serverProperties[fold(a[0].(string))] }},
	"databasepropertyex": {tSysname, []sqlType{tSysname, tSysname}, 0, func(se *session, a []any) any {
		properties := map[string]any{"updateability": "READ_WRITE", "status": "ONLINE", "collation": defaultCollation}
		return when(se.server.databases[fold(a[0].(string))] != nil, properties[fold(a[1].(string))])
	}},
	"db_id": {tInt, oneText, 1, func(se *session, a []any) any {
		name := append(a, se.db.name)[0].(string)
		return first(sorted(se.server.databases), func(db *database) bool { return strings.EqualFold(db.name, name) }, func(db *database) any { return db.id })
	}},
	"db_name": {tSysname, []sqlType{tInt}, 1, func(se *session, a []any) any {
		id := append(a, se.db.id)[0]
		return first(sorted(se.server.databases), func(db *database) bool { return db.id == id }, func(db *database) any { return db.name })
	}},
	"schema_id": {tInt, oneText, 0, func(se *session, a []any) any {
		return first(sorted(se.db.schemas), func(s *schema) bool { return strings.EqualFold(s.name, a[0].(string)) }, func(s *schema) any { return s.id })
	}},
	"schema_name": {tSysname, []sqlType{tInt}, 0, func(se *session, a []any) any {
		return first(sorted(se.db.schemas), func(s *schema) bool { return s.id == a[0] }, func(s *schema) any { return s.name })
	}},
	"object_id": {tInt, []sqlType{tString, tSysname}, 1, func(se *session, a []any) any {
		if t := se.findTable(splitName(a[0].(string))); t != nil && fold(append(a, "U")[1].(string)) == "u" {
			return t.id
		}
		return nil
	}},
	"object_name": {tSysname, []sqlType{tInt}, 0, func(se *session, a []any) any {
		return first(se.db.tables(), func(t *table) bool { return t.id == a[0] }, func(t *table) any { return t.name })
	}},
	"type_name": {tSysname, []sqlType{tInt}, 0, func(_ *session, a []any) any {
		for _, k := range kinds[kBinary:] {
			if int64(k.id) == a[0] {
				return k.name
			}
		}
		return nil
	}},
	"col_length": {tInt, []sqlType{tString, tSysname}, 0, func(se *session, a []any) any {
		if t := se.findTable(splitName(a[0].(string))); t != nil && t.findColumn(a[1].(string)) != nil {
			return int64(t.column(a[1].(string)).typ.byteLength())
		}
		return nil
	}},
}
