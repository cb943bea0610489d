CREATE SCHEMA extension;
SET search_path = extension, public;

CREATE VIEW members AS
SELECT o.type, o.identity, c.description
FROM pg_depend d
JOIN pg_extension e ON d.refclassid = e.tableoid AND d.refobjid = e.oid AND d.deptype = 'e'
CROSS JOIN pg_identify_object(d.classid, d.objid, 0) o
LEFT JOIN pg_description c ON (c.classoid, c.objoid, c.objsubid) = (d.classid, d.objid, 0)
WHERE e.extname = 'bpn' AND o.type IN ('function', 'view');

-- Every function and view has a comment.
SELECT count(*) > 20 AS found,
       string_agg(identity, ', ') FILTER (WHERE description IS NULL) AS without_comment
FROM members;

-- Every release can be updated to the present one.
SELECT source AS stranded
FROM pg_extension_update_paths('bpn')
WHERE target = (SELECT extversion FROM pg_extension WHERE extname = 'bpn') AND path IS NULL;
