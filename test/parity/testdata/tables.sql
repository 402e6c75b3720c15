-- The tables, with the rows that a snapshot finds. A column of "types" is named after its type.
CREATE EXTENSION citext;
CREATE EXTENSION hstore;
CREATE EXTENSION ltree;
CREATE TYPE mood AS ENUM ('sad', 'so so', 'glad');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN price AS numeric(6,2);

CREATE TABLE types (
  id int PRIMARY KEY,
  bool boolean, int2 smallint, int4 integer, int8 bigint, oid oid, float4 real, float8 double precision,
  numeric_10_2 numeric(10,2), numeric_38_0 numeric(38,0), numeric numeric, domain price, money money,
  text text, varchar varchar(9), char char(3), citext citext, enum mood, xml xml, bytea bytea, uuid uuid, json json, jsonb jsonb,
  date date, time_0 time(0), time_3 time(3), time time, timetz timetz,
  timestamp_0 timestamp(0), timestamp_3 timestamp(3), timestamp_4 timestamp(4), timestamp timestamp,
  timestamptz_0 timestamptz(0), timestamptz_3 timestamptz(3), timestamptz timestamptz, interval interval,
  inet inet, cidr cidr, macaddr macaddr, int4range int4range, numrange numrange, daterange daterange, tsrange tsrange,
  bit_1 bit(1), bit_10 bit(10), varbit varbit(10), hstore hstore, ltree ltree, point point, composite pair,
  bool_array boolean[], int2_array smallint[], int4_array integer[], int8_array bigint[], float8_array double precision[],
  numeric_10_2_array numeric(10,2)[], numeric_array numeric[], text_array text[], uuid_array uuid[], jsonb_array jsonb[],
  date_array date[], timestamp_array timestamp[], timestamptz_array timestamptz[], enum_array mood[]
);
INSERT INTO types VALUES (1,
  true, 32767, 2147483647, 9223372036854775807, 4294967295, 0.1, 0.30000000000000004,
  19.9, 99999999999999999999999999999999999999, 1.50, 3.5, 1234.5::numeric,
  E'日本\t🙂\\"', 'abc', 'a', 'MiXed', 'so so', '<a>b</a>', '\x00ff', '00112233-4455-6677-8899-aabbccddeeff', '{"b": 1,  "a": [1.10, null]}', '{"b": 1,  "a": [1.10, null]}',
  '2024-02-29', '04:05:06', '04:05:06.7', '04:05:06.789012', '04:05:06.5+05:30',
  '2024-02-29 12:00:00', '2024-02-29 12:00:00.123', '2024-02-29 12:00:00.1234', '2024-02-29 12:00:00.123456',
  '2024-02-29 12:00:00+09', '2024-02-29 12:00:00.5+09', '2024-02-29 12:00:00.123456+09', '1 year 2 mons 3 days 04:05:06.78',
  '192.0.2.1/24', '192.0.2.0/24', '08:00:2b:01:02:03', '[1,2]', '[1.5,2.5)', '[2024-01-01,2024-02-01)', '[2024-01-01 10:00,2024-01-01 11:00)',
  B'1', B'1000000011', B'101', 'a=>1, b=>NULL', 'top.sub', '(1.5,2)', '(1,"a b")',
  '{t,f}', '{1,NULL}', '{1,NULL}', '{9223372036854775807}', '{1.5}',
  '{1,2.5}', '{1.50,NULL}', '{"a,b",NULL,"NULL"}', '{00112233-4455-6677-8899-aabbccddeeff}', '{"{\"a\": 1}"}',
  '{2024-02-29}', '{"2024-02-29 12:00:00.123456"}', '{"2024-02-29 12:00:00.123456+09","2024-02-29 12:00:00.5+09"}', '{sad,glad}'
), (2,
  false, -32768, -2147483648, -9223372036854775808, 0, -1e-30, 1e300,
  -0.01, -128, -123456789012345678901234567890.123456789, 0, -0.01::numeric,
  '', '', '', '', 'sad', '', '', '00000000-0000-0000-0000-000000000000', 'null', '"x"',
  '1969-12-31', '00:00:00', '23:59:59.999', '23:59:59.999999', '00:00:00+00',
  '1900-01-01 00:00:00', '1969-12-31 23:59:59.999', '1969-12-31 23:59:59.9999', '9999-12-31 23:59:59.999999',
  '1970-01-01 00:00:00+00', '1970-01-01 00:00:00+00', '1969-12-31 23:59:59.1+00', '-1 day',
  '2001:db8::1', '2001:db8::/32', '00:00:00:00:00:00', 'empty', '(,)', '[2024-01-01,)', 'empty',
  B'0', B'0000000000', B'1', '', '', '(0,0)', '(,)',
  '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}'
);
INSERT INTO types (id) VALUES (3);

