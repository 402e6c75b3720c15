package mssqlsim

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"time"
)

// capture is a database's change data capture.
type capture struct {
	schema    *schema
	instances []*instance
	mapping   *table // cdc.lsn_time_mapping
	history   []record
	job
}

// instance is a capture instance.
type instance struct {
	name        string
	source      *table
	changeTable *table
	captured    []*column // the source's columns, as of the last DDL that the job has read
	key         *index
	role        any
	netChanges  bool
	start       lsn
	established bool // the job has read as far as start; until then start_lsn is NULL
	created     time.Time
}

// The columns of a change table that come before the captured ones.
const changeHeader = "__$start_lsn binary(10), __$end_lsn binary(10), __$seqval binary(10), __$operation int, __$update_mask varbinary(128)"

const firstCaptured = 6 // slot

// lsn is a position in a database's log.
type lsn uint64

// bytes leaves room in the last two bytes, so that an incremented LSN is never a real one.
func (l lsn) bytes() []byte { return append(binary.BigEndian.AppendUint64(nil, uint64(l)), 0, 3) }

func (db *database) nextLSN() lsn {
	db.lastLSN++
	return lsn(db.lastLSN)
}

// systemTable makes a table in schema cdc, with columns but no index yet.
func (se *session) systemTable(name, columns string) *table {
	t := se.server.addTable(se.db, se.db.schemas["cdc"], name)
	t.system = true
	for _, f := range declare(columns) {
		t.addColumn(&column{name: f.name, typ: f.typ, nullable: true})
	}
	return t
}

func (t *table) clusterOn(names ...string) {
	x := &index{id: 1, name: t.name + "_clustered_idx", unique: true, clustered: true, descending: make([]bool, len(names))}
	for _, name := range names {
		x.columns = append(x.columns, t.column(name))
	}
	x.clear()
	t.indexes = []*index{x}
}

func (se *session) enableDatabase(arguments) {
	if !se.login.sysadmin {
		panic(newError(22902, "Caller is not authorized to initiate the requested action. Sysadmin privileges are required."))
	}
	if se.db.name == "master" {
		panic(newError(22989, "Could not enable Change Data Capture for database 'master'. Change data capture is not supported on system databases, or on a distribution database."))
	}
	if se.db.cdc != nil {
		return
	}
	se.server.addSchema(se.db, "cdc")
	mapping := se.systemTable("lsn_time_mapping", "start_lsn binary(10), tran_begin_time datetime, tran_end_time datetime, tran_id varbinary(10), tran_begin_lsn binary(10)")
	mapping.clusterOn("start_lsn")
	se.db.cdc = &capture{schema: se.db.schemas["cdc"], mapping: mapping, job: newJob(se.server.config.ScanInterval)}
}

func (se *session) disableDatabase(arguments) {
	se.requireSysadmin()
	if se.db.cdc != nil {
		for _, in := range se.db.cdc.instances {
			se.db.cdc.drop(in)
		}
		delete(se.db.schemas, "cdc")
		se.db.cdc = nil
	}
}

// ownedCapture is the current database's capture, for a member of db_owner.
func (se *session) ownedCapture() *capture {
	if se.db.cdc == nil {
		panic(newError(22901, "The database '%s' is not enabled for Change Data Capture. Ensure that the correct database context is set and retry the operation.", se.db.name))
	}
	if !se.member(se.db, "db_owner") {
		panic(newError(22904, "Caller is not authorized to initiate the requested action. DBO privileges are required."))
	}
	return se.db.cdc
}

func (c *capture) find(name string) *instance {
	if c != nil {
		for _, in := range c.instances {
			if strings.EqualFold(in.name, name) {
				return in
			}
		}
	}
	return nil
}

func (se *session) sourceTable(a arguments) *table {
	name := objectName{schema: a.text("@source_schema"), base: a.text("@source_name")}
	t := se.findTable(name)
	if t == nil || t.system {
		panic(newError(22931, "Source table '%s' does not exist in the current database. Ensure that the correct database context is set. Specify a valid schema and table name for the database.", name))
	}
	return t
}

