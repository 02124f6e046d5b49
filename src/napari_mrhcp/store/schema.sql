-- No work is deleted. Decisions, outlines and records are immutable; what holds now is the
-- set of pointers in `project` and `instances`, and `changes` logs every move of those.
-- migration.py builds these tables for older stores too, so a new column needs a default or NULL.

CREATE TABLE project (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    taxonomy INTEGER,  -- this and the next three are numbers in `records`
    model INTEGER,
    detector INTEGER,
    calibration INTEGER,
    next_label INTEGER NOT NULL DEFAULT 1,  -- not undone, so that no id is used twice
    settings TEXT NOT NULL DEFAULT '{}'
);
INSERT INTO project (id) VALUES (1);

CREATE TABLE records (
    kind TEXT NOT NULL,
    number INTEGER NOT NULL,
    time TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
    body TEXT NOT NULL,  -- JSON
    PRIMARY KEY (kind, number)
);

CREATE TABLE images (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    path TEXT NOT NULL,  -- relative to the project where possible, with forward slashes
    last_seen TEXT NOT NULL,  -- absolute, for a project that moved without its images
    plane INTEGER NOT NULL,
    digest TEXT NOT NULL,
    height INTEGER NOT NULL,
    width INTEGER NOT NULL,
    pixel_size_um REAL,
    channels TEXT,  -- JSON
    bar_rows INTEGER NOT NULL,
    subject TEXT,
    condition TEXT,
    complete INTEGER NOT NULL,
    regions TEXT REFERENCES region_sets,
    detected_by INTEGER,
    searched INTEGER NOT NULL DEFAULT 0,
    regions_searched INTEGER NOT NULL DEFAULT 0,
    windows TEXT NOT NULL DEFAULT '[]',  -- JSON: those checked for missed objects
    removed INTEGER NOT NULL DEFAULT 0,
    slice_um REAL,
    reading TEXT NOT NULL DEFAULT '[]',  -- JSON: this and the next are in core/layout.py
    layout TEXT,
    revision INTEGER NOT NULL  -- the last history entry that touched the image or its instances
);
CREATE INDEX images_by_digest ON images (digest);
CREATE INDEX images_by_name ON images (name);

CREATE TABLE region_sets (
    digest TEXT PRIMARY KEY,
    body BLOB NOT NULL  -- see core/regions.py
);

CREATE TABLE outlines (
    id INTEGER PRIMARY KEY,
    kind INTEGER NOT NULL,  -- 0 mask, 1 box, 2 point
    top INTEGER NOT NULL,
    "left" INTEGER NOT NULL,
    bottom INTEGER NOT NULL,
    "right" INTEGER NOT NULL,
    y REAL NOT NULL,
    x REAL NOT NULL,
    area INTEGER NOT NULL,
    bits BLOB  -- the mask in its box, row by row, eight pixels a byte
);

CREATE TABLE instances (
    id INTEGER PRIMARY KEY,
    image INTEGER NOT NULL REFERENCES images,
    state INTEGER NOT NULL,
    origin INTEGER NOT NULL,
    source_id TEXT,
    rank REAL NOT NULL,
    outline INTEGER NOT NULL REFERENCES outlines,
    first_outline INTEGER NOT NULL REFERENCES outlines,
    detector INTEGER,
    confidence REAL,
    logits BLOB,  -- little-endian float32
    twin INTEGER REFERENCES instances,
    decision INTEGER,
    answers TEXT,  -- JSON: all the decisions that stand, where there are several. See answers.py.
    disputed INTEGER NOT NULL DEFAULT 0,
    skip INTEGER,
    poor_outline INTEGER REFERENCES outlines,  -- the one that a person called poor
    body INTEGER,  -- in 3D: names its rows in `sections`
    measurements INTEGER REFERENCES measurements
);
CREATE INDEX instances_by_image ON instances (image, state);
CREATE INDEX instances_answered ON instances (image) WHERE decision IS NOT NULL OR skip IS NOT NULL;

CREATE TABLE sections (
    id INTEGER PRIMARY KEY,
    body INTEGER NOT NULL,
    image INTEGER NOT NULL REFERENCES images,
    outline INTEGER NOT NULL REFERENCES outlines
);
CREATE INDEX sections_by_body ON sections (body);
CREATE INDEX sections_by_image ON sections (image);
CREATE INDEX instances_by_body ON instances (body) WHERE body IS NOT NULL;

CREATE TABLE measurement_sets (
    id INTEGER PRIMARY KEY,
    names TEXT NOT NULL  -- JSON
);

CREATE TABLE measurements (
    id INTEGER PRIMARY KEY,
    names INTEGER NOT NULL REFERENCES measurement_sets,
    numbers BLOB NOT NULL  -- little-endian float64, one for each name
);
CREATE INDEX instances_read_twice ON instances (id) WHERE answers IS NOT NULL;

CREATE TABLE decisions (
    id INTEGER PRIMARY KEY,
    entry INTEGER NOT NULL REFERENCES history,
    instance INTEGER NOT NULL REFERENCES instances,
    label INTEGER NOT NULL,
    reason INTEGER NOT NULL,
    within INTEGER NOT NULL,  -- the group-only label that this one refines, or 0
    corrects INTEGER,  -- the first answer, where a person changed their mind
    calibration INTEGER,
    predicted TEXT,  -- JSON: the label set
    accepted INTEGER NOT NULL,  -- the label that was auto-accepted, or 0
    reading INTEGER NOT NULL DEFAULT 1,
    role INTEGER NOT NULL DEFAULT 0,
    follows TEXT,  -- JSON: the instance's earlier decisions
    reader TEXT,  -- this and the next three are those of the entry, unless it merged another copy
    time TEXT,
    blind INTEGER,
    origin INTEGER  -- its id in that copy
);

CREATE TABLE history (
    id INTEGER PRIMARY KEY,
    time TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
    author TEXT NOT NULL,
    summary TEXT NOT NULL,
    blind INTEGER NOT NULL DEFAULT 0,  -- the author was shown no image's name, subject or condition
    reverts INTEGER REFERENCES history,
    continues INTEGER REFERENCES history  -- the first entry of a step that is saved in parts
);
CREATE INDEX history_continued ON history (continues) WHERE continues IS NOT NULL;

CREATE TABLE changes (
    entry INTEGER NOT NULL REFERENCES history,
    field TEXT NOT NULL,  -- table.column
    target INTEGER NOT NULL,
    before,
    after,
    PRIMARY KEY (entry, field, target)
) WITHOUT ROWID;

-- What exported tables and queues said. See written_tables.py.
CREATE TABLE written_tables (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL CHECK (kind IN ('export', 'queue', 'reading')),
    rows BLOB NOT NULL
);

-- What undo and redo would revert next.
CREATE TABLE stacks (
    entry INTEGER PRIMARY KEY REFERENCES history,
    side TEXT NOT NULL CHECK (side IN ('undo', 'redo')),
    gesture TEXT NOT NULL
);
