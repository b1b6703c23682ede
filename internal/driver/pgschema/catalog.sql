-- What a dump has inside CREATE TABLE and CREATE DOMAIN, and so cannot add to one that exists. It is JSON for the type catalog.
WITH schemas AS (SELECT oid, nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$|logplayer$|logplayer_dropped$)')
SELECT json_build_object(
  'IsSuperuser', current_setting('is_superuser')::bool,
  'Tables', (
    SELECT json_object_agg(nspname || '.' || relname, json_build_object(
      'Name', json_build_object('Schema', nspname, 'Table', relname), 'Kind', relkind, 'IsPopulated', relispopulated,
      'Root', (SELECT json_build_object('Schema', s.nspname, 'Table', r.relname) FROM pg_class r JOIN schemas s ON s.oid = r.relnamespace
        WHERE r.oid = coalesce(pg_partition_root(c.oid), c.oid)),
      'Options', (SELECT string_agg(format('%s%I = %L', CASE WHEN own.oid <> c.oid THEN 'toast.' END, option_name, option_value), ', ')
        FROM pg_class own, pg_options_to_table(own.reloptions) WHERE own.oid IN (c.oid, c.reltoastrelid)),
      'Columns', (
        SELECT json_agg(json_build_object('Name', attname, 'Type', format_type(atttypid, atttypmod), 'NotNull', attnotnull, 'IsInherited', attinhcount > 0, 'IsLocal', attislocal,
          'Collation', CASE WHEN attcollation <> (SELECT typcollation FROM pg_type WHERE oid = atttypid) THEN attcollation::regcollation::text END,
          'Generated', attgenerated, 'Default', (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = c.oid AND adnum = attnum),
          'HasLocalNotNull', EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'n' AND conkey = ARRAY[attnum] AND conislocal),
          'NotNullName', (SELECT conname FROM pg_constraint WHERE conrelid = c.oid AND contype = 'n' AND conkey = ARRAY[attnum] AND coninhcount = 0)) ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
      'Checks', (SELECT json_object_agg(conname, pg_get_constraintdef(oid)) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c' AND conislocal),
      'Indexes', (
        SELECT json_object_agg((SELECT relname FROM pg_class WHERE oid = indexrelid), json_build_object(
          'Definition', {index definition}, 'IsUnique', indisunique OR indisexclusion, 'IsPrimary', indisprimary,
          'Columns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey))))
        FROM pg_index WHERE indrelid = c.oid),
      'ForeignKeys', (
        SELECT json_object_agg(conname, json_build_object(
          'Referenced', (SELECT s.nspname || '.' || r.relname FROM pg_class r JOIN schemas s ON s.oid = r.relnamespace WHERE r.oid = confrelid),
          'Pairs', (SELECT json_object_agg(own.attname, other.attname) FROM unnest(conkey, confkey) pair (a, b)
            JOIN pg_attribute own ON (own.attrelid, own.attnum) = (conrelid, a) JOIN pg_attribute other ON (other.attrelid, other.attnum) = (confrelid, b))))
        FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f' AND conparentid = 0)))
    FROM pg_class c JOIN schemas s ON s.oid = relnamespace WHERE relkind IN ('r', 'p', 'm')),
  'Domains', (
    SELECT json_object_agg(nspname || '.' || typname, json_build_object(
      'Default', pg_get_expr(typdefaultbin, 0), 'NotNull', typnotnull,
      'Checks', (SELECT json_object_agg(conname, pg_get_constraintdef(oid)) FROM pg_constraint WHERE contypid = t.oid AND contype = 'c')))
    FROM pg_type t JOIN schemas s ON s.oid = typnamespace WHERE typtype = 'd'))
