CREATE TABLE logplayer.format (version integer NOT NULL);
INSERT INTO logplayer.format VALUES (2);

-- The position of each log that feeds this database. No row, or no bytes, is the empty position.
CREATE TABLE logplayer.positions (log text PRIMARY KEY, position bytea NOT NULL);

-- Every table that has been written, what the log calls it, and whether its mutations have a schema.
-- Its writers are the logs whose rows it may have, with '' for rows that were there before any. They are
-- those of one relation, and not of another that has since been given its name. Its schema and its structure are the
-- source's that it last had, as a Schema and a PostgresTable.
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

-- The first pieces of a value that no entry could hold, until its last one comes.
CREATE TABLE logplayer.pieces (log text, op text, place bigint, bytes bytea NOT NULL, PRIMARY KEY (log, op, place));

-- The source's indexes, by their ids there, that have failed on a row which may be gone, and are to be tried again.
CREATE TABLE logplayer.owed_indexes (relation regclass NOT NULL, id bigint NOT NULL);

-- Ends the transaction from within a statement, so that a COMMIT may be sent without waiting.
CREATE FUNCTION logplayer.fail(code text, message text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE USING ERRCODE = code, MESSAGE = message;
END $$;

-- Changes when the columns, indexes, constraints, triggers or rules of a table or its partitions do.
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
