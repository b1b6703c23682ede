CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION ltree; CREATE EXTENSION isn;
CREATE TYPE mood AS ENUM ('sad', 'so so', 'happy');
CREATE DOMAIN price AS numeric(8, 3);

CREATE TABLE usual (
	id bigint PRIMARY KEY, bool bool, i2 smallint, i4 int, i8 bigint, f4 real, f8 float8, dec numeric(12, 2), whole numeric(30), free numeric,
	money money, text text, varchar varchar(20), char char(5), bytea bytea, date date, time time, time3 time(3), ts timestamp, ts0 timestamp(0),
	tstz timestamptz, json json, jsonb jsonb, uuid uuid, mood mood, price price, i4s int[], texts text[], needed int NOT NULL);

CREATE TABLE rare (
	id int PRIMARY KEY, timetz timetz, tstz3 timestamptz(3), interval interval, bit bit, bits bit(10), varbit varbit, varbit20 varbit(20), varbit1 varbit(1),
	oid oid, letter "char", bpchar bpchar, xml xml, inet inet, cidr cidr, mac macaddr, mac8 macaddr8, i4r int4range, i8r int8range, numr numrange,
	tsr tsrange, tstzr tstzrange, dater daterange, point point, tsvector tsvector, hstore hstore, citext citext, ltree ltree, isbn isbn,
	tiny numeric(3, 5),
	bools bool[], i2s smallint[], i8s bigint[], f4s real[], f8s float8[], decs numeric(6, 2)[], frees numeric[], varchars varchar(5)[], chars char(3)[], byteas bytea[],
	dates date[], times time[], time3s time(3)[], timetzs timetz[], tss timestamp[], ts3s timestamp(3)[], tstzs timestamptz[], uuids uuid[], jsons json[], jsonbs jsonb[],
	inets inet[], i4rs int4range[], oids oid[], hstores hstore[], citexts citext[], ltrees ltree[]);

CREATE TABLE whole (region text, day date, n int, note text, big text, PRIMARY KEY (region, day));
ALTER TABLE whole REPLICA IDENTITY FULL;
ALTER TABLE whole ALTER big SET STORAGE EXTERNAL;

CREATE TABLE keyless (n int, note text);
ALTER TABLE keyless REPLICA IDENTITY FULL;

CREATE TABLE "odd name" ("the id" numeric(6, 2) PRIMARY KEY, "größe" int, big text, blob bytea, doc jsonb, words text[], numbers int[], pairs hstore, ids uuid[], blobs bytea[]);
ALTER TABLE "odd name" ALTER big SET STORAGE EXTERNAL, ALTER blob SET STORAGE EXTERNAL, ALTER doc SET STORAGE EXTERNAL, ALTER words SET STORAGE EXTERNAL,
	ALTER numbers SET STORAGE EXTERNAL, ALTER pairs SET STORAGE EXTERNAL, ALTER ids SET STORAGE EXTERNAL, ALTER blobs SET STORAGE EXTERNAL;

CREATE TABLE required (id int PRIMARY KEY, t text NOT NULL, b bool NOT NULL, d numeric(5, 2) NOT NULL, ts timestamptz NOT NULL, u uuid NOT NULL, day date NOT NULL, j jsonb NOT NULL, a int[] NOT NULL,
	free numeric NOT NULL, f float8 NOT NULL, bytes bytea NOT NULL, mood mood NOT NULL, local timestamp NOT NULL, p point NOT NULL, tz timetz NOT NULL);

CREATE TABLE edges (LIKE usual INCLUDING ALL, tstz0 timestamptz(0), tstz1 timestamptz(1), timetz3 timetz(3));

CREATE TABLE keys (t text, f float8, at timestamptz, u uuid, b bytea, PRIMARY KEY (t, f, at, u, b));

-- These are there before the first copy.
INSERT INTO usual (id, text, dec, tstz, needed) VALUES (-1, 'copied', 1.5, '2020-01-01 00:00:00+00', 0);
INSERT INTO keyless VALUES (0, 'copied');
