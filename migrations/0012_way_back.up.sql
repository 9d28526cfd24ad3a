-- pg_restore --clean drops only what its backup knows, and fails if a later table has a foreign key to that.
-- So triggers take the place of such keys. They belong to the earlier tables, and go with them.
ALTER TABLE passbooks DROP CONSTRAINT passbooks_host_fkey;
ALTER TABLE device_rosters DROP CONSTRAINT device_rosters_host_device_fkey;
ALTER TABLE device_counter_names DROP CONSTRAINT device_counter_names_host_device_fkey;

CREATE OR REPLACE FUNCTION delete_parts_of_host() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM passbooks WHERE host = OLD.name;
    RETURN NULL;
END $$;
CREATE TRIGGER delete_parts AFTER DELETE ON hosts FOR EACH ROW EXECUTE FUNCTION delete_parts_of_host();

CREATE OR REPLACE FUNCTION delete_parts_of_device() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM device_rosters WHERE host = OLD.host AND device = OLD.name;
    DELETE FROM device_counter_names WHERE host = OLD.host AND device = OLD.name;
    RETURN NULL;
END $$;
CREATE TRIGGER delete_parts AFTER DELETE ON devices FOR EACH ROW EXECUTE FUNCTION delete_parts_of_device();

-- The next upgrade knows by these comments what such a restore has left behind. Servers now add them as they migrate.
COMMENT ON TABLE sessions IS 'qpacer schema 2';
COMMENT ON TABLE passbooks IS 'qpacer schema 4';
COMMENT ON TABLE history_locks IS 'qpacer schema 6';
COMMENT ON TABLE usage_bookmarks IS 'qpacer schema 6';
COMMENT ON TABLE usage_series IS 'qpacer schema 6';
COMMENT ON TABLE usage_10s IS 'qpacer schema 6';
COMMENT ON TABLE usage_5m IS 'qpacer schema 6';
COMMENT ON TABLE usage_1h IS 'qpacer schema 6';
COMMENT ON TABLE usage_1d IS 'qpacer schema 6';
COMMENT ON TABLE events IS 'qpacer schema 6';
COMMENT ON TABLE event_memos IS 'qpacer schema 6';
COMMENT ON SEQUENCE event_ids IS 'qpacer schema 6';
COMMENT ON TABLE device_rosters IS 'qpacer schema 8';
COMMENT ON TABLE device_counter_names IS 'qpacer schema 8';
