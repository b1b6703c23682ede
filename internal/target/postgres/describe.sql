-- Returns the description of the table $1, as JSON for the type of that name in catalog.go.
-- $2 is the mark of a source.
WITH RECURSIVE tree (id) AS (
    SELECT $1::regclass::oid UNION SELECT relid FROM pg_partition_tree($1::regclass)
), relations AS MATERIALIZED ( -- so that no condition on them leads the planner through all of pg_class
    SELECT id, relkind, relpersistence, relowner, relnamespace FROM tree JOIN pg_class c ON c.oid = id
), typed (attnum, type, modifier) AS ( -- each column's type, and those under it if it is a domain
    SELECT attnum, atttypid, atttypmod FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attnum, typbasetype, typtypmod FROM typed JOIN pg_type t ON t.oid = type WHERE typtype = 'd'
)
SELECT json_build_object(
    'OID', $1::regclass::oid::bigint,
    'Root', coalesce(pg_partition_root($1::regclass), $1::regclass)::oid::bigint,
    'Shape', logplayer.shape($1::regclass),
    'Leaves', (SELECT count(*) FROM relations WHERE relkind <> 'p'),
    'Unlogged', (SELECT min(id::regclass::text) FROM relations WHERE relkind = 'r' AND relpersistence <> 'p'),
    'Followed', (SELECT min(quote_ident(pubname)) FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
        JOIN pg_replication_slots ON slot_name = pubname AND database = current_database() -- which a dump does not bring along
        WHERE prrelid = $1::regclass AND obj_description(p.oid, 'pg_publication') = $2),
    'Triggered', EXISTS (SELECT FROM tree JOIN pg_trigger ON tgrelid = id WHERE tgenabled IN ('A', 'R'))
        OR EXISTS (SELECT FROM tree JOIN pg_rewrite ON ev_class = id WHERE ev_enabled IN ('A', 'R')),
    'HasRules', EXISTS (SELECT FROM pg_rewrite WHERE ev_class = $1::regclass),
    'Deferrable', EXISTS (SELECT FROM tree JOIN pg_trigger ON tgrelid = id WHERE tgenabled IN ('A', 'R') AND tgdeferrable),
    -- A foreign key is found by the triggers that it puts on this table, since no index has confrelid.
    'Referenced', EXISTS (SELECT FROM tree JOIN pg_trigger ON tgrelid = id JOIN pg_constraint c ON c.oid = tgconstraint WHERE contype = 'f'
        AND confrelid IN (SELECT id FROM tree) AND conrelid NOT IN (SELECT id FROM tree)),
    'Checked', EXISTS (SELECT FROM tree JOIN pg_constraint ON conrelid = id WHERE contype = 'c'),
    'MayIndex', current_setting('server_version_num')::int >= 140000 AND NOT EXISTS (
        SELECT FROM relations WHERE NOT pg_has_role(relowner, 'USAGE') OR NOT has_schema_privilege(relnamespace, 'CREATE') OR relkind = 'f'),
    'Columns', (
        SELECT json_agg(json_build_object(
            'Name', attname,
            'Declared', format_type(atttypid, atttypmod),
            'Full', format_type(type, modifier),
            'Base', format_type(type, -1),
            'Category', typcategory,
            'Equals', (SELECT min(format('OPERATOR(%s.=)', oprnamespace::regnamespace)) FROM pg_operator
                WHERE oprname = '=' AND oprleft = type AND oprright = type AND oprnamespace = typnamespace),
            'Nondeterministic', EXISTS (SELECT FROM pg_collation c WHERE c.oid = attcollation AND NOT collisdeterministic),
            'NotNull', attnotnull,
            'Default', (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = a.attnum),
            'Inherited', attinhcount > 0,
            'Generated', attgenerated <> '',
            'Identity', attidentity = 'a'))
        -- OFFSET makes each a lookup. The planner expects few columns, and would go through them all for each.
        FROM typed, LATERAL (SELECT * FROM pg_attribute WHERE attrelid = $1::regclass AND attnum = typed.attnum OFFSET 0) a,
            LATERAL (SELECT * FROM pg_type WHERE oid = type OFFSET 0) t
        WHERE typtype <> 'd'),
    'Indexes', (
        SELECT json_agg(json_build_object(
            'Name', CASE WHEN indrelid = $1::regclass AND indisvalid THEN c.relname END,
            'Primary', CASE WHEN indrelid = $1::regclass AND indisprimary THEN quote_ident(c.relname) END,
            'Enforced', (indisunique OR indisexclusion) AND indimmediate,
            'Computed', indexprs IS NOT NULL OR indpred IS NOT NULL,
            'Searchable', indrelid = $1::regclass AND indisvalid AND NOT indisexclusion
                AND c.relam = (SELECT oid FROM pg_am WHERE amname = 'btree')
                AND NOT EXISTS (SELECT FROM unnest(indkey, indcollation) k (n, coll) JOIN pg_attribute ON attrelid = indrelid AND attnum = n
                    WHERE attcollation <> coll),
            'Keys', ARRAY(SELECT attname FROM unnest(indkey) WITH ORDINALITY k (n, place)
                JOIN pg_attribute ON attrelid = indrelid AND attnum = n WHERE place <= indnkeyatts ORDER BY place),
            'Uses', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = indrelid AND (attnum = ANY (indkey) OR attnum IN (
                SELECT refobjsubid FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = indexrelid AND refobjid = indrelid)))))
        FROM tree JOIN pg_index ON indrelid = id JOIN pg_class c ON c.oid = indexrelid
        WHERE indrelid = $1::regclass OR NOT c.relispartition))
