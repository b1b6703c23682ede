-- Returns a row if the copy $2 can take the place of the table $1, whose source has given it the columns, collations and indexes $3:
-- nothing that a user has added would be lost, and no reader's snapshot is from before the copy was complete, which its comment marks.
SELECT true FROM pg_class c, pg_class s JOIN pg_description mark ON mark.objoid = s.oid AND mark.classoid = 'pg_class'::regclass
WHERE c.oid = $1::regclass AND s.oid = $2::regclass AND NOT c.relrowsecurity AND c.reloptions IS NULL
    AND (c.relkind, c.relowner, c.reltablespace, c.relam, c.relreplident) = (s.relkind, s.relowner, s.reltablespace, s.relam, s.relreplident)
    AND NOT EXISTS (SELECT FROM pg_inherits WHERE c.oid IN (inhrelid, inhparent))
    AND NOT EXISTS (SELECT FROM pg_description WHERE objoid = c.oid AND classoid = 'pg_class'::regclass)
    AND NOT EXISTS (SELECT FROM pg_seclabel WHERE objoid = c.oid AND classoid = 'pg_class'::regclass)
    AND NOT EXISTS (SELECT FROM pg_publication WHERE puballtables)
    AND NOT EXISTS (
        SELECT FROM pg_depend d
        WHERE (refclassid = 'pg_class'::regclass AND refobjid = c.oid
                OR refclassid = 'pg_type'::regclass AND refobjid IN (SELECT unnest(ARRAY[oid, typarray]) FROM pg_type WHERE oid = c.reltype))
            AND deptype <> 'i'
            AND NOT (classid = 'pg_constraint'::regclass AND objid IN (SELECT oid FROM pg_constraint WHERE conrelid = c.oid AND (contype IN ('p', 'n') OR $3::jsonb -> 'indexes' ? conname)))
            AND NOT (classid = 'pg_attrdef'::regclass AND objid IN (
                SELECT e.oid FROM pg_attrdef e JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum WHERE adrelid = c.oid AND attgenerated <> ''))
            AND NOT (classid = 'pg_class'::regclass AND (objid = c.oid OR (
                SELECT relname ^@ 'logplayer_rows_' OR $3::jsonb -> 'indexes' ? relname FROM pg_class WHERE oid = objid))))
    AND NOT EXISTS (
        SELECT FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
            AND (NOT $3::jsonb -> 'columns' ? attname OR $3::jsonb -> 'columns' -> attname <> to_jsonb(attnotnull) OR attacl IS NOT NULL OR attoptions IS NOT NULL OR attstattarget >= 0
                OR attidentity <> '' OR attcompression <> '' OR attstorage <> typstorage OR attcollation <> coalesce(to_regcollation($3::jsonb -> 'collations' ->> attname), typcollation)))
    AND NOT EXISTS (
        SELECT FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND usesysid IS NOT NULL
            AND age(backend_xmin) >= age(mark.xmin))
