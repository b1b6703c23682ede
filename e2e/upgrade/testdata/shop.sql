-- Rows whose n is negative are never changed, so one that is sent twice shows a second copy.
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE items (
    n int PRIMARY KEY, name text, price numeric(12, 2), ratio numeric, weight float8, sold bool, picture bytea,
    details jsonb, sizes int[], tags text[], mood mood, code uuid, made date, seen timestamp, life interval
);
CREATE TABLE readings (n int, at timestamptz, level real, PRIMARY KEY (n, at));
CREATE TABLE visits (n int, page text, at timestamptz);
CREATE TABLE orders (n int, region int, total bigint, PRIMARY KEY (n, region)) PARTITION BY LIST (region);
CREATE TABLE orders_east PARTITION OF orders FOR VALUES IN (0);
CREATE TABLE orders_west PARTITION OF orders FOR VALUES IN (1);
CREATE TABLE prices (n int PRIMARY KEY, amount money);
-- Nothing is written to this table after its first copy.
CREATE TABLE countries (n int PRIMARY KEY, code char(2));
ALTER TABLE items REPLICA IDENTITY FULL;
ALTER TABLE visits REPLICA IDENTITY FULL;

CREATE FUNCTION moment(i int) RETURNS timestamptz RETURN timestamptz '2024-03-10 01:30:00.25-05' + i * interval '17 minutes';

CREATE PROCEDURE add_rows(i int) LANGUAGE sql AS $$
    INSERT INTO items VALUES (
        i, 'Zürich "' || i || E'"\n', i * 1.25, i / 7.0, i / 3.0, i % 2 = 0, int4send(i),
        jsonb_build_object('n', i, 'none', null), ARRAY[i, NULL], ARRAY['a b', ''], 'glad', md5(i::text)::uuid,
        date '2024-02-29' + i, moment(i) AT TIME ZONE 'UTC', i * interval '1 day 1 second');
    INSERT INTO readings VALUES (i, moment(i), i / 4.0);
    INSERT INTO visits SELECT i, '/' || i % 3, moment(i) FROM generate_series(1, 2);
    INSERT INTO orders VALUES (i, abs(i) % 2, i * 10000000000);
    INSERT INTO prices VALUES (i, (i * 1000.05)::money);
$$;

-- Step i adds rows, and changes some that earlier steps added, so that the present code updates
-- and deletes rows which the released version delivered.
CREATE PROCEDURE step(i int) LANGUAGE sql AS $$
    CALL add_rows(i);
    UPDATE items SET price = price + 1, details = NULL, mood = 'sad' WHERE n = i / 2 OR n = 0 AND i % 20 = 0;
    DELETE FROM items WHERE n = i / 3 AND n % 4 = 1;
    UPDATE readings SET at = at + interval '1 hour' WHERE n = i / 2;
    DELETE FROM readings WHERE n = i / 3 AND n % 4 = 0;
    UPDATE visits SET page = page || '+' WHERE n = i / 2;
    DELETE FROM visits WHERE ctid = (SELECT ctid FROM visits WHERE n = i / 3 LIMIT 1);
    UPDATE orders SET region = 1 - region, total = total + 1 WHERE n = i / 2;
    UPDATE prices SET amount = amount + 0.01::money WHERE n = i / 2;
$$;

DO $$ BEGIN FOR i IN -50..-1 LOOP CALL add_rows(i); END LOOP; END $$;
INSERT INTO countries VALUES (-1, 'CH'), (-2, 'JP');
-- PostgreSQL stores this name out of line, and leaves it out of an update that does not change it.
INSERT INTO items (n, name, price) SELECT 0, string_agg(md5(i::text), ''), 0 FROM generate_series(1, 400) i;
