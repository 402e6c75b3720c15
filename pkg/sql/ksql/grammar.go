package ksql

import "github.com/alecthomas/participle/v2/lexer"

// The grammar needs no backtracking: where one token does not decide, a rule looks ahead.

type statement struct {
	Create    *createStatement   `parser:"  'CREATE' @@"`
	Query     *query             `parser:"| @@"`
	Insert    *insertStatement   `parser:"| 'INSERT' 'INTO' @@"`
	Set       *property          `parser:"| 'SET' @@"`
	Unset     string             `parser:"| 'UNSET' @String"`
	Show      *showStatement     `parser:"| ('SHOW' | 'LIST') @@"`
	Describe  *describeStatement `parser:"| 'DESCRIBE' @@"`
	Drop      *dropStatement     `parser:"| 'DROP' @@"`
	Terminate *identifier        `parser:"| 'TERMINATE' @@"`
	Print     *printStatement    `parser:"| 'PRINT' @@"`
	Exit      bool               `parser:"| @('EXIT' | 'QUIT')"`
}

type identifier struct {
	Pos     lexer.Position
	Written string `parser:"@(Ident | Quoted)"`
}

type createStatement struct {
	OrReplace   bool         `parser:"@('OR' 'REPLACE')? 'SOURCE'?"`
	Table       bool         `parser:"('STREAM' | @'TABLE')"`
	IfNotExists bool         `parser:"((?= 'IF' 'NOT') @'IF' 'NOT' 'EXISTS')?"`
	Name        *identifier  `parser:"@@"`
	Columns     []*columnDef `parser:"('(' @@ (',' @@)* ')')?"`
	With        []*property  `parser:"('WITH' '(' @@ (',' @@)* ')')?"`
	Query       *query       `parser:"('AS' @@)?"`
}

type columnDef struct {
	Field   *fieldDef `parser:"@@"`
	Primary bool      `parser:"( @'PRIMARY' 'KEY'"`
	Key     bool      `parser:"| @'KEY'"`
	Header  bool      `parser:"| @'HEADERS' | @'HEADER' '(' String ')' )?"`
}

type fieldDef struct {
	Name *identifier `parser:"@@"`
	Type *dataType   `parser:"@@"`
}

type dataType struct {
	Pos    lexer.Position
	Fields []*fieldDef `parser:"  'STRUCT' '<' @@ (',' @@)* '>'"`
	Name   string      `parser:"| @Ident"`
	Params []string    `parser:"  ( '(' @(Number | Ident) (',' @Number)? ')'"`
	Of     []*dataType `parser:"  | '<' @@ (',' @@)? '>' )?"`
}

type property struct {
	Pos   lexer.Position
	Name  string `parser:"@(Ident | String) '='"`
	Value string `parser:"@(String | 'TRUE' | 'FALSE' | Number | '-' Number)"`
}

type insertStatement struct {
	Into    *identifier   `parser:"@@"`
	Columns []*identifier `parser:"('(' @@ (',' @@)* ')')?"`
	Values  []*expression `parser:"( 'VALUES' '(' @@ (',' @@)* ')'"`
	Query   *query        `parser:"| @@ )"`
}

type showStatement struct {
	All      bool   `parser:"@'ALL'?"`
	What     string `parser:"@('STREAMS' | 'TABLES' | 'TOPICS' | 'QUERIES' | 'PROPERTIES' | 'FUNCTIONS' | 'CONNECTORS')"`
	Extended bool   `parser:"@'EXTENDED'?"`
}

type describeStatement struct {
	Before bool        `parser:"((?= 'EXTENDED' (Ident | Quoted)) @'EXTENDED')?"`
	Name   *identifier `parser:"@@"`
	After  bool        `parser:"@'EXTENDED'?"`
}

type dropStatement struct {
	Table       bool        `parser:"('STREAM' | @'TABLE')"`
	IfExists    bool        `parser:"((?= 'IF' 'EXISTS') @'IF' 'EXISTS')?"`
	Name        *identifier `parser:"@@"`
	DeleteTopic bool        `parser:"@('DELETE' 'TOPIC')?"`
}

type printStatement struct {
	Topic         *topicName `parser:"@@"`
	FromBeginning bool       `parser:"@('FROM' 'BEGINNING')?"`
	Limit         *limit     `parser:"@@?"`
}

// topicName is every token up to the next clause, since a topic's name needs no quotes for its dots and dashes.
type topicName struct {
	Tokens []lexer.Token
	Parts  []string `parser:"@~('FROM' | 'LIMIT' | 'INTERVAL' | 'SAMPLE')+"`
}

type limit struct {
	Pos   lexer.Position
	Count string `parser:"'LIMIT' @Number"`
}

type query struct {
	Pos         lexer.Position
	Items       []*selectItem `parser:"'SELECT' @@ (',' @@)*"`
	From        *relation     `parser:"'FROM' @@"`
	Joins       []*join       `parser:"@@*"`
	Where       *expression   `parser:"('WHERE' @@)?"`
	GroupBy     []*expression `parser:"('GROUP' 'BY' @@ (',' @@)*)?"`
	PartitionBy []*expression `parser:"('PARTITION' 'BY' @@ (',' @@)*)?"`
	Having      *expression   `parser:"('HAVING' @@)?"`
	Emit        *emit         `parser:"@@?"`
	Limit       *limit        `parser:"@@?"`
}

