-- The facts about each table in the list $1, with its membership in the publication $2.
-- It reads only catalogs and takes no lock on a table, so no migration holds it up.
SELECT coalesce(json_agg((
  WITH RECURSIVE tree AS (
    SELECT c.oid, true AS created_as_partition, '' AS attached, 0::oid AS parent, 0 AS depth
    UNION ALL
    -- A table that was made as a partition has brought no rows along. ATTACH gives each of its columns a new version.
    SELECT i.inhrelid, tree.created_as_partition AND i.xmin = t.xmin AND EXISTS (
      SELECT FROM pg_attribute a WHERE a.attrelid = child.oid AND a.attnum > 0 AND NOT a.attisdropped AND a.xmin = t.xmin AND a.cmin = t.cmin
    ), tree.attached || '/' || i.xmin::text, tree.oid, depth + 1
    FROM tree
    JOIN pg_inherits i ON i.inhparent = tree.oid AND c.relkind = 'p'
    JOIN pg_class child ON child.oid = i.inhrelid
    JOIN pg_type t ON t.oid = child.reltype
  ), publication AS (
    SELECT * FROM pg_publication WHERE pubname = $2 AND pubinsert AND pubupdate AND pubdelete AND pubtruncate
  ), members AS (
    -- OFFSET keeps the planner from reading the whole publication, which it takes to be small just after it was filled.
    SELECT r.prrelid, r.oid::bigint AS id
    FROM tree CROSS JOIN LATERAL (SELECT * FROM pg_publication_rel WHERE prrelid = tree.oid OFFSET 0) r JOIN publication p ON p.oid = r.prpubid
    WHERE to_jsonb(r) ->> 'prqual' IS NULL AND to_jsonb(r) ->> 'prattrs' IS NULL
  ), partition_keys AS (
    -- A part is 0 unless it is a plain column, in its own order and collation.
    SELECT partrelid, json_build_object('strategy', partstrat, 'columns', (
      SELECT json_agg(coalesce(root.attnum, 0) ORDER BY k.place)
      FROM unnest(partattrs::int2[], partclass::oid[], partcollation::oid[]) WITH ORDINALITY k(number, class, sorting, place)
      LEFT JOIN pg_attribute a ON a.attrelid = partrelid AND a.attnum = k.number AND a.attcollation = k.sorting
        AND k.sorting IN (0, 100) AND (SELECT opcdefault FROM pg_opclass WHERE oid = k.class)
      LEFT JOIN pg_attribute root ON root.attrelid = c.oid AND root.attname = a.attname)) AS key
    FROM tree JOIN pg_partitioned_table ON partrelid = tree.oid
  ), leaves AS (
    SELECT l.*, created_as_partition, attached FROM tree JOIN pg_class l USING (oid) WHERE l.relkind <> 'p'
  )
  SELECT json_build_object(
    'oid', c.oid::bigint, 'schema', n.nspname, 'table', c.relname,
    'signature', {signature},
    'kind', c.relkind, 'is_partition', c.relispartition, 'identity', c.relreplident,
    'readable', has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'),
    'owned', pg_has_role(c.relowner, 'USAGE'),
    'owner', (SELECT quote_ident(rolname) FROM pg_roles WHERE oid = c.relowner AND NOT rolsuper),
    'user', quote_ident(current_user),
    'children', (
      SELECT json_agg(json_build_object('schema', s.nspname, 'table', child.relname) ORDER BY s.nspname, child.relname)
      FROM pg_inherits JOIN pg_class child ON child.oid = inhrelid JOIN pg_namespace s ON s.oid = child.relnamespace
      WHERE inhparent = c.oid AND c.relkind = 'r' AND child.relpersistence <> 't'),
    'parents', (
      SELECT json_agg(json_build_object('schema', s.nspname, 'table', parent.relname) ORDER BY inhseqno)
      FROM pg_inherits JOIN pg_class parent ON parent.oid = inhparent JOIN pg_namespace s ON s.oid = parent.relnamespace
      WHERE inhrelid = c.oid AND parent.relkind = 'r'),
    'partition_key', (SELECT key FROM partition_keys WHERE partrelid = c.oid),
    'partitions', (
      SELECT json_agg(json_build_object('oid', tree.oid::bigint, 'parent', nullif(parent, c.oid)::bigint, 'schema', s.nspname, 'table', p.relname,
        'bound', pg_get_expr(p.relpartbound, 0), 'key', key) ORDER BY depth, tree.oid)
      FROM tree JOIN pg_class p USING (oid) JOIN pg_namespace s ON s.oid = p.relnamespace LEFT JOIN partition_keys ON partrelid = tree.oid WHERE depth > 0),
    'unsent', (
      SELECT json_agg(json_build_object('number', attnum, 'name', attname, 'type', atttypid::bigint, 'modifier', atttypmod,
        'not_null', attnotnull, 'version', pg_attribute.xmin::text, 'definition', d.oid::bigint, 'is_virtual', attgenerated = 'v',
        -- PostgreSQL 14 has the column depend on what its expression uses. Nothing depends on what is built in.
        'is_portable', NOT EXISTS (
          SELECT FROM pg_depend WHERE (classid, objid, objsubid) IN (('pg_attrdef'::regclass, d.oid, 0), ('pg_class'::regclass, attrelid, attnum))
            AND refclassid NOT IN ('pg_class'::regclass, 'pg_type'::regclass) AND refobjid >= 16384)) ORDER BY attnum)
      FROM pg_attribute JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
        AND (attgenerated = 'v' OR attgenerated = 's' AND current_setting('server_version_num')::int < 180000)),
    'collations', (
      SELECT json_object_agg(attnum, attcollation::regcollation) FROM pg_attribute JOIN pg_type t ON t.oid = atttypid JOIN pg_collation o ON o.oid = attcollation
      WHERE attrelid = c.oid AND attnum > 0 AND attcollation <> typcollation AND collisdeterministic),
    'indexes', (
      SELECT json_agg(json_build_object('oid', indexrelid::bigint, 'name', (SELECT relname FROM pg_class WHERE oid = indexrelid), 'is_unique', indisunique,
        'is_constraint', EXISTS (SELECT FROM pg_constraint WHERE conrelid = indrelid AND conindid = indexrelid AND contype IN ('u', 'x')),
        'uses', ARRAY(SELECT unnest(indkey::int2[]) UNION
          SELECT refobjsubid FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = indexrelid AND refobjid = indrelid ORDER BY 1),
        'extensions', (
          SELECT json_agg(json_build_object('extension', extname, 'schema', nspname) ORDER BY extname)
          FROM pg_extension x JOIN pg_namespace s ON s.oid = extnamespace WHERE x.oid IN (
            SELECT member.refobjid FROM pg_depend used JOIN pg_depend member ON (member.classid, member.objid) = (used.refclassid, used.refobjid)
            WHERE used.classid = 'pg_class'::regclass AND used.objid = indexrelid AND member.deptype = 'e'))) ORDER BY indexrelid)
      FROM pg_index WHERE indrelid = c.oid AND indisvalid AND NOT indisprimary),
    'has_policy', row_security_active(c.oid),
    'rows', (SELECT coalesce(sum(greatest(reltuples, 0)::bigint), 0) FROM leaves),
    'width', c.relnatts, 'last_dropped', (SELECT max(attnum) FROM pg_attribute WHERE attrelid = c.oid AND attisdropped),
    'has_virtual', EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v' AND NOT attisdropped),
    'membership', (SELECT id FROM members WHERE prrelid = c.oid),
    'publication', (SELECT oid::bigint FROM publication), 'by_leaf', (SELECT NOT pubviaroot FROM publication),
    'key_parts', (
      SELECT json_agg(json_build_object('name', a.attname, 'index', i.indexrelid::bigint, 'operators', (
        SELECT opcnamespace::regnamespace::text FROM pg_opclass WHERE oid = i.indclass[k.place - 1])) ORDER BY k.place)
      FROM pg_index i, unnest(i.indkey::int2[]) WITH ORDINALITY k(number, place), pg_attribute a
      WHERE i.indrelid = c.oid AND i.indimmediate AND i.indisvalid AND k.place <= i.indnkeyatts
        AND CASE c.relreplident WHEN 'i' THEN i.indisreplident ELSE i.indisprimary END
        AND a.attrelid = c.oid AND a.attnum = k.number),
    'columns', (
      SELECT json_agg(json_build_object(
        'number', a.attnum, 'name', a.attname, 'type', a.atttypid::bigint, 'modifier', a.atttypmod,
        'version', a.xmin::text, 'toastable', a.attstorage <> 'p',
        'not_null', a.attnotnull,
        'inputs', (
          SELECT json_agg(refobjsubid ORDER BY refobjsubid) FROM pg_attrdef d JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid
          WHERE a.attgenerated <> '' AND adrelid = c.oid AND adnum = a.attnum AND refobjid = c.oid AND refobjsubid <> a.attnum),
        -- A partition that was made after the column has none.
        'missing', (
          SELECT json_agg(DISTINCT array_to_string(b.attmissingval, '')) FROM leaves JOIN pg_attribute b ON b.attrelid = leaves.oid
          WHERE b.attname = a.attname AND b.atthasmissing)
      ) ORDER BY a.attnum)
      FROM pg_attribute a
      WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
        AND (a.attgenerated = '' OR a.attgenerated = 's' AND current_setting('server_version_num')::int >= 180000)),
    'leaves', (
      SELECT json_agg(json_build_object(
        'oid', oid::bigint, 'file', relfilenode::bigint, 'name', oid::regclass::text, 'identity', relreplident,
        'logged', relkind = 'r' AND relpersistence = 'p', 'toast', reltoastrelid::bigint,
        'membership', (SELECT id FROM members WHERE prrelid = leaves.oid),
        -- TRUNCATE numbers the files of a table and its indexes in a row. A rewrite makes a row type in between.
        'was_truncated', EXISTS (
          SELECT FROM pg_index JOIN pg_class i ON i.oid = indexrelid WHERE indrelid = leaves.oid AND i.relfilenode::bigint = leaves.relfilenode::bigint + 1
          UNION ALL SELECT FROM pg_class toast WHERE toast.oid = leaves.reltoastrelid AND toast.relfilenode::bigint = leaves.relfilenode::bigint + 1),
        'created_as_partition', created_as_partition, 'attached', attached,
        'has_identity', EXISTS (
          SELECT FROM pg_index WHERE indrelid = leaves.oid AND indimmediate AND indisvalid
            AND CASE relreplident WHEN 'i' THEN indisreplident WHEN 'd' THEN indisprimary END)
      ) ORDER BY oid) FROM leaves))
  WHERE c.oid IS NOT NULL
) ORDER BY wanted.place), '[]')
