-- Every migration runs with its instance's schema as the search path.
--
-- Text is stored with NUL as the bytes 1 1, and 1 as 1 2, which keeps its order. A key of more than
-- 1,200 bytes is cut there, and ends in its digest; a `long_` column then has the whole text. Times
-- that are `bigint` count milliseconds since 1970.
--
-- An index on an expression such as `id || ''` never competes with a primary key.
--
-- No table has a foreign key, since checking one would lock a row for as long as an application's
-- transaction stays open.

CREATE TABLE migrations (
    version integer PRIMARY KEY,
    -- A release that knows fewer migrations than this refuses the schema.
    compatible_from integer NOT NULL DEFAULT 1,
    applied_at timestamptz NOT NULL DEFAULT now()
);

-- One row for each run of a node.
CREATE TABLE nodes (
    key bigint PRIMARY KEY,
    name text NOT NULL,
    -- The `application_name` of the transactions that its process opens for the application.
    tag text,
    -- The last batch that was applied.
    batch bigint NOT NULL DEFAULT 0,
    -- If that batch was a single statement, the sessions whose writes it refused.
    refused text[],
    leased_until timestamptz NOT NULL,
    lapsed_at timestamptz,
    -- It has lapsed, and owns no session any more.
    vacated boolean NOT NULL DEFAULT false
) WITH (fillfactor = 20);
CREATE INDEX nodes_by_state ON nodes (vacated, lapsed_at);

CREATE TABLE roles (
    name text COLLATE "C" PRIMARY KEY,
    holder bigint NOT NULL
);
CREATE INDEX roles_by_holder ON roles (holder);

CREATE TABLE sessions (
    id text COLLATE "C" PRIMARY KEY,
    user_id text COLLATE "C" NOT NULL,
    epoch bigint NOT NULL,
    owner bigint,
    -- Both are null while it is connected.
    offline_since bigint,
    expires_at bigint,
    -- When it next needs an owner.
    wake_at bigint,
    backlog_count bigint NOT NULL DEFAULT 0,
    backlog_bytes bigint NOT NULL DEFAULT 0,
    created_at bigint NOT NULL DEFAULT floor(extract(epoch FROM now()) * 1000),
    client_lib text NOT NULL,
    app_name text NOT NULL,
    app_version text NOT NULL,
    -- Sorts as versions do.
    version_key bytea NOT NULL DEFAULT '',
    long_id text,
    long_user_id text,
    CHECK (owner IS NOT NULL OR expires_at IS NOT NULL)
) WITH (fillfactor = 70);
CREATE INDEX sessions_by_user ON sessions (user_id, (id || ''));
CREATE INDEX sessions_by_owner ON sessions (owner) WHERE owner IS NOT NULL;
CREATE INDEX sessions_connected ON sessions (id) WHERE offline_since IS NULL;
CREATE INDEX sessions_by_expiry ON sessions (expires_at) WHERE owner IS NULL;
CREATE INDEX sessions_by_wake ON sessions (wake_at) WHERE wake_at IS NOT NULL;

CREATE TABLE session_values (
    session text COLLATE "C",
    key text COLLATE "C",
    value bytea NOT NULL,
    PRIMARY KEY (session, key)
) WITH (fillfactor = 70);
CREATE INDEX session_values_by_key ON session_values ((key || ''), (session || ''));

CREATE TABLE presence (
    session text COLLATE "C",
    topic text COLLATE "C",
    long_topic text,
    PRIMARY KEY (session, topic)
);
CREATE INDEX presence_by_topic ON presence ((topic || ''), (session || ''));

-- The busy part of each session that has an owner. Its rows are rewritten many times a second, so
-- pages keep room for the next versions, and the table stays small enough to vacuum at any time.
--
-- Such a session's journal is `entry`, or failing that entry 0 of `journal_entries`, followed by
-- entries 1 to `appended`. Higher ones are left over, and go when the session is released.
CREATE TABLE live_sessions (
    id text COLLATE "C" PRIMARY KEY,
    epoch bigint NOT NULL,
    appended integer NOT NULL DEFAULT 0,
    entry bytea
) WITH (fillfactor = 20);

CREATE TABLE journal_entries (
    session text COLLATE "C",
    place integer,
    entry bytea NOT NULL,
    PRIMARY KEY (session, place)
);

CREATE TABLE parked_replies (
    session text COLLATE "C",
    id bigint,
    reply bytea NOT NULL,
    PRIMARY KEY (session, id)
);

