DROP TABLE history_hours, history_settings;
