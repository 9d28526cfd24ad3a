ALTER TABLE hosts ADD held text NOT NULL DEFAULT '';
UPDATE hosts SET held = entries FROM lists WHERE hash = held_list;
ALTER TABLE hosts DROP held_list, DROP shapes_list;
DROP TABLE lists;
