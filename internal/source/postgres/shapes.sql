-- The facts about each table in the list $1, with its membership in the publication $2.
-- It reads only catalogs and takes no lock on a table, so no migration holds it up.
SELECT coalesce(json_agg((
  WITH RECURSIVE tree AS (
    SELECT c.oid, true AS created_as_partition, '' AS attached
    UNION ALL
    -- A partition that was attached by the transaction that made it has brought no rows along.
    SELECT i.inhrelid, tree.created_as_partition AND i.xmin = t.xmin, tree.attached || '/' || i.xmin::text
    FROM tree
    JOIN pg_inherits i ON i.inhparent = tree.oid AND c.relkind = 'p'
    JOIN pg_class child ON child.oid = i.inhrelid
    JOIN pg_type t ON t.oid = child.reltype
  ), leaves AS (
    SELECT l.*, created_as_partition, attached FROM tree JOIN pg_class l USING (oid) WHERE l.relkind <> 'p'
  )
  SELECT json_build_object(
    'oid', c.oid::bigint, 'schema', n.nspname, 'table', c.relname,
    'kind', c.relkind, 'is_partition', c.relispartition, 'identity', c.relreplident,
    'readable', has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'),
    'owned', pg_has_role(c.relowner, 'USAGE'),
    'owner', (SELECT quote_ident(rolname) FROM pg_roles WHERE oid = c.relowner AND NOT rolsuper),
    'user', quote_ident(current_user),
    'children', (
      SELECT json_agg(json_build_object('schema', s.nspname, 'table', child.relname) ORDER BY s.nspname, child.relname)
      FROM pg_inherits JOIN pg_class child ON child.oid = inhrelid JOIN pg_namespace s ON s.oid = child.relnamespace
      WHERE inhparent = c.oid AND c.relkind = 'r' AND child.relpersistence <> 't'),
    'unsent', (
      SELECT json_agg(json_build_object('name', attname, 'type', atttypid::bigint, 'modifier', atttypmod) ORDER BY attnum)
      FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
        AND (attgenerated = 'v' OR attgenerated = 's' AND current_setting('server_version_num')::int < 180000)),
    'has_policy', row_security_active(c.oid),
    'rows', (SELECT coalesce(sum(greatest(reltuples, 0)::bigint), 0) FROM leaves),
    'width', c.relnatts, 'last_dropped', (SELECT max(attnum) FROM pg_attribute WHERE attrelid = c.oid AND attisdropped),
    'has_virtual', EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v' AND NOT attisdropped),
    'membership', (
      SELECT r.oid::bigint FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid
      WHERE p.pubname = $2 AND r.prrelid = c.oid AND p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate AND p.pubviaroot
        AND to_jsonb(r) ->> 'prqual' IS NULL AND to_jsonb(r) ->> 'prattrs' IS NULL),
    'key', (
      SELECT json_agg(a.attname ORDER BY k.place)
      FROM pg_index i, unnest(i.indkey::int2[]) WITH ORDINALITY k(number, place), pg_attribute a
      WHERE i.indrelid = c.oid AND i.indimmediate AND i.indisvalid AND k.place <= i.indnkeyatts
        AND CASE c.relreplident WHEN 'i' THEN i.indisreplident ELSE i.indisprimary END
        AND a.attrelid = c.oid AND a.attnum = k.number),
    'columns', (
      SELECT json_agg(json_build_object(
        'number', a.attnum, 'name', a.attname, 'type', a.atttypid::bigint, 'modifier', a.atttypmod,
        'version', a.xmin::text, 'toastable', a.attstorage <> 'p',
        'filled', a.attname IN (SELECT b.attname FROM leaves JOIN pg_attribute b ON b.attrelid = leaves.oid WHERE b.atthasmissing),
        'labels', (
          SELECT json_agg(e.oid || ' ' || e.enumlabel ORDER BY e.oid) FROM pg_type t, pg_enum e
          WHERE t.oid = a.atttypid AND e.enumtypid IN (t.oid, t.typelem, t.typbasetype))
      ) ORDER BY a.attnum)
      FROM pg_attribute a
      WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
        AND (a.attgenerated = '' OR a.attgenerated = 's' AND current_setting('server_version_num')::int >= 180000)),
    'leaves', (
      SELECT json_agg(json_build_object(
        'oid', oid::bigint, 'file', relfilenode::bigint, 'name', oid::regclass::text, 'identity', relreplident,
        'logged', relkind = 'r' AND relpersistence = 'p', 'has_toast', reltoastrelid <> 0, 'created_as_partition', created_as_partition, 'attached', attached,
        'has_identity', EXISTS (
          SELECT FROM pg_index WHERE indrelid = leaves.oid AND indimmediate AND indisvalid
            AND CASE relreplident WHEN 'i' THEN indisreplident WHEN 'd' THEN indisprimary END)
      ) ORDER BY oid) FROM leaves))
  WHERE c.oid IS NOT NULL
) ORDER BY wanted.place), '[]')
FROM json_array_elements($1::json) WITH ORDINALITY wanted(item, place)
LEFT JOIN pg_class c ON c.oid = coalesce(nullif((item ->> 'oid')::oid, 0), (
  SELECT named.oid FROM pg_class named JOIN pg_namespace s ON s.oid = named.relnamespace
  WHERE s.nspname = (item ->> 'schema')::name AND named.relname = (item ->> 'table')::name))
LEFT JOIN pg_namespace n ON n.oid = c.relnamespace
