-- The series that had QPs on the host as of its bookmarks. They lack its part for as long as it is silent.
ALTER TABLE usage_bookmarks ADD series integer[] NOT NULL DEFAULT '{}';

-- The times in which a host was not heard from, once they are over.
CREATE TABLE usage_silences (
    host    text COLLATE "C" NOT NULL,
    start   bigint    NOT NULL,
    finish  bigint    NOT NULL,
    series  integer[] NOT NULL,
    counted boolean   NOT NULL -- whether it brought back what it had sent meanwhile
);
CREATE INDEX ON usage_silences (counted, finish);

ALTER TABLE usage_10s ADD outside_bytes float8 NOT NULL DEFAULT 0;
ALTER TABLE usage_5m ADD outside_bytes float8 NOT NULL DEFAULT 0;
ALTER TABLE usage_1h ADD outside_bytes float8 NOT NULL DEFAULT 0;
ALTER TABLE usage_1d ADD outside_bytes float8 NOT NULL DEFAULT 0;
