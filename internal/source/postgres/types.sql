-- The types in the list $1, and all that they are made of, by oid.
WITH RECURSIVE parts(whole, oid) AS (
  SELECT 0::oid, unnest($1::oid[])
  UNION
  SELECT t.oid, part FROM parts JOIN pg_type t USING (oid), LATERAL (
    SELECT t.typbasetype WHERE t.typtype = 'd'
    UNION ALL SELECT t.typelem WHERE t.typtype = 'b' AND t.typcategory = 'A' AND t.typelem <> 0
    UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
    UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped
  ) within(part)
)
SELECT json_object_agg(t.oid, json_build_object(
  'Spelled', format_type(t.oid, NULL), 'Cast', format_type(t.oid, -1), 'Schema', nspname, 'Name', typname, 'Kind', typtype, 'Modifier', typtypmod,
  'Parts', (SELECT json_agg(oid::bigint ORDER BY oid) FROM parts WHERE whole = t.oid),
  'Labels', (SELECT json_agg(e.oid || ' ' || enumlabel ORDER BY enumsortorder) FROM pg_enum e WHERE enumtypid = t.oid),
  'Fields', (SELECT string_agg(attnum || ' ' || atttypid, ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped),
  'Extension', (SELECT extname FROM pg_depend JOIN pg_extension x ON x.oid = refobjid WHERE classid = 'pg_type'::regclass AND objid = t.oid AND deptype = 'e')))
FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace WHERE t.oid IN (SELECT oid FROM parts)
