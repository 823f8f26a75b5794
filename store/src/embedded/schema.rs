//! The tables, and the steps from each format version to the next. Each blob of messages ends in its CRC-32.

/// The format version is the number of steps applied, kept in `PRAGMA user_version`. Never edit a released step.
pub(super) const MIGRATIONS: &[&str] = &[
    "
    CREATE TABLE runs (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        cwd TEXT NOT NULL,
        summary BLOB
    ) STRICT;
    CREATE INDEX runs_by_cwd ON runs (cwd);

    -- A row's key is (run << 32) + the journal's length after it, so an append touches one b-tree. The payloads
    -- come last, where SQLite does not read them unless asked.
    CREATE TABLE journal (key INTEGER PRIMARY KEY, outlines BLOB NOT NULL, payloads BLOB NOT NULL) STRICT;

    CREATE TABLE transcripts (run INTEGER NOT NULL, call INTEGER NOT NULL, entry BLOB NOT NULL) STRICT;
    CREATE INDEX transcripts_by_call ON transcripts (run, call);

    -- Each call keeps its own write to a key, so taking one back uncovers the write before it.
    CREATE TABLE shared (
        run INTEGER NOT NULL,
        call INTEGER NOT NULL,
        key TEXT NOT NULL,
        version INTEGER NOT NULL,
        value TEXT NOT NULL,
        PRIMARY KEY (run, call, key)
    ) STRICT;
    CREATE INDEX shared_by_key ON shared (run, key, version);

    CREATE TABLE commands (run INTEGER NOT NULL, command BLOB NOT NULL) STRICT;
    CREATE TABLE state (name TEXT PRIMARY KEY, version INTEGER NOT NULL, bytes BLOB NOT NULL) STRICT;
",
    "
    -- When a server should continue the run, if nobody owns it then.
    ALTER TABLE runs ADD COLUMN wake_at_ms INTEGER;
    CREATE INDEX runs_by_wake ON runs (wake_at_ms) WHERE wake_at_ms IS NOT NULL;
",
    "
    CREATE TABLE pools (
        pool TEXT NOT NULL,
        spender TEXT NOT NULL,
        output INTEGER NOT NULL,
        unreported INTEGER NOT NULL,
        raised_at_ms INTEGER NOT NULL,
        PRIMARY KEY (pool, spender)
    ) STRICT, WITHOUT ROWID;
",
];

pub(super) const VERSION: u32 = MIGRATIONS.len() as u32;
