-- Most writes to a host's row only store its answer to a push. Replicas then read just the columns that an answer has.
ALTER TABLE hosts
    ADD answered       bigint NOT NULL DEFAULT 0, -- the tick of the last such write
    ADD before_answers bigint NOT NULL DEFAULT 0; -- while that is the row's tick, the tick of the last write of any other kind
