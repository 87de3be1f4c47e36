-- What runs inside applications' own transactions. The functions that add effects run with their
-- owner's rights, so a caller needs none on the tables. They also set the search path, which the
-- helpers that they call rely on.

CREATE FUNCTION check_name(argument text, value text, max_characters integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF value IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = format('%s is null', argument);
    ELSIF value !~ '\S' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s is blank', argument);
    ELSIF char_length(value) > max_characters THEN
        RAISE program_limit_exceeded USING MESSAGE =
            format('%s is longer than %s characters', argument, max_characters);
    END IF;
END
$$;

CREATE FUNCTION check_payload(payload text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    max_depth CONSTANT integer := 256;
    -- Opens a choice of a whole string, or a character that is neither a quote nor a bracket.
    flat CONSTANT text := E'(?:[^][{}"]|"(?:[^"\\\\]|\\\\.)*"';
BEGIN
    IF payload IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'payload is null',
            HINT = 'JSON''s null is written ''null''.';
    ELSIF octet_length(payload) > 8 * 1024 * 1024 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'payload is larger than 8 MiB';
    ELSIF octet_length(payload) - octet_length(replace(replace(payload, '[', ''), '{', ''))
            <= max_depth THEN
        RETURN;
    END IF;

    -- The text is not cast to jsonb, which refuses strings that clients accept. A pattern with a
    -- group for each level reads it in one pass.
    IF payload !~ ('^' || repeat(flat || '|[[{]', max_depth) || flat || ')*'
            || repeat('[]}])*', max_depth) || '$') THEN
        RAISE program_limit_exceeded USING MESSAGE =
            format('payload is nested deeper than %s levels', max_depth);
    END IF;
END
$$;

CREATE FUNCTION key_of(name text) RETURNS text IMMUTABLE
RETURN replace(name, chr(1), chr(1) || chr(2));

CREATE FUNCTION store_time(after interval DEFAULT '0') RETURNS bigint
RETURN floor(extract(epoch FROM clock_timestamp() + after) * 1000);

CREATE FUNCTION known_session(session_id text) RETURNS text LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM check_name('session_id', session_id, 256);
    PERFORM FROM sessions
        WHERE id = key_of(session_id) AND (owner IS NOT NULL OR expires_at > store_time());
    IF NOT FOUND THEN
        RAISE no_data_found USING MESSAGE = 'unknown session';
    END IF;
    RETURN key_of(session_id);
END
$$;

-- How many sessions a user has, and how many of them are connected.
CREATE TYPE reach AS (sessions bigint, connected bigint);

CREATE FUNCTION reach_of(name text) RETURNS reach LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM check_name('user_id', name, 256);
    RETURN (
        SELECT (count(*), count(*) - count(expires_at))::reach FROM sessions
        WHERE user_id = key_of(name) AND (owner IS NOT NULL OR expires_at > store_time()));
END
$$;

-- Adds a push, or with no addressee a publication, and returns its smid.
CREATE FUNCTION enlist_call(
    session_key text, user_key text, target text, payload text, trace_id text,
    lifetime interval DEFAULT NULL, reply_terminator text DEFAULT NULL,
    correlation text DEFAULT NULL, correlation_bytes bytea DEFAULT NULL
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    smid CONSTANT text := rtrim(encode(uuid_send(gen_random_uuid()), 'base64'), '=');
BEGIN
    PERFORM check_payload(payload);
    IF trace_id IS NOT NULL THEN
        PERFORM check_name('trace_id', trace_id, 4096);
    END IF;
    IF lifetime <= '0' OR lifetime > '100 years' THEN
        RAISE invalid_parameter_value USING MESSAGE =
            'a ttl or timeout is more than zero, and at most 100 years';
    END IF;
    INSERT INTO enlisted (
        session, user_id, weight, target, payload, trace_id, smid, reply_terminator, correlation,
        correlation_bytes, expires_at)
    VALUES (
        session_key, user_key, octet_length(payload), target, payload,
        coalesce(trace_id, 'sql:' || smid), smid, reply_terminator, correlation, correlation_bytes,
        store_time(lifetime));
    RETURN smid;
END
$$;

CREATE FUNCTION enlist_command(session_key text, user_key text, command text, reason text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM check_name('reason', reason, 4096);
    INSERT INTO enlisted (session, user_id, weight, command, target)
    VALUES (session_key, user_key, 0, command, reason);
END
$$;

CREATE FUNCTION send(
    session_id text, terminator text, payload json, trace_id text DEFAULT NULL,
    ttl interval DEFAULT NULL
) RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM check_name('terminator', terminator, 4096);
    RETURN enlist_call(known_session(session_id), NULL, terminator, payload::text, trace_id, ttl);
END
$$;

CREATE FUNCTION send_to_user(
    user_id text, terminator text, payload json, trace_id text DEFAULT NULL,
    ttl interval DEFAULT NULL
) RETURNS reach LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    reached CONSTANT reach := reach_of(user_id);
BEGIN
    PERFORM check_name('terminator', terminator, 4096);
    IF octet_length(payload::text) > 1024 * 1024 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'payload for a user is larger than 1 MiB';
    END IF;
    PERFORM enlist_call(NULL, key_of(user_id), terminator, payload::text, trace_id, ttl);
    RETURN reached;
END
$$;

CREATE FUNCTION request(
    session_id text, endpoint text, payload json, reply_terminator text,
    correlation text DEFAULT NULL, correlation_bytes bytea DEFAULT NULL, trace_id text DEFAULT NULL,
    timeout interval DEFAULT NULL
) RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM check_name('endpoint', endpoint, 4096),
        check_name('reply_terminator', reply_terminator, 4096);
    IF greatest(octet_length(correlation), octet_length(correlation_bytes)) > 1024 * 1024 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'correlation is larger than 1 MiB';
    END IF;
    RETURN enlist_call(
        known_session(session_id), NULL, endpoint, payload::text, trace_id, timeout,
        reply_terminator, correlation, correlation_bytes);
END
$$;

CREATE FUNCTION publish(topic text, payload json, trace_id text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM check_name('topic', topic, 256);
    PERFORM enlist_call(NULL, NULL, topic, payload::text, trace_id);
END
$$;

DO $$
DECLARE
    kind text;
BEGIN
    -- The same for jsonb, and for JSON as text. A plain literal would be ambiguous without the latter.
    FOREACH kind IN ARRAY ARRAY['jsonb', 'text'] LOOP
        EXECUTE format($sql$
            CREATE FUNCTION send(
                session_id text, terminator text, payload %1$s, trace_id text DEFAULT NULL,
                ttl interval DEFAULT NULL
            ) RETURNS text RETURN send(session_id, terminator, payload::json, trace_id, ttl);

            CREATE FUNCTION send_to_user(
                user_id text, terminator text, payload %1$s, trace_id text DEFAULT NULL,
                ttl interval DEFAULT NULL
            ) RETURNS reach RETURN send_to_user(user_id, terminator, payload::json, trace_id, ttl);

            CREATE FUNCTION request(
                session_id text, endpoint text, payload %1$s, reply_terminator text,
                correlation text DEFAULT NULL, correlation_bytes bytea DEFAULT NULL,
                trace_id text DEFAULT NULL, timeout interval DEFAULT NULL
            ) RETURNS text RETURN request(
                session_id, endpoint, payload::json, reply_terminator, correlation,
                correlation_bytes, trace_id, timeout);

            CREATE FUNCTION publish(topic text, payload %1$s, trace_id text DEFAULT NULL)
            RETURNS void RETURN publish(topic, payload::json, trace_id);
        $sql$, kind);
    END LOOP;

    -- close_session, close_user, disconnect_session and disconnect_user.
    FOREACH kind IN ARRAY ARRAY['close', 'disconnect'] LOOP
        EXECUTE format($sql$
            CREATE FUNCTION %1$s_session(session_id text, reason text) RETURNS void
            LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $body$
            BEGIN
                PERFORM enlist_command(known_session(session_id), NULL, %1$L, reason);
            END
            $body$;

            CREATE FUNCTION %1$s_user(user_id text, reason text) RETURNS reach
            LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $body$
            DECLARE
                reached CONSTANT reach := reach_of(user_id);
            BEGIN
                PERFORM enlist_command(NULL, key_of(user_id), %1$L, reason);
                RETURN reached;
            END
            $body$;
        $sql$, kind);
    END LOOP;
END
$$;

-- The rest is called by the server.

CREATE FUNCTION enlist_effects(sessions text[], users text[], weights bigint[], effects bytea[])
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO enlisted (session, user_id, weight, effect)
    SELECT * FROM unnest(sessions, users, weights, effects);
END
$$;

-- Only `change_values` may come between this and COMMIT. Returns false if the session is not at that epoch.
-- The last two arguments name those whose values are going to change.
CREATE FUNCTION leave_outcome(
    session_id text, fence bigint, outcome bytea, idle_timeout text, session_keys text[],
    user_keys text[]
) RETURNS boolean LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
    held sessions;
BEGIN
    -- Whatever may wait for another of the application's transactions goes before the lock.
    SET CONSTRAINTS ALL IMMEDIATE;
    PERFORM set_config('idle_in_transaction_session_timeout', idle_timeout, true);
    -- This weakest of locks keeps out claims and releases, but neither mail nor journal writes.
    IF cardinality(session_keys) > 0 THEN
        -- All at once, in the order in which batches lock them.
        PERFORM FROM sessions WHERE id = ANY (session_id || session_keys
            || ARRAY(SELECT id FROM sessions WHERE user_id = ANY (user_keys)))
        ORDER BY id FOR KEY SHARE;
    END IF;
    SELECT * INTO held FROM sessions WHERE id = session_id FOR KEY SHARE;
    IF held.owner IS NULL OR held.epoch <> fence THEN
        RETURN false;
    END IF;
    INSERT INTO parcels (session, owner, letters) VALUES (session_id, held.owner, outcome);
    RETURN true;
END
$$;

-- A null value deletes. Only a change that `inserts` gives a session a new key.
CREATE FUNCTION change_values(
    session_keys text[], user_keys text[], keys text[], inserts boolean[], new_values bytea[]
) RETURNS void LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
    c record;
    ids text[];
BEGIN
    FOR c IN SELECT * FROM unnest(session_keys, user_keys, keys, inserts, new_values)
        AS c (session, user_id, key, inserts, value)
    LOOP
        -- The lock keeps a session from ending before its new value is there to be deleted.
        ids := ARRAY(
            SELECT id FROM sessions
            WHERE id = ANY (c.session || ARRAY(SELECT id FROM sessions WHERE user_id = c.user_id))
                AND (owner IS NOT NULL OR expires_at > store_time())
            ORDER BY id FOR KEY SHARE);
        IF c.value IS NULL THEN
            DELETE FROM session_values WHERE session = ANY (ids) AND key = c.key;
        ELSIF c.inserts THEN
            INSERT INTO session_values SELECT unnest(ids), c.key, c.value
            ON CONFLICT (session, key) DO UPDATE SET value = excluded.value;
        ELSE
            UPDATE session_values SET value = c.value WHERE session = ANY (ids) AND key = c.key;
        END IF;
    END LOOP;
END
$$;

DO $$
BEGIN
    EXECUTE format('REVOKE ALL ON ALL FUNCTIONS IN SCHEMA %I FROM PUBLIC', current_schema());
END
$$;
