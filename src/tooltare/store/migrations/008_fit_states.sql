-- What `fit` has decided for a conversation, so that its requests keep their prefix when the proxy is restarted.
CREATE TABLE fit_states (
    name BLOB PRIMARY KEY,  -- a digest of the conversation so far
    sealed BLOB NOT NULL,   -- encrypted, with a key that only the conversation gives
    time REAL NOT NULL
);
