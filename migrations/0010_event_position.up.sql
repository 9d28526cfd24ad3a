-- The position at which the last recorded events were seen. A replica that has seen less records nothing.
ALTER TABLE history_locks
    ADD version bigint NOT NULL DEFAULT 0,
    ADD tick    bigint NOT NULL DEFAULT 0;
