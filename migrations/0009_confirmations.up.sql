ALTER TABLE hosts
    ADD confirmation jsonb,                    -- record.Confirmation: for which policies the stored QPs speak
    ADD relabelled bigint NOT NULL DEFAULT 0,  -- the generation that the last change to the operator's labels gave it
    ADD oversized  text   NOT NULL DEFAULT ''; -- why the QPs of its last report were not stored
