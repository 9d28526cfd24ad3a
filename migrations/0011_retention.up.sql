-- How long history is kept belongs to the database, so that a replica which is not told drops nothing sooner.
CREATE TABLE history_settings (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    retention bigint NOT NULL
);

-- The hours in which a replica has run. History ages by their count, which no step of a clock can raise by much.
CREATE TABLE history_hours (start bigint PRIMARY KEY);

-- Earlier releases stored neither. A history that is older than their default of 90 days, and the 3 days
-- of a partition, was kept on purpose.
WITH unit AS (
    SELECT 3600000::bigint AS hour, 86400000::bigint AS day, (extract(epoch FROM now()) * 1000)::bigint AS now
), kept AS (
    SELECT greatest(least(now, (SELECT min(start) FROM usage_5m), (SELECT min(start) FROM events)), now - 3659 * day) AS oldest,
           least(now, greatest(0, (SELECT max(start) FROM usage_5m), (SELECT max(start) FROM events))) AS newest
    FROM unit
), hours AS (
    INSERT INTO history_hours SELECT generate_series(oldest - oldest % hour, newest, hour) FROM unit, kept
)
INSERT INTO history_settings (retention)
SELECT CASE WHEN now - oldest > 93 * day THEN (now - oldest) / day + 1 ELSE 90 END * day FROM unit, kept;
