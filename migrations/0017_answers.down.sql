ALTER TABLE hosts DROP answered, DROP before_answers;
