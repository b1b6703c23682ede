INSERT INTO usual VALUES
	(1, true, 1, 2, 3, 1.5, 2.25, 12.34, 123456789012345678901234567890, 1.2300, 12.34, e'é"\\\n\t\x01 😀 </>', 'v', 'c', '\x00ff10', '2024-02-29', '12:34:56.789012', '12:34:56.789',
		'2024-02-29 12:34:56.789012', '2024-02-29 12:34:56', '2024-02-29 12:34:56.789+02', '{"a": [1,  2]}', '{"b": null}', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 'so so', 1.5,
		'{1,NULL,3}', '{a,"b c","",NULL,"NULL","q\"\\"}', 1),
	(2, false, -32768, -2147483648, -9223372036854775808, -1e-30, 1.7976931348623157e308, -1.28, -1, -0.000000000000000000001, -1234567.89, '', '', '', '', '1969-12-31', '00:00:00', '23:59:59.999',
		'1969-12-31 23:59:59.999999', '1900-01-01', '1969-12-31 23:59:59+00', 'null', '"s"', '00000000-0000-0000-0000-000000000000', 'sad', -0.001, '{}', '{}', 2),
	(3, NULL, 32767, 0, 9223372036854775807, 1e10, 100, 0, 128, 0, 0, NULL, NULL, NULL, NULL, '0001-01-01', '01:00:00.5', '00:00:00', '9999-12-31 23:59:59', '2000-01-01',
		'2024-01-01 00:00:00.1+00', NULL, NULL, NULL, NULL, 0, NULL, NULL, 3);
INSERT INTO usual (id, needed) VALUES (4, 4), (5, 5), (6, 6);
UPDATE usual SET i4 = 20, text = 'changed' WHERE id = 4;
UPDATE usual SET id = 50 WHERE id = 5;
DELETE FROM usual WHERE id = 6;

INSERT INTO rare VALUES (1, '12:34:56.789+02', '2024-02-29 12:34:56.7+00', '1 year 2 mons 3 days 04:05:06.789', B'1', B'1000000011', B'10110', B'100000000', B'1',
	4000000000, 'x', 'ab ', '<a>b</a>', '10.0.0.1/8', '10.0.0.0/8', '08:00:2b:01:02:03', '08:00:2b:01:02:03:04:05', '[1,5)', '[1,)', '(1.5,2.5]',
	'[2020-01-01,2020-02-01)', '[2020-01-01 00:00+00,2020-02-01 00:00+00)', 'empty', '(1.5,-2)', 'a fat cat', 'a=>1,b=>NULL', 'Case', 'a.b.c', '0-393-04002-X',
	0.00123,
	'{t,f,NULL}', '{1}', '{1,-2}', '{1.5}', '{2.5,NULL}', '{1.5,NULL}', '{1.50,2}', '{a}', '{a}', '{"\\x01ff",NULL}',
	'{2024-02-29}', '{12:34:56.789}', '{12:34:56.789}', '{12:34:56+02}', '{"2024-02-29 12:34:56.789012"}', '{"2024-02-29 12:34:56.789"}', '{"2024-02-29 12:34:56.789+00"}',
	'{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}', '{"{\"a\": 1}"}', '{"{\"a\": 1}"}',
	'{10.0.0.1}', '{"[1,5)"}', '{1}', '{"a=>1"}', '{Case}', '{a.b}');
INSERT INTO rare (id, timetz, interval, bit, bits, varbit, varbit20, hstore) VALUES (2, '00:30:00+05:30', '-1 years -2 mons +3 days -04:05:06.5', B'0', B'0000000000', B'', B'0', '');
INSERT INTO rare (id, hstore, interval) VALUES (5, '"q\""=>"\\"', '-00:00:00.25');
INSERT INTO rare (id, timetz, interval, bits, varbit) VALUES (3, '23:00:00-08', '0', B'0000000001', B'1'), (4, '24:00:00+00', '100:00:00', NULL, B'00000000011111111');

INSERT INTO whole VALUES ('eu', '2024-01-01', 1, 'a', repeat('x', 5000)), ('us', '2024-01-02', 2, NULL, NULL);
UPDATE whole SET n = 10 WHERE region = 'eu';
UPDATE whole SET region = 'asia' WHERE region = 'us';
DELETE FROM whole WHERE region = 'asia';

INSERT INTO keyless VALUES (1, 'a'), (2, NULL);
UPDATE keyless SET note = 'b' WHERE n = 1;
DELETE FROM keyless WHERE n = 2;
TRUNCATE keyless;

INSERT INTO "odd name" SELECT 1.5, 1, repeat('x', 3000), repeat('x', 3000)::bytea, to_jsonb(repeat('x', 3000)), ARRAY[repeat('x', 3000)], array_fill(1, ARRAY[1000]),
	hstore('a', repeat('x', 3000)), array_fill('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid, ARRAY[200]), ARRAY[repeat('x', 3000)::bytea];
UPDATE "odd name" SET "größe" = 2;

INSERT INTO required VALUES (1, 't', true, 1, '2024-01-01 00:00+00', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '2024-01-01', '1', '{1}', 1, 1, 'a', 'happy', '2024-01-01', '(1,1)', '01:00+00');
DELETE FROM required;

INSERT INTO keys SELECT e'é"\\\n\x1f 😀 </>' || i, 10.0 ^ (i - 6), '2024-01-01 00:00+00', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 'a' FROM generate_series(1, 15) i;

-- Values at the edges, which the JDBC sink cannot all write back.
INSERT INTO edges (id, needed, f4, f8, dec, free) VALUES (100, 0, 'NaN', 'Infinity', 'NaN', 'NaN'), (101, 0, '-Infinity', '-0', NULL, 'Infinity');
INSERT INTO edges (id, needed, date, time, ts, ts0, tstz) VALUES (102, 0, 'infinity', '24:00:00', 'infinity', 'infinity', 'infinity'), (103, 0, '-infinity', NULL, '-infinity', '-infinity', '-infinity');
INSERT INTO edges (id, needed, date, ts, ts0, tstz) VALUES (104, 0, '0044-03-15 BC', '0044-03-15 12:00:00 BC', '0044-03-15 12:00:00 BC', '0044-03-15 12:00:00+00 BC'),
	(105, 0, '12345-01-01', '12345-01-01 00:00:00', '1500-01-01', '12345-01-01 00:00:00+00');
INSERT INTO edges (id, needed, i4s) VALUES (106, 0, '[0:1]={1,2}');
INSERT INTO edges (id, needed, free, dec, whole, tstz0, tstz1, timetz3) VALUES (107, 0, 1200, 100, -128, '2024-01-01 00:00:01+00', '2024-01-01 00:00:01+00', '01:02:03.4+00'),
	(108, 0, 0.000, -0.01, -9223372036854775809, NULL, '2024-01-01 00:00:01.5+00', '01:02:00+00'), (109, 0, -100000000000000000000.5, NULL, -604462909807314587353088, NULL, NULL, NULL);
