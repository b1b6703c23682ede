-- A database in format 2, after two entries of the log "main".
CREATE SCHEMA logplayer;
CREATE TABLE logplayer.format (version integer NOT NULL);
INSERT INTO logplayer.format VALUES (2);

CREATE TABLE logplayer.positions (log text PRIMARY KEY, position bytea NOT NULL);

CREATE TABLE logplayer.tables (
    schema_name text,
    table_name  text,
    name_in_log text NOT NULL,
    has_schema  boolean NOT NULL,
    writers     text[],
    relation    regclass,
    schema      bytea,
    structure   bytea,
    PRIMARY KEY (schema_name, table_name)
);

CREATE TABLE logplayer.owed_indexes (relation regclass NOT NULL, id bigint NOT NULL);
CREATE TABLE logplayer.pieces (log text, op text, place bigint, bytes bytea NOT NULL, PRIMARY KEY (log, op, place));

CREATE FUNCTION logplayer.fail(code text, message text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE USING ERRCODE = code, MESSAGE = message;
END $$;

CREATE FUNCTION logplayer.shape(relation regclass) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT encode(sha256(textsend(string_agg(part, ' ' ORDER BY part COLLATE "C"))), 'hex')
        FROM (SELECT relation UNION SELECT relid FROM pg_partition_tree(relation)) tree (id), LATERAL (
            SELECT (oid, relpersistence)::text FROM pg_class WHERE oid = id
            UNION ALL SELECT (attname, atttypid, atttypmod, attcollation, attgenerated, attidentity)::text
                FROM pg_attribute WHERE attrelid = id AND id = relation AND attnum > 0
            UNION ALL SELECT (indexrelid, indisvalid)::text FROM pg_index WHERE indrelid = id
            UNION ALL SELECT oid::text FROM pg_constraint WHERE conrelid = id
            UNION ALL SELECT (oid, tgenabled)::text FROM pg_trigger WHERE tgrelid = id
            UNION ALL SELECT (oid, ev_enabled)::text FROM pg_rewrite WHERE ev_class = id
        ) parts (part));
END $$;

INSERT INTO logplayer.positions VALUES ('main', '\x010000000000000001000000000000000100000000000000020000000000000000');
INSERT INTO logplayer.tables VALUES ('public', 'users', 'public.users', true, '{main}'), ('public', 'counts', 'counts', false, '{main}');

CREATE TABLE public.users (id integer PRIMARY KEY, name text);
INSERT INTO public.users VALUES (1, 'alice');
CREATE TABLE public.counts (key bytea PRIMARY KEY, value jsonb);
INSERT INTO public.counts VALUES ('\x6e', '5');
UPDATE logplayer.tables SET relation = table_name::regclass;
