DROP FUNCTION delete_parts_of_host, delete_parts_of_device CASCADE;
ALTER TABLE passbooks ADD FOREIGN KEY (host) REFERENCES hosts ON DELETE CASCADE;
ALTER TABLE device_rosters ADD FOREIGN KEY (host, device) REFERENCES devices ON DELETE CASCADE;
ALTER TABLE device_counter_names ADD FOREIGN KEY (host, device) REFERENCES devices ON DELETE CASCADE;