-- The log has no old values of these, so a delete's "before" is filled in.
CREATE TABLE required (
  id int PRIMARY KEY, bool boolean NOT NULL, int4 integer NOT NULL, float8 double precision NOT NULL, numeric_10_2 numeric(10,2) NOT NULL,
  numeric numeric NOT NULL, text text NOT NULL, enum mood NOT NULL, bytea bytea NOT NULL, uuid uuid NOT NULL, jsonb jsonb NOT NULL, date date NOT NULL,
  time time NOT NULL, timestamp timestamp NOT NULL, timestamptz timestamptz NOT NULL, int4_array integer[] NOT NULL, nullable text
);
INSERT INTO required VALUES (1, true, 1, 1.5, 1.5, 1.5, 'a', 'glad', '\x01', '00112233-4455-6677-8899-aabbccddeeff', '[1]', '2024-02-29',
  '04:05:06', '2024-02-29 12:00:00', '2024-02-29 12:00:00.123456+00', '{1}', 'b');

-- The key's order is not the table's.
CREATE TABLE keys (
  note text, int8 bigint, text text, uuid uuid, date date, timestamp timestamp, int2 smallint,
  PRIMARY KEY (text, int8, uuid, date, timestamp, int2)
);
INSERT INTO keys VALUES ('a', 9223372036854775807, 'é"/', '00112233-4455-6677-8899-aabbccddeeff', '2024-02-29', '2024-02-29 12:00:00.123456', 1);

CREATE TABLE decimal_keys (numeric_10_2 numeric(10,2) PRIMARY KEY);
INSERT INTO decimal_keys VALUES (19.9);

CREATE TABLE zoned_keys (timestamptz timestamptz PRIMARY KEY);
INSERT INTO zoned_keys VALUES ('2024-02-29 12:00:00.5+00');

CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL, "Home town" text);
ALTER TABLE customers REPLICA IDENTITY FULL;
INSERT INTO customers VALUES (1, 'Ada', 'London'), (2, 'Bo', NULL), (3, 'Cy', 'Oslo');

CREATE TABLE defaults (id serial PRIMARY KEY, status text DEFAULT 'new', amount int NOT NULL DEFAULT 7);
INSERT INTO defaults VALUES (1, NULL, 1);

CREATE TABLE "click-log" (note text);
INSERT INTO "click-log" VALUES ('a');

-- Each value is too large to stay in its row, so the log leaves it out of an update.
CREATE TABLE large (
  id int PRIMARY KEY, note text, text text STORAGE EXTERNAL, bytea bytea STORAGE EXTERNAL, jsonb jsonb STORAGE EXTERNAL, hstore hstore STORAGE EXTERNAL,
  text_array text[] STORAGE EXTERNAL, int4_array integer[] STORAGE EXTERNAL, int8_array bigint[] STORAGE EXTERNAL, uuid_array uuid[] STORAGE EXTERNAL,
  float8_array double precision[] STORAGE EXTERNAL, numeric_10_2_array numeric(10,2)[] STORAGE EXTERNAL,
  date_array date[] STORAGE EXTERNAL, timestamp_array timestamp[] STORAGE EXTERNAL
);
INSERT INTO large SELECT 1, 'a', x, x::bytea, to_jsonb(x), hstore('a', x), ARRAY[x], ones, ones, array_fill('00112233-4455-6677-8899-aabbccddeeff'::uuid, '{200}'),
  ones, ones, array_fill(date '2024-02-29', '{600}'), array_fill(timestamp '2024-02-29', '{600}')
FROM repeat('x', 3000) AS x, array_fill(1, '{600}') AS ones;

CREATE TABLE unusual (id int PRIMARY KEY, float8 double precision, numeric numeric, date date, timestamp timestamp, timestamptz timestamptz, int4_array integer[]);
INSERT INTO unusual VALUES (1, 'Infinity', NULL, 'infinity', 'infinity', 'infinity', NULL), (2, '-Infinity', NULL, '-infinity', '-infinity', '-infinity', NULL);