func (se *session) enableTable(a arguments) {
	if _, ok := a["@role_name"]; !ok {
		panic(missingArgument("sp_cdc_enable_table", "@role_name"))
	}
	c, t := se.ownedCapture(), se.sourceTable(a)
	t.records(se.tx) // waits for writers
	in := &instance{
		name: a.text("@capture_instance"), source: t, captured: slices.Clone(t.columns), key: t.primaryKey(),
		role: a.get("@role_name", tSysname), created: serverNow(),
	}
	if in.name == "" {
		in.name = t.schema.name + "_" + t.name
	}
	if c.find(in.name) != nil {
		panic(newError(22926, "Could not create a capture instance because the capture instance name '%s' already exists in the current database. Specify an explicit unique name for the parameter @capture_instance.", in.name))
	}
	if len(t.instances) == 2 {
		panic(newError(22962, "Two capture instances already exist for source table '%s'. A table can have only two capture instances.", t))
	}
	in.choose(a)
	in.changeTable = se.systemTable(in.name+"_CT", changeHeader)
	for _, col := range in.captured {
		in.changeTable.addColumn(&column{name: col.name, typ: capturedType(col.typ), nullable: true})
	}
	in.changeTable.addColumn(&column{name: "__$command_id", typ: tInt, nullable: true})
	in.changeTable.clusterOn("__$start_lsn", "__$command_id", "__$seqval", "__$operation")
	if role, ok := in.role.(string); ok && se.db.users[fold(role)] == nil {
		se.db.addPrincipal(role, nil)
	}
	in.start = se.db.nextLSN()
	c.log = append(c.log, commit{enables: in})
	c.running = c.running || !c.created
	c.created = true
	c.instances, t.instances = append(c.instances, in), append(slices.Clip(t.instances), in)
}

// choose applies the arguments that pick an instance's key and columns.
func (in *instance) choose(a arguments) {
	t := in.source
	if name := a.text("@index_name"); name != "" {
		i := slices.IndexFunc(t.indexes, func(x *index) bool { return x.unique && strings.EqualFold(x.name, name) })
		if i < 0 {
			panic(newError(22928, "Index name '%s' is not a unique index for table '%s'.", name, t))
		}
		in.key = t.indexes[i]
	}
	net := a.get("@supports_net_changes", tBit)
	if in.netChanges = net == int64(1) || net == nil && in.key != nil; in.netChanges && in.key == nil {
		panic(newError(22939, "The parameter @supports_net_changes is set to 1, but the source table does not have a primary key defined and no alternate unique index has been specified."))
	}
	if list := a.text("@captured_column_list"); list != "" {
		in.captured = nil
		for name := range strings.SplitSeq(list, ",") {
			in.captured = append(in.captured, t.column(splitName(strings.TrimSpace(name)).base))
		}
		slices.SortFunc(in.captured, func(a, b *column) int { return a.slot - b.slot })
	}
}

// capturedType is a column's type in a change table, whose text is in the database's code page.
func capturedType(t sqlType) sqlType {
	if t.utf8() {
		t.collation = ""
	}
	if t.kind == kRowversion {
		return wireType(t)
	}
	return t
}

func (se *session) disableTable(a arguments) {
	c, t, name := se.ownedCapture(), se.sourceTable(a), a.text("@capture_instance")
	count := len(t.instances)
	for _, in := range t.instances {
		if fold(name) == "all" || strings.EqualFold(name, in.name) {
			c.drop(in)
		}
	}
	if count == len(t.instances) {
		panic(unknownInstance(name))
	}
}

func unknownInstance(name string) *sqlError {
	return newError(22960, "Change data capture instance '%s' has not been enabled for the source table.", name)
}

// drop destroys an instance with its unread changes.
func (c *capture) drop(in *instance) {
	without := func(all []*instance) []*instance {
		return slices.DeleteFunc(slices.Clone(all), func(other *instance) bool { return other == in })
	}
	c.instances, in.source.instances = without(c.instances), without(in.source.instances)
	c.history = slices.DeleteFunc(slices.Clone(c.history), func(r record) bool { return r[1] == in.changeTable.id })
	delete(c.schema.tables, fold(in.changeTable.name))
}

func (se *session) cleanUpInstance(a arguments) {
	c := se.ownedCapture()
	in := c.find(a.text("@capture_instance"))
	if in == nil {
		panic(unknownInstance(a.text("@capture_instance")))
	}
	if mark, ok := a.get("@low_water_mark", tLSN).([]byte); ok {
		if c.mapped(mark) == nil {
			panic(newError(22964, "LSN 0x%X, specified as the new low end point for the change table associated with capture instance '%s', is not within the Change Data Capture timeline.", mark, in.name))
		}
		c.cleanUp(mark, in)
	}
}

