-- Intent: what people asked for. Every write locks this row first, and is flushed.
CREATE TABLE intent (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    revision bigint NOT NULL DEFAULT 0, -- of the last policy write; 0 means that hosts keep what they have
    version  bigint NOT NULL DEFAULT 0  -- of the last write of any kind
);
INSERT INTO intent DEFAULT VALUES;

CREATE TABLE policies (
    name     text COLLATE "C" PRIMARY KEY,
    revision bigint NOT NULL,
    spec     jsonb  NOT NULL,
    accounts jsonb,          -- a fleet budget's grants and charges, by host
    version  bigint NOT NULL -- intent.version when the row last changed
);

CREATE TABLE policy_revisions (
    name       text COLLATE "C",
    revision   bigint,
    spec       jsonb       NOT NULL,
    created_at timestamptz NOT NULL,
    actor      text        NOT NULL,
    PRIMARY KEY (name, revision)
);

CREATE TABLE tokens (
    name       text COLLATE "C" PRIMARY KEY,
    sha256     bytea       NOT NULL UNIQUE,
    role       text        NOT NULL,
    hosts      text        NOT NULL,
    created_at timestamptz NOT NULL
);

CREATE TABLE audit (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    time     timestamptz NOT NULL,
    actor    text        NOT NULL,
    action   text        NOT NULL,
    resource text        NOT NULL,
    before   jsonb,
    after    jsonb
);

-- The fleet. Every write locks this row first (after intent, if it takes both) and stamps the rows
-- that it changes with the new tick, so "tick > N" finds all that a replica has yet to see.
CREATE TABLE clock (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    tick     bigint NOT NULL DEFAULT 0,
    purged   bigint NOT NULL DEFAULT 0 -- the tick at which a host or device was last deleted
);
INSERT INTO clock DEFAULT VALUES;

-- Being unlogged, this is emptied by a crash or a failover, which is how replicas learn of one.
CREATE UNLOGGED TABLE incarnation (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    id       uuid NOT NULL DEFAULT gen_random_uuid(),
    origin   text NOT NULL -- which run of PostgreSQL and which files, so that a restored row does not count
);

CREATE TABLE hosts (
    name        text COLLATE "C" PRIMARY KEY,
    labels      jsonb,                       -- the operator's
    generation  bigint NOT NULL DEFAULT 0,   -- intent.version when it was relabelled or lost a policy
    own_labels  jsonb,
    agent       text,
    attempt     bigint NOT NULL DEFAULT 0,
    connection  text,                        -- the stream that holds the lease
    last_seen   timestamptz,
    digest      text,                        -- of the policy set whose results are stored
    held        text   NOT NULL DEFAULT '',  -- the names in that set, separated by commas
    budgets     bytea,                       -- CBOR: []wire.BudgetUse
    rival_since timestamptz,                 -- another agent has been asking for this name
    rival_seen  timestamptz,
    tick        bigint NOT NULL              -- also of the last change to any of its devices
) WITH (fillfactor = 50);
CREATE INDEX ON hosts (tick);

CREATE TABLE devices (
    host        text COLLATE "C" REFERENCES hosts ON DELETE CASCADE,
    name        text COLLATE "C",
    source      text        NOT NULL,
    description jsonb       NOT NULL,
    labels      jsonb,                       -- the operator's
    missing     boolean     NOT NULL DEFAULT false,
    findings    jsonb,
    observed_at timestamptz NOT NULL,
    tick        bigint      NOT NULL,
    PRIMARY KEY (host, name)
);

-- The next three are rewritten often. Half-empty pages and inline values let PostgreSQL reuse the
-- space without a vacuum.
CREATE TABLE device_qps (
    host   text COLLATE "C",
    device text COLLATE "C",
    qps    bytea  NOT NULL, -- CBOR: wire.QPTable
    tick   bigint NOT NULL,
    PRIMARY KEY (host, device),
    FOREIGN KEY (host, device) REFERENCES devices ON DELETE CASCADE
) WITH (fillfactor = 40, toast_tuple_target = 4000);

CREATE TABLE device_counters (
    host   text COLLATE "C",
    device text COLLATE "C",
    ledger bytea NOT NULL, -- CBOR: rdma.Ledger
    PRIMARY KEY (host, device),
    FOREIGN KEY (host, device) REFERENCES devices ON DELETE CASCADE
) WITH (fillfactor = 40, toast_tuple_target = 4000);

CREATE UNLOGGED TABLE device_traffic (
    host    text COLLATE "C",
    device  text COLLATE "C",
    traffic bytea, -- wire.Traffic
    PRIMARY KEY (host, device),
    FOREIGN KEY (host, device) REFERENCES devices ON DELETE CASCADE
) WITH (fillfactor = 40, toast_tuple_target = 4000);
