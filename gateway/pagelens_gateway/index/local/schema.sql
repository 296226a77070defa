-- The catalog, format 1. Each collection with a model also has an FTS5 table, words_ID, whose rowids are pages' ids.

CREATE TABLE collections (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    width INTEGER NOT NULL,                -- these six are a Binding
    model TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    visual INTEGER NOT NULL,
    bits INTEGER NOT NULL,
    pool INTEGER NOT NULL,
    epoch INTEGER NOT NULL DEFAULT 0,      -- counts the commits that change what a search sees; at 0 it is unlisted
    documents INTEGER NOT NULL DEFAULT 0,
    pages INTEGER NOT NULL DEFAULT 0,
    vectors INTEGER NOT NULL DEFAULT 0,
    norm REAL NOT NULL DEFAULT 0,          -- bounds on every vector ever stored: see encoding.Encoded
    code_norm REAL NOT NULL DEFAULT 0,
    caution INTEGER NOT NULL DEFAULT 0     -- see audit.py
) STRICT;

-- Each distinct set of readers, as a sorted JSON list. Rows are never changed or deleted.
CREATE TABLE audiences (id INTEGER PRIMARY KEY, readers TEXT NOT NULL UNIQUE) STRICT;
INSERT INTO audiences VALUES (0, '[]');

CREATE TABLE documents (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    collection INTEGER NOT NULL REFERENCES collections ON DELETE CASCADE,
    name TEXT,                             -- NULL in a draft, and once discarded: see erasing.py
    draft_of TEXT,                         -- NULL once committed or discarded
    staged REAL,                           -- when the draft last grew, in seconds since 1970
    version INTEGER NOT NULL DEFAULT 0,    -- the epoch of its last change
    pages INTEGER NOT NULL DEFAULT 0,
    vectors INTEGER NOT NULL DEFAULT 0,
    audience INTEGER NOT NULL DEFAULT 0,
    metadata TEXT NOT NULL DEFAULT '{}',
    empty_pages TEXT NOT NULL DEFAULT '[]',
    notes TEXT NOT NULL DEFAULT '[]',
    sha256 TEXT NOT NULL DEFAULT '',
    size INTEGER NOT NULL DEFAULT 0,
    format TEXT NOT NULL DEFAULT '',
    ocr INTEGER,
    copy TEXT,                             -- its file in originals/, which is named by its own SHA-256
    UNIQUE (collection, name)
) STRICT;
CREATE INDEX documents_by_copy ON documents (copy) WHERE copy IS NOT NULL;
CREATE INDEX drafts ON documents (collection, draft_of) WHERE draft_of IS NOT NULL;

-- Each metadata value in the forms that filters compare: see filters.py.
CREATE TABLE fields (
    document INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE,
    key TEXT NOT NULL,
    text TEXT NOT NULL,
    number ANY,
    time REAL,
    PRIMARY KEY (document, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX fields_by_text ON fields (key, text);
CREATE INDEX fields_by_number ON fields (key, number) WHERE number IS NOT NULL;
CREATE INDEX fields_by_time ON fields (key, time) WHERE time IS NOT NULL;

CREATE TABLE segments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    collection INTEGER NOT NULL REFERENCES collections ON DELETE CASCADE,
    length INTEGER NOT NULL DEFAULT 0,     -- committed bytes
    live INTEGER NOT NULL DEFAULT 0,       -- of those, the ones that a page still uses
    sealed INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE pages (
    id INTEGER PRIMARY KEY,                -- the document's id << 20 | the page's number
    rows INTEGER NOT NULL,
    segment INTEGER,                       -- NULL, as the next three are, where rows = 0
    offset INTEGER,
    length INTEGER,
    crc32 INTEGER
) STRICT;
CREATE INDEX pages_by_segment ON pages (segment, offset);

-- Apart from pages, so that reading every page's place does not read every page's text.
CREATE TABLE contents (
    page INTEGER PRIMARY KEY,
    digest BLOB,
    note TEXT NOT NULL,
    norm REAL NOT NULL,
    code_norm REAL NOT NULL,
    unknown REAL NOT NULL,
    text TEXT NOT NULL,
    boxes BLOB NOT NULL,
    grid BLOB,                             -- a Grid message
    origins BLOB NOT NULL                  -- zlib of int32 (2, rows), each less the one before; or empty
) STRICT;
CREATE INDEX contents_by_digest ON contents (digest) WHERE digest IS NOT NULL;

CREATE TRIGGER document_deleted AFTER DELETE ON documents BEGIN
    DELETE FROM pages WHERE id BETWEEN OLD.id << 20 AND (OLD.id << 20) + 1048575;
    DELETE FROM contents WHERE page BETWEEN OLD.id << 20 AND (OLD.id << 20) + 1048575;
END;
CREATE TRIGGER page_deleted AFTER DELETE ON pages BEGIN
    UPDATE segments SET live = live - OLD.length WHERE id = OLD.segment;
END;

PRAGMA user_version = 1;
