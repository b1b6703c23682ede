-- Changes whenever anything does that shapes.sql says of the table c in the schema n, but for its types and its user's rights.
md5(concat_ws('|', c.xmin, n.xmin,
  (SELECT string_agg(xmin::text, ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0),
  (SELECT string_agg(indexrelid::regclass || ':' || xmin::text, ',' ORDER BY indexrelid) FROM pg_index WHERE indrelid = c.oid),
  (SELECT (p.oid, r.oid, pubinsert, pubupdate, pubdelete, pubtruncate, pubviaroot)::text
    FROM pg_publication p LEFT JOIN (SELECT * FROM pg_publication_rel WHERE prrelid = c.oid OFFSET 0) r ON p.oid = prpubid WHERE pubname = $2),
  (SELECT string_agg(inhparent::regclass::text, ',' ORDER BY inhseqno) FROM pg_inherits WHERE inhrelid = c.oid),
  CASE WHEN c.relhassubclass THEN (
    WITH RECURSIVE below AS (
      SELECT inhrelid, xmin::text AS version FROM pg_inherits WHERE inhparent = c.oid
      UNION ALL SELECT i.inhrelid, i.xmin::text FROM below JOIN pg_inherits i ON i.inhparent = below.inhrelid)
    SELECT string_agg(concat_ws(':', inhrelid, inhrelid::regclass, version, child.xmin, pg_get_expr(child.relpartbound, 0),
      ARRAY(SELECT oid FROM pg_publication_rel WHERE prrelid = inhrelid ORDER BY oid)), ',' ORDER BY inhrelid)
    FROM below JOIN pg_class child ON child.oid = inhrelid) END))
