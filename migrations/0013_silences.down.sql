ALTER TABLE usage_10s DROP outside_bytes;
ALTER TABLE usage_5m DROP outside_bytes;
ALTER TABLE usage_1h DROP outside_bytes;
ALTER TABLE usage_1d DROP outside_bytes;
DROP TABLE usage_silences;
ALTER TABLE usage_bookmarks DROP series;
