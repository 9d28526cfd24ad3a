-- Nearly all hosts hold the same policies, so each list of them is stored once, and a host's row has its hash.
CREATE TABLE lists (
    hash    bytea PRIMARY KEY, -- the SHA-256 of entries
    entries text NOT NULL      -- a stream.List
);

ALTER TABLE hosts
    ADD held_list   bytea NOT NULL DEFAULT '', -- the policies that it may hold. An empty list has an empty hash
    ADD shapes_list bytea NOT NULL DEFAULT ''; -- the shapes of its budgets, unless the bid itself has them

INSERT INTO lists SELECT sha256(convert_to(held, 'UTF8')), held FROM hosts WHERE held <> '' GROUP BY held;
UPDATE hosts SET held_list = sha256(convert_to(held, 'UTF8')) WHERE held <> '';
ALTER TABLE hosts DROP held;
