-- Written by release 1b36259: a job, and a workflow that failed and was resumed twice. Never edit it.
BEGIN TRANSACTION;
CREATE TABLE logs (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, step TEXT NOT NULL,
    attempt INTEGER NOT NULL, at REAL NOT NULL, text TEXT NOT NULL
);
INSERT INTO "logs" VALUES(1,2,'first',1,1.79894085937648844715e+09,'first');
INSERT INTO "logs" VALUES(2,2,'publish',1,1.79894085940454649926e+09,'monday');
INSERT INTO "logs" VALUES(3,3,'load/6c8ee2f2c7901936e40f',1,1798940860.9667,'a');
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL, name TEXT NOT NULL, path TEXT NOT NULL, trigger TEXT NOT NULL,
    params TEXT NOT NULL, env TEXT, batch TEXT, resumes INTEGER UNIQUE,
    state TEXT NOT NULL, cancel_requested INTEGER NOT NULL DEFAULT 0,
    started_at REAL NOT NULL, ended_at REAL, error TEXT,
    rows_read INTEGER NOT NULL, rows_written INTEGER NOT NULL, rows_rejected INTEGER NOT NULL,
    bytes_written INTEGER NOT NULL
);
INSERT INTO "runs" VALUES(1,'job','copy','copy','manual','{}',NULL,NULL,NULL,'succeeded',0,1.79894085862935304643e+09,1.79894085874956488613e+09,NULL,2,2,0,565);
INSERT INTO "runs" VALUES(2,'workflow','nightly','workflows/nightly.yaml','manual','{"day": "monday"}',NULL,NULL,NULL,'failed',0,1.79894085935820555689e+09,1.7989408594055848121e+09,'step ''load'' failed: 2 of 2 items failed, first a: the program exited with code 1',0,0,0,0);
INSERT INTO "runs" VALUES(3,'workflow','nightly','workflows/nightly.yaml','manual','{"day": "monday"}',NULL,NULL,2,'failed',0,1798940860.93088,1.798940860980576992e+09,'step ''load'' failed: 1 of 2 items failed, first b: the program exited with code 1',0,0,0,0);
INSERT INTO "runs" VALUES(4,'workflow','nightly','workflows/nightly.yaml','manual','{"day": "monday"}',NULL,NULL,3,'failed',0,1.79894086252124881745e+09,1.79894086255572223658e+09,'step ''load'' failed: 1 of 2 items failed, first b: the program exited with code 1',0,0,0,0);
CREATE TABLE schedules (path TEXT PRIMARY KEY, last_due REAL NOT NULL);
INSERT INTO "schedules" VALUES('workflows/nightly.yaml',1798761600.0);
CREATE TABLE steps (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, key TEXT NOT NULL,
    name TEXT NOT NULL, kind TEXT NOT NULL, parent TEXT NOT NULL, position INTEGER NOT NULL,
    depends_on TEXT NOT NULL, is_mapped INTEGER NOT NULL, item TEXT, job TEXT, params TEXT NOT NULL,
    state TEXT NOT NULL, attempts INTEGER NOT NULL, reused INTEGER NOT NULL, started_at REAL, ended_at REAL,
    error TEXT, progress TEXT, withheld TEXT NOT NULL, rejects TEXT NOT NULL, result TEXT NOT NULL,
    PRIMARY KEY (run, key)
);
INSERT INTO "steps" VALUES(1,'job','copy','job','',0,'[]',0,NULL,'copy','{}','succeeded',1,0,1.7989408586379239559e+09,1.79894085874944829935e+09,NULL,'null','[]','[]','{"job": "copy", "rows_read": 2, "rows_written": 2, "rows_filtered": 0, "rows_rejected": 0, "rows_skipped": 0, "bytes_read": 79, "bytes_written": 565, "bytes_spilled": 0, "brewers": 1, "seconds": 0.048526834999961466, "step_seconds": {"read": 0.00013027600004988926, "write": 0.013683465999974942}, "notes": []}');
INSERT INTO "steps" VALUES(2,'first','first','bash','',0,'[]',0,NULL,NULL,'{}','succeeded',1,0,1.79894085936838841435e+09,1.79894085937883448601e+09,NULL,'null','[]','[]','{"output": "first"}');
INSERT INTO "steps" VALUES(2,'load/6c8ee2f2c7901936e40f','load','bash','load',0,'[]',0,'a',NULL,'{}','failed',1,0,1.79894085938840913771e+09,1.7989408593956773281e+09,'the program exited with code 1','null','[]','[]','{}');
INSERT INTO "steps" VALUES(2,'load/d7cf2163e1b58a12cec7','load','bash','load',1,'[]',0,'b',NULL,'{}','failed',1,0,1.79894085939588785176e+09,1.79894085939867758756e+09,'the program exited with code 1','null','[]','[]','{}');
INSERT INTO "steps" VALUES(2,'load','load','bash','',1,'["first"]',1,NULL,NULL,'{}','failed',0,0,1.79894085938040113447e+09,1.79894085939911913874e+09,'2 of 2 items failed, first a: the program exited with code 1','null','[]','[]','{"count": 2, "results": [{}, {}]}');
INSERT INTO "steps" VALUES(2,'publish','publish','bash','',2,'["load"]',0,NULL,NULL,'{}','succeeded',1,0,1.79894085939949774748e+09,1.79894085940515780453e+09,NULL,'null','[]','[]','{"output": "monday"}');
INSERT INTO "steps" VALUES(3,'first','first','bash','',0,'[]',0,NULL,NULL,'{}','succeeded',1,1,1.79894085936838841435e+09,1.79894085937883448601e+09,NULL,'null','[]','[]','{"output": "first"}');
INSERT INTO "steps" VALUES(3,'load/6c8ee2f2c7901936e40f','load','bash','load',0,'[]',0,'a',NULL,'{}','succeeded',1,0,1.79894086095296716685e+09,1.79894086096845531464e+09,NULL,'null','[]','[]','{"output": "a"}');
INSERT INTO "steps" VALUES(3,'load/d7cf2163e1b58a12cec7','load','bash','load',1,'[]',0,'b',NULL,'{}','failed',1,0,1.79894086097235393522e+09,1.79894086097957611085e+09,'the program exited with code 1','null','[]','[]','{}');
INSERT INTO "steps" VALUES(3,'load','load','bash','',1,'["first"]',1,NULL,NULL,'{}','failed',0,0,1.79894086094335508346e+09,1.79894086098010587697e+09,'1 of 2 items failed, first b: the program exited with code 1','null','[]','[]','{"count": 2, "results": [{"output": "a"}, {}]}');
INSERT INTO "steps" VALUES(3,'publish','publish','bash','',2,'["load"]',0,NULL,NULL,'{}','succeeded',1,1,1.79894085939949774748e+09,1.79894085940515780453e+09,NULL,'null','[]','[]','{"output": "monday"}');
INSERT INTO "steps" VALUES(4,'first','first','bash','',0,'[]',0,NULL,NULL,'{}','succeeded',1,1,1.79894085936838841435e+09,1.79894085937883448601e+09,NULL,'null','[]','[]','{"output": "first"}');
INSERT INTO "steps" VALUES(4,'load/6c8ee2f2c7901936e40f','load','bash','load',0,'[]',0,'a',NULL,'{}','succeeded',1,1,1.79894086095296716685e+09,1.79894086096845531464e+09,NULL,'null','[]','[]','{"output": "a"}');
INSERT INTO "steps" VALUES(4,'load/d7cf2163e1b58a12cec7','load','bash','load',1,'[]',0,'b',NULL,'{}','failed',1,0,1.79894086253834271428e+09,1.79894086255404353144e+09,'the program exited with code 1','null','[]','[]','{}');
INSERT INTO "steps" VALUES(4,'load','load','bash','',1,'["first"]',1,NULL,NULL,'{}','failed',0,0,1.79894086252840590478e+09,1.79894086255485725401e+09,'1 of 2 items failed, first b: the program exited with code 1','null','[]','[]','{"count": 2, "results": [{"output": "a"}, {}]}');
INSERT INTO "steps" VALUES(4,'publish','publish','bash','',2,'["load"]',0,NULL,NULL,'{}','succeeded',1,1,1.79894085939949774748e+09,1.79894085940515780453e+09,NULL,'null','[]','[]','{"output": "monday"}');
CREATE INDEX runs_by_path ON runs (path, id);
CREATE INDEX runs_by_state ON runs (state, id);
CREATE INDEX steps_by_parent ON steps (run, parent, position, state);
CREATE INDEX logs_by_step ON logs (run, step, id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',4);
COMMIT;
PRAGMA user_version = 1;
