ALTER TABLE history_locks DROP version, DROP tick;