type emit struct {
	Pos   lexer.Position
	Final bool `parser:"'EMIT' ('CHANGES' | @'FINAL')"`
}

type selectItem struct {
	Pos    lexer.Position
	Star   bool        `parser:"  @'*'"`
	AllOf  *identifier `parser:"| (?= (Ident | Quoted) '.' '*') @@ '.' '*'"`
	Value  *expression `parser:"| @@"`
	Fields bool        `parser:"  ( @'->*'"`
	Alias  *identifier `parser:"  | 'AS' @@ | @@ )?"`
}

type relation struct {
	Name  *identifier `parser:"@@"`
	Alias *identifier `parser:"('AS' @@ | (?! ('PARTITION' | 'ORDER') 'BY' | 'EMIT' Ident | 'UNION' ('ALL' | 'SELECT')) @@)?"`
}

type join struct {
	Pos   lexer.Position
	Kind  string      `parser:"('JOIN' | 'INNER' 'JOIN' | @('LEFT' | 'RIGHT' | 'FULL') 'OUTER'? 'JOIN')"`
	Right *relation   `parser:"@@"`
	On    *expression `parser:"'ON' @@"`
}

type expression struct {
	Pos lexer.Position
	Or  []*conjunction `parser:"@@ ('OR' @@)*"`
}

type conjunction struct {
	And []*predicate `parser:"@@ ('AND' @@)*"`
}

type predicate struct {
	Pos  lexer.Position
	Nots []string `parser:"@'NOT'*"`
	Left *sum     `parser:"@@"`
	Test *test    `parser:"@@?"`
}

type test struct {
	Pos          lexer.Position
	Op           string        `parser:"  @('=' | '<>' | '!=' | '<=' | '>=' | '<' | '>')"`
	Right        *sum          `parser:"  @@"`
	IsNot        bool          `parser:"| 'IS' @'NOT'?"`
	Null         bool          `parser:"  ( @'NULL'"`
	DistinctFrom *sum          `parser:"  | 'DISTINCT' 'FROM' @@ )"`
	Not          bool          `parser:"| @'NOT'?"`
	Between      []*sum        `parser:"  ( 'BETWEEN' @@ 'AND' @@"`
	In           []*expression `parser:"  | 'IN' '(' @@ (',' @@)* ')'"`
	Like         *sum          `parser:"  | 'LIKE' @@"`
	Escape       string        `parser:"    ((?= 'ESCAPE' String) 'ESCAPE' @String)? )"`
}

// sum is a chain of every arithmetic operator, which the binder groups by precedence.
type sum struct {
	First *operand     `parser:"@@"`
	Rest  []*operation `parser:"@@*"`
}

type operation struct {
	Pos   lexer.Position
	Op    string   `parser:"@('+' | '-' | '*' | '/' | '%' | '||')"`
	Right *operand `parser:"@@"`
}

type operand struct {
	Pos      lexer.Position
	Signs    []string  `parser:"@('-' | '+')*"`
	Primary  *primary  `parser:"@@"`
	Suffixes []*suffix `parser:"@@*"`
}

type suffix struct {
	Pos   lexer.Position
	Index *expression `parser:"  '[' @@ ']'"`
	Field *identifier `parser:"| '->' @@"`
}

type primary struct {
	Pos     lexer.Position
	Keyword string         `parser:"  @('NULL' | 'TRUE' | 'FALSE')"`
	Number  string         `parser:"| @Number"`
	String  string         `parser:"| @String"`
	List    []*expression  `parser:"| '(' @@ (',' @@)* ')'"`
	Case    *caseOf        `parser:"| 'CASE' @@ 'END'"`
	Cast    *expression    `parser:"| 'CAST' '(' @@"`
	CastTo  *dataType      `parser:"  'AS' @@ ')'"`
	Array   []*expression  `parser:"| (?= 'ARRAY' '[') 'ARRAY' '[' @@ (',' @@)* ']'"`
	Struct  []*structField `parser:"| (?= 'STRUCT' '(') 'STRUCT' '(' @@ (',' @@)* ')'"`
	Call    *call          `parser:"| (?= Ident '(') @@"`
	Column  []*identifier  `parser:"| @@ ('.' @@)?"`
}

type caseOf struct {
	Subject *expression `parser:"((?! 'WHEN') @@)?"`
	Whens   []*when     `parser:"@@ @@*"`
	Else    *expression `parser:"('ELSE' @@)?"`
}

type when struct {
	If   *expression `parser:"'WHEN' @@"`
	Then *expression `parser:"'THEN' @@"`
}

type structField struct {
	Name  *identifier `parser:"@@ ':='"`
	Value *expression `parser:"@@"`
}

type call struct {
	Name string        `parser:"@Ident '('"`
	Star bool          `parser:"( ')' | @'*' ')'"`
	Args []*expression `parser:"| @@ (',' @@)* ')' )"`
}
