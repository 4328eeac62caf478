CREATE TABLE recorded_sessions (
    id TEXT PRIMARY KEY,
    started REAL NOT NULL,
    client TEXT NOT NULL,
    lane TEXT,
    project TEXT
);
CREATE TABLE bases (
    digest TEXT PRIMARY KEY,
    items BLOB NOT NULL
);
CREATE TABLE turns (
    id INTEGER PRIMARY KEY,
    session TEXT NOT NULL,
    time REAL NOT NULL,
    base_digest TEXT NOT NULL,
    turn BLOB NOT NULL
);
CREATE INDEX turns_by_time ON turns (time);
CREATE TABLE turn_calls (
    session TEXT NOT NULL,
    id TEXT NOT NULL,
    time REAL NOT NULL,
    name TEXT NOT NULL,
    server TEXT NOT NULL,
    tool TEXT NOT NULL,
    outcome TEXT,
    result_tokens INTEGER NOT NULL,
    subject TEXT NOT NULL,
    PRIMARY KEY (time, session, id)
) WITHOUT ROWID