// mapped is the row of cdc.lsn_time_mapping for a commit, or nil.
func (c *capture) mapped(at []byte) record {
	if e, ok := c.mapping.indexes[0].tree.Get(&entry{key: record{nil, at}}); ok {
		return e.committed
	}
	return nil
}

// cleanUp raises the instances' low end points, then deletes what lies below them.
func (c *capture) cleanUp(mark []byte, instances ...*instance) {
	for _, in := range instances {
		in.start = max(in.start, lsn(binary.BigEndian.Uint64(mark)))
		in.changeTable.deleteBelow(in.start)
	}
	lowest := lsn(binary.BigEndian.Uint64(mark))
	for _, in := range c.instances {
		lowest = min(lowest, in.start)
	}
	c.mapping.deleteBelow(lowest)
}

func (t *table) deleteBelow(mark lsn) {
	tree, limit := t.indexes[0].tree, mark.bytes()
	for e, ok := tree.Min(); ok && bytes.Compare(e.key[1].([]byte), limit) < 0; e, ok = tree.Min() {
		tree.DeleteMin()
	}
}

func (c *capture) maxLSN() any {
	if c != nil {
		if e, ok := c.mapping.indexes[0].tree.Max(); ok {
			return e.key[1]
		}
	}
	return nil
}

// mayRead applies an instance's gating role.
func (se *session) mayRead(in *instance) bool {
	role, gated := in.role.(string)
	return se.may("select", in.source) && (!gated || se.member(se.db, role) || se.member(se.db, "db_owner"))
}

func stepLSN(at any, step int) any {
	b := slices.Clone(at.([]byte))
	for i := len(b) - 1; i >= 0; i-- {
		sum := int(b[i]) + step
		if b[i] = byte(sum); sum == int(b[i]) {
			break
		}
	}
	return b
}

var cdcFunctions = map[string]builtin{
	"sys.fn_cdc_get_max_lsn": nullary(tLSN, func(se *session) any { return se.db.cdc.maxLSN() }),
	"sys.fn_cdc_get_min_lsn": {tLSN, oneText, 0, func(se *session, a []any) any {
		if in := se.db.cdc.find(a[0].(string)); in != nil && in.established && se.mayRead(in) {
			return in.start.bytes()
		}
		return make([]byte, 10)
	}},
	"sys.fn_cdc_increment_lsn": {tLSN, []sqlType{tLSN}, 0, func(_ *session, a []any) any { return stepLSN(a[0], 1) }},
	"sys.fn_cdc_decrement_lsn": {tLSN, []sqlType{tLSN}, 0, func(_ *session, a []any) any { return stepLSN(a[0], -1) }},
	"sys.fn_cdc_map_lsn_to_time": {tDatetime, []sqlType{tLSN}, 0, func(se *session, a []any) any {
		if r := se.db.cdc.mapped(a[0].([]byte)); r != nil {
			return r[3]
		}
		return nil
	}},
}

// allChanges is the function cdc.fn_cdc_get_all_changes_INSTANCE.
func (c *compiler) allChanges(name objectName, args []expr) *query {
	suffix, ok := strings.CutPrefix(fold(name.String()), "cdc.fn_cdc_get_all_changes_")
	in := c.db.cdc.find(suffix)
	if !ok || in == nil {
		panic(invalidObject(name))
	}
	if !c.mayRead(in) {
		panic(newError(229, "The SELECT permission was denied on the object '%s'.", name.base))
	}
	all := tableSource(in.changeTable, "").fields
	return &query{fields: slices.Concat(all[:1], all[2:len(all)-1]), run: func() []record {
		from, _ := args[0].to(tLSN).eval().([]byte)
		to, _ := args[1].to(tLSN).eval().([]byte)
		newest, _ := c.db.cdc.maxLSN().([]byte)
		option := args[2].eval()
		if bytes.Compare(from, in.start.bytes()) < 0 || bytes.Compare(to, newest) > 0 || bytes.Compare(from, to) > 0 || option != "all" && option != "all update old" {
			panic(newError(313, "An insufficient number of arguments were supplied for the procedure or function cdc.fn_cdc_get_all_changes_ ... ."))
		}
		return slices.DeleteFunc(in.changeTable.records(c.tx), func(r record) bool {
			return bytes.Compare(r[1].([]byte), from) < 0 || bytes.Compare(r[1].([]byte), to) > 0 || option == "all" && r[4] == opBefore
		})
	}}
}
