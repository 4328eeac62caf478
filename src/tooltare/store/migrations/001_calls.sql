CREATE TABLE gateway_sessions (
    id TEXT PRIMARY KEY,
    started REAL NOT NULL,
    client TEXT NOT NULL,
    lane TEXT,
    mode TEXT NOT NULL,
    project TEXT NOT NULL,
    listed_digest TEXT,
    served_digest TEXT
);
CREATE TABLE tool_lists (
    digest TEXT PRIMARY KEY,
    tools TEXT NOT NULL
);
CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    session TEXT NOT NULL,
    time REAL NOT NULL,
    kind TEXT NOT NULL,
    server TEXT NOT NULL,
    tool TEXT NOT NULL,
    outcome TEXT NOT NULL,
    seconds REAL NOT NULL,
    sent_bytes INTEGER NOT NULL,
    result_bytes INTEGER NOT NULL,
    shown_bytes INTEGER NOT NULL,
    script TEXT,
    code TEXT
);
CREATE INDEX calls_by_time ON calls (time)
