"""The history's tables, as the scripts that lead from each format to the next. A new history runs them all.

A released script never changes. To change the format, add one.
"""

_TABLES = """
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL, name TEXT NOT NULL, path TEXT NOT NULL, trigger TEXT NOT NULL,
    params TEXT NOT NULL, env TEXT, batch TEXT, resumes INTEGER UNIQUE,
    state TEXT NOT NULL, cancel_requested INTEGER NOT NULL DEFAULT 0,
    started_at REAL NOT NULL, ended_at REAL, error TEXT,
    rows_read INTEGER NOT NULL, rows_written INTEGER NOT NULL, rows_rejected INTEGER NOT NULL,
    bytes_written INTEGER NOT NULL
);
CREATE INDEX runs_by_path ON runs (path, id);
CREATE INDEX runs_by_state ON runs (state, id);
CREATE TABLE steps (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, key TEXT NOT NULL,
    name TEXT NOT NULL, kind TEXT NOT NULL, parent TEXT NOT NULL, position INTEGER NOT NULL,
    depends_on TEXT NOT NULL, is_mapped INTEGER NOT NULL, item TEXT, job TEXT, params TEXT NOT NULL,
    state TEXT NOT NULL, attempts INTEGER NOT NULL, reused INTEGER NOT NULL, started_at REAL, ended_at REAL,
    error TEXT, progress TEXT, withheld TEXT NOT NULL, rejects TEXT NOT NULL, result TEXT NOT NULL,
    PRIMARY KEY (run, key)
);
CREATE INDEX steps_by_parent ON steps (run, parent, position, state);
CREATE TABLE logs (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, step TEXT NOT NULL,
    attempt INTEGER NOT NULL, at REAL NOT NULL, text TEXT NOT NULL
);
CREATE INDEX logs_by_step ON logs (run, step, id);
CREATE TABLE schedules (path TEXT PRIMARY KEY, last_due REAL NOT NULL);
"""

# The server started a scheduled run within the minute in which it was due. A resumed run takes its origin's time.
_RUN_TIMES = """
ALTER TABLE runs ADD COLUMN run_time TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN origin INTEGER;
UPDATE runs SET run_time = strftime(
    CASE trigger WHEN 'schedule' THEN '%Y-%m-%dT%H:%M:00+00:00' ELSE '%Y-%m-%dT%H:%M:%S+00:00' END,
    started_at, 'unixepoch'
);
UPDATE runs SET origin = (
    WITH RECURSIVE chain (id) AS (
        SELECT runs.resumes UNION ALL SELECT earlier.resumes FROM runs AS earlier JOIN chain ON earlier.id = chain.id
    ) SELECT min(id) FROM chain
) WHERE resumes IS NOT NULL;
UPDATE runs SET run_time = (SELECT first.run_time FROM runs AS first WHERE first.id = runs.origin)
WHERE origin IN (SELECT id FROM runs);
"""

MIGRATIONS = (_TABLES, _RUN_TIMES)
FORMAT_VERSION = len(MIGRATIONS)
