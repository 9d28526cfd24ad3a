ALTER TABLE hosts DROP confirmation, DROP relabelled, DROP oversized;