CREATE TABLE parcels (
    session text COLLATE "C",
    id bigint GENERATED ALWAYS AS IDENTITY,
    -- The session's owner, so that a poll finds its mail without looking at anybody else's.
    owner bigint,
    letters bytea NOT NULL,
    PRIMARY KEY (session, id)
);
CREATE INDEX parcels_by_owner ON parcels (owner) WHERE owner IS NOT NULL;

CREATE TABLE evictions (
    node bigint,
    id bigint GENERATED ALWAYS AS IDENTITY,
    eviction bytea NOT NULL,
    PRIMARY KEY (node, id)
);

-- Effects of applications' own transactions, until a node's batch takes them in.
CREATE TABLE enlisted (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- Mail is addressed to one or the other.
    session text COLLATE "C",
    user_id text COLLATE "C",
    -- Its size in bytes, never more than it weighs in a backlog.
    weight bigint NOT NULL,
    -- Either an effect as the server encodes it, or the arguments of an SQL function.
    effect bytea,
    command text,
    target text,
    payload text,
    trace_id text,
    smid text,
    reply_terminator text,
    correlation text,
    correlation_bytes bytea,
    expires_at bigint,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX enlisted_by_session ON enlisted (session, id) WHERE session IS NOT NULL;
CREATE INDEX enlisted_by_user ON enlisted (user_id, id) WHERE user_id IS NOT NULL;

-- Publishing seldom changes an indexed column.
CREATE TABLE topics (
    name text COLLATE "C" PRIMARY KEY,
    generation bigint NOT NULL,
    head bigint NOT NULL,
    -- The size of all payloads up to the head.
    bytes bigint NOT NULL,
    used_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- What `used_at` was when upkeep last looked.
    seen_used_at timestamptz NOT NULL DEFAULT now(),
    -- When the oldest publication that is kept was made.
    oldest_at timestamptz,
    -- The log may be longer than its history allows.
    grown boolean NOT NULL,
    long_name text
) WITH (fillfactor = 70);
CREATE INDEX topics_by_use ON topics (seen_used_at);
CREATE INDEX topics_by_oldest ON topics (grown, oldest_at) WHERE oldest_at IS NOT NULL;

-- One row for up to about 64 KiB of what one commit added to one topic.
CREATE TABLE publications (
    topic text COLLATE "C",
    -- The offsets of the first and the last entry.
    first bigint NOT NULL,
    last bigint,
    -- The size of all the topic's payloads before that entry.
    bytes_before_last bigint NOT NULL,
    created_at timestamptz NOT NULL,
    entries bytea NOT NULL,
    PRIMARY KEY (topic, last)
);

-- A lane is a run of jobs that one node holds, followed by those that wait.
CREATE TABLE jobs (
    id bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    service text COLLATE "C" NOT NULL,
    lane bigint,
    holder bigint,
    -- A search need not look at it: an earlier job of its lane waits too, or it is deferred.
    behind boolean NOT NULL DEFAULT false,
    revived boolean NOT NULL DEFAULT false,
    attempts bigint NOT NULL DEFAULT 0,
    created_at bigint NOT NULL DEFAULT floor(extract(epoch FROM now()) * 1000),
    expires_at bigint,
    deferred_until bigint,
    died_at bigint,
    failure text,
    long_service text,
    body bytea NOT NULL
);
CREATE INDEX jobs_in_front ON jobs (service, id)
    WHERE holder IS NULL AND died_at IS NULL AND NOT behind;
CREATE INDEX jobs_behind ON jobs (service, deferred_until) WHERE behind;
CREATE INDEX jobs_by_lane ON jobs (lane, service, id) WHERE lane IS NOT NULL AND died_at IS NULL;
CREATE INDEX jobs_by_holder ON jobs (holder) WHERE holder IS NOT NULL;
CREATE INDEX jobs_by_expiry ON jobs (expires_at)
    WHERE expires_at IS NOT NULL AND holder IS NULL AND died_at IS NULL;
CREATE INDEX jobs_by_death ON jobs (died_at) WHERE died_at IS NOT NULL;
CREATE INDEX dead_jobs ON jobs ((id + 0)) WHERE died_at IS NOT NULL;
CREATE INDEX dead_jobs_by_service ON jobs (service, id) WHERE died_at IS NOT NULL;

-- Jobs of no lane that were leased together as they were stored, and are not in `jobs`.
CREATE TABLE job_bundles (
    first bigint PRIMARY KEY,
    service text COLLATE "C" NOT NULL,
    holder bigint NOT NULL,
    created_at bigint NOT NULL,
    size integer NOT NULL,
    unfinished int8multirange NOT NULL,
    ids bigint[] NOT NULL,
    bodies bytea[] NOT NULL
);
CREATE INDEX job_bundles_by_holder ON job_bundles (holder);

-- With its owner's rights, so that a node needs none on the sequence.
CREATE FUNCTION new_job_ids(count integer) RETURNS bigint[] LANGUAGE plpgsql SECURITY DEFINER
SET search_path FROM CURRENT AS $$
BEGIN
    RETURN ARRAY(SELECT nextval('jobs_id_seq') FROM generate_series(1, count));
END
$$;

CREATE TABLE idempotency_keys (
    key text COLLATE "C" PRIMARY KEY,
    used_at bigint NOT NULL,
    applied bytea NOT NULL
);
CREATE INDEX idempotency_keys_by_use ON idempotency_keys (used_at);

CREATE TABLE notes (
    key text COLLATE "C" PRIMARY KEY,
    long_key text,
    version bigint NOT NULL UNIQUE,
    posted_at bigint NOT NULL,
    expires_at bigint,
    value bytea NOT NULL
);
CREATE INDEX notes_by_expiry ON notes (expires_at) WHERE expires_at IS NOT NULL;

-- Not a sequence: its lock makes notes commit in the order of their versions.
CREATE TABLE note_counter (version bigint NOT NULL);
INSERT INTO note_counter VALUES (0);

-- A session or a topic takes its parts along, whoever deletes it.
CREATE FUNCTION delete_session_parts() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
    ids CONSTANT text[] := ARRAY(SELECT id FROM deleted);
BEGIN
    DELETE FROM live_sessions WHERE id = ANY (ids);
    DELETE FROM journal_entries WHERE session = ANY (ids);
    DELETE FROM parked_replies WHERE session = ANY (ids);
    DELETE FROM parcels WHERE session = ANY (ids);
    DELETE FROM session_values WHERE session = ANY (ids);
    DELETE FROM presence WHERE session = ANY (ids);
    RETURN NULL;
END
$$;
CREATE TRIGGER delete_parts AFTER DELETE ON sessions REFERENCING OLD TABLE AS deleted
    EXECUTE FUNCTION delete_session_parts();

CREATE FUNCTION delete_topic_parts() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
BEGIN
    DELETE FROM publications WHERE topic = ANY (ARRAY(SELECT name FROM deleted));
    RETURN NULL;
END
$$;
CREATE TRIGGER delete_parts AFTER DELETE ON topics REFERENCING OLD TABLE AS deleted
    EXECUTE FUNCTION delete_topic_parts();

DO $$
DECLARE
    relation text;
    blob text;
BEGIN
    -- A value stays in its row if it can. Compressing it is worth the time only with LZ4.
    FOR relation, blob IN VALUES
        ('live_sessions', 'entry'), ('journal_entries', 'entry'), ('parked_replies', 'reply'),
        ('parcels', 'letters'), ('enlisted', 'effect'), ('enlisted', 'payload'),
        ('publications', 'entries'), ('jobs', 'body'), ('job_bundles', 'ids'),
        ('job_bundles', 'bodies'), ('session_values', 'value')
    LOOP
        BEGIN
            EXECUTE format(
                'ALTER TABLE %1$I ALTER %2$I SET STORAGE MAIN, ALTER %2$I SET COMPRESSION lz4',
                relation, blob);
        EXCEPTION WHEN feature_not_supported THEN
            EXECUTE format(
                'ALTER TABLE %I ALTER %I SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160)',
                relation, blob);
        END;
    END LOOP;

    -- A throttled ANALYZE holds a snapshot for seconds, and no page is pruned meanwhile. The store's
    -- plans do not depend on statistics.
    FOREACH relation IN ARRAY
        ARRAY['nodes', 'live_sessions', 'parcels', 'enlisted', 'jobs', 'job_bundles']
    LOOP
        EXECUTE format(
            'ALTER TABLE %I SET (autovacuum_analyze_threshold = 2000000000, '
            'autovacuum_vacuum_cost_delay = 0, toast.autovacuum_vacuum_cost_delay = 0)',
            relation);
    END LOOP;
END
$$;
