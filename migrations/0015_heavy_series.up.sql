-- When there are too many tenants, the lightest series gives way to a heavier one.
ALTER TABLE usage_series
    ADD weight    float8  NOT NULL DEFAULT 0,     -- about what it had sent in the hour before it was last used
    ADD displaced boolean NOT NULL DEFAULT false; -- it gains nothing until it is admitted again
UPDATE usage_series SET weight = tx_bytes;
CREATE INDEX ON usage_series (id) WHERE NOT displaced;
