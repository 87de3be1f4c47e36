--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: matssocket; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA matssocket;


--
-- Name: reach; Type: TYPE; Schema: matssocket; Owner: -
--

CREATE TYPE matssocket.reach AS (
	sessions bigint,
	connected bigint
);


--
-- Name: change_values(text[], text[], text[], boolean[], bytea[]); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.change_values(session_keys text[], user_keys text[], keys text[], inserts boolean[], new_values bytea[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'matssocket', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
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


--
-- Name: check_name(text, text, integer); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.check_name(argument text, value text, max_characters integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: check_payload(text); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.check_payload(payload text) RETURNS void
    LANGUAGE plpgsql
    AS $_$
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
$_$;


--
-- Name: close_session(text, text); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.close_session(session_id text, reason text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'matssocket', 'pg_temp'
    AS $$
            BEGIN
                PERFORM enlist_command(known_session(session_id), NULL, 'close', reason);
            END
            $$;


--
-- Name: close_user(text, text); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.close_user(user_id text, reason text) RETURNS matssocket.reach
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'matssocket', 'pg_temp'
    AS $$
            DECLARE
                reached CONSTANT reach := reach_of(user_id);
            BEGIN
                PERFORM enlist_command(NULL, key_of(user_id), 'close', reason);
                RETURN reached;
            END
            $$;


--
-- Name: delete_session_parts(); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.delete_session_parts() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'matssocket', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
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


--
-- Name: delete_topic_parts(); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.delete_topic_parts() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'matssocket', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    DELETE FROM publications WHERE topic = ANY (ARRAY(SELECT name FROM deleted));
    RETURN NULL;
END
$$;


--
-- Name: disconnect_session(text, text); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.disconnect_session(session_id text, reason text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'matssocket', 'pg_temp'
    AS $$
            BEGIN
                PERFORM enlist_command(known_session(session_id), NULL, 'disconnect', reason);
            END
            $$;


--
-- Name: disconnect_user(text, text); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.disconnect_user(user_id text, reason text) RETURNS matssocket.reach
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'matssocket', 'pg_temp'
    AS $$
            DECLARE
                reached CONSTANT reach := reach_of(user_id);
            BEGIN
                PERFORM enlist_command(NULL, key_of(user_id), 'disconnect', reason);
                RETURN reached;
            END
            $$;


--
-- Name: enlist_call(text, text, text, text, text, interval, text, text, bytea); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.enlist_call(session_key text, user_key text, target text, payload text, trace_id text, lifetime interval DEFAULT NULL::interval, reply_terminator text DEFAULT NULL::text, correlation text DEFAULT NULL::text, correlation_bytes bytea DEFAULT NULL::bytea) RETURNS text
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: enlist_command(text, text, text, text); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.enlist_command(session_key text, user_key text, command text, reason text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM check_name('reason', reason, 4096);
    INSERT INTO enlisted (session, user_id, weight, command, target)
    VALUES (session_key, user_key, 0, command, reason);
END
$$;


--
-- Name: enlist_effects(text[], text[], bigint[], bytea[]); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.enlist_effects(sessions text[], users text[], weights bigint[], effects bytea[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'matssocket', 'pg_temp'
    AS $$
BEGIN
    INSERT INTO enlisted (session, user_id, weight, effect)
    SELECT * FROM unnest(sessions, users, weights, effects);
END
$$;


--
-- Name: key_of(text); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.key_of(name text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN replace(name, chr(1), (chr(1) || chr(2)));


--
-- Name: known_session(text); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.known_session(session_id text) RETURNS text
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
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


--
-- Name: leave_outcome(text, bigint, bytea, text, text[], text[]); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.leave_outcome(session_id text, fence bigint, outcome bytea, idle_timeout text, session_keys text[], user_keys text[]) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'matssocket', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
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


--
-- Name: new_job_ids(integer); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.new_job_ids(count integer) RETURNS bigint[]
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'matssocket', 'pg_temp'
    AS $$
BEGIN
    RETURN ARRAY(SELECT nextval('jobs_id_seq') FROM generate_series(1, count));
END
$$;


--
-- Name: publish(text, json, text); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.publish(topic text, payload json, trace_id text DEFAULT NULL::text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'matssocket', 'pg_temp'
    AS $$
BEGIN
    PERFORM check_name('topic', topic, 256);
    PERFORM enlist_call(NULL, NULL, topic, payload::text, trace_id);
END
$$;


--
-- Name: publish(text, jsonb, text); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.publish(topic text, payload jsonb, trace_id text DEFAULT NULL::text) RETURNS void
    LANGUAGE sql
    RETURN matssocket.publish(topic, (payload)::json, trace_id);


--
-- Name: publish(text, text, text); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.publish(topic text, payload text, trace_id text DEFAULT NULL::text) RETURNS void
    LANGUAGE sql
    RETURN matssocket.publish(topic, (payload)::json, trace_id);


--
-- Name: reach_of(text); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.reach_of(name text) RETURNS matssocket.reach
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    PERFORM check_name('user_id', name, 256);
    RETURN (
        SELECT (count(*), count(*) - count(expires_at))::reach FROM sessions
        WHERE user_id = key_of(name) AND (owner IS NOT NULL OR expires_at > store_time()));
END
$$;


--
-- Name: request(text, text, json, text, text, bytea, text, interval); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.request(session_id text, endpoint text, payload json, reply_terminator text, correlation text DEFAULT NULL::text, correlation_bytes bytea DEFAULT NULL::bytea, trace_id text DEFAULT NULL::text, timeout interval DEFAULT NULL::interval) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'matssocket', 'pg_temp'
    AS $$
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


--
-- Name: request(text, text, jsonb, text, text, bytea, text, interval); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.request(session_id text, endpoint text, payload jsonb, reply_terminator text, correlation text DEFAULT NULL::text, correlation_bytes bytea DEFAULT NULL::bytea, trace_id text DEFAULT NULL::text, timeout interval DEFAULT NULL::interval) RETURNS text
    LANGUAGE sql
    RETURN matssocket.request(session_id, endpoint, (payload)::json, reply_terminator, correlation, correlation_bytes, trace_id, timeout);


--
-- Name: request(text, text, text, text, text, bytea, text, interval); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.request(session_id text, endpoint text, payload text, reply_terminator text, correlation text DEFAULT NULL::text, correlation_bytes bytea DEFAULT NULL::bytea, trace_id text DEFAULT NULL::text, timeout interval DEFAULT NULL::interval) RETURNS text
    LANGUAGE sql
    RETURN matssocket.request(session_id, endpoint, (payload)::json, reply_terminator, correlation, correlation_bytes, trace_id, timeout);


--
-- Name: send(text, text, json, text, interval); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.send(session_id text, terminator text, payload json, trace_id text DEFAULT NULL::text, ttl interval DEFAULT NULL::interval) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'matssocket', 'pg_temp'
    AS $$
BEGIN
    PERFORM check_name('terminator', terminator, 4096);
    RETURN enlist_call(known_session(session_id), NULL, terminator, payload::text, trace_id, ttl);
END
$$;


--
-- Name: send(text, text, jsonb, text, interval); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.send(session_id text, terminator text, payload jsonb, trace_id text DEFAULT NULL::text, ttl interval DEFAULT NULL::interval) RETURNS text
    LANGUAGE sql
    RETURN matssocket.send(session_id, terminator, (payload)::json, trace_id, ttl);


--
-- Name: send(text, text, text, text, interval); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.send(session_id text, terminator text, payload text, trace_id text DEFAULT NULL::text, ttl interval DEFAULT NULL::interval) RETURNS text
    LANGUAGE sql
    RETURN matssocket.send(session_id, terminator, (payload)::json, trace_id, ttl);


--
-- Name: send_to_user(text, text, json, text, interval); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.send_to_user(user_id text, terminator text, payload json, trace_id text DEFAULT NULL::text, ttl interval DEFAULT NULL::interval) RETURNS matssocket.reach
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'matssocket', 'pg_temp'
    AS $$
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


--
-- Name: send_to_user(text, text, jsonb, text, interval); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.send_to_user(user_id text, terminator text, payload jsonb, trace_id text DEFAULT NULL::text, ttl interval DEFAULT NULL::interval) RETURNS matssocket.reach
    LANGUAGE sql
    RETURN matssocket.send_to_user(user_id, terminator, (payload)::json, trace_id, ttl);


--
-- Name: send_to_user(text, text, text, text, interval); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.send_to_user(user_id text, terminator text, payload text, trace_id text DEFAULT NULL::text, ttl interval DEFAULT NULL::interval) RETURNS matssocket.reach
    LANGUAGE sql
    RETURN matssocket.send_to_user(user_id, terminator, (payload)::json, trace_id, ttl);


--
-- Name: store_time(interval); Type: FUNCTION; Schema: matssocket; Owner: -
--

CREATE FUNCTION matssocket.store_time(after interval DEFAULT '00:00:00'::interval) RETURNS bigint
    LANGUAGE sql
    RETURN floor((EXTRACT(epoch FROM (clock_timestamp() + after)) * (1000)::numeric));


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: enlisted; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.enlisted (
    id bigint NOT NULL,
    session text COLLATE pg_catalog."C",
    user_id text COLLATE pg_catalog."C",
    weight bigint NOT NULL,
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
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
)
WITH (autovacuum_analyze_threshold='2000000000', autovacuum_vacuum_cost_delay='0', toast.autovacuum_vacuum_cost_delay='0');
ALTER TABLE ONLY matssocket.enlisted ALTER COLUMN effect SET STORAGE MAIN;
ALTER TABLE ONLY matssocket.enlisted ALTER COLUMN effect SET COMPRESSION lz4;
ALTER TABLE ONLY matssocket.enlisted ALTER COLUMN payload SET STORAGE MAIN;
ALTER TABLE ONLY matssocket.enlisted ALTER COLUMN payload SET COMPRESSION lz4;


--
-- Name: enlisted_id_seq; Type: SEQUENCE; Schema: matssocket; Owner: -
--

ALTER TABLE matssocket.enlisted ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME matssocket.enlisted_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: evictions; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.evictions (
    node bigint NOT NULL,
    id bigint NOT NULL,
    eviction bytea NOT NULL
);


--
-- Name: evictions_id_seq; Type: SEQUENCE; Schema: matssocket; Owner: -
--

ALTER TABLE matssocket.evictions ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME matssocket.evictions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: idempotency_keys; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.idempotency_keys (
    key text NOT NULL COLLATE pg_catalog."C",
    used_at bigint NOT NULL,
    applied bytea NOT NULL
);


--
-- Name: job_bundles; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.job_bundles (
    first bigint NOT NULL,
    service text NOT NULL COLLATE pg_catalog."C",
    holder bigint NOT NULL,
    created_at bigint NOT NULL,
    size integer NOT NULL,
    unfinished int8multirange NOT NULL,
    ids bigint[] NOT NULL,
    bodies bytea[] NOT NULL
)
WITH (autovacuum_analyze_threshold='2000000000', autovacuum_vacuum_cost_delay='0', toast.autovacuum_vacuum_cost_delay='0');
ALTER TABLE ONLY matssocket.job_bundles ALTER COLUMN ids SET STORAGE MAIN;
ALTER TABLE ONLY matssocket.job_bundles ALTER COLUMN ids SET COMPRESSION lz4;
ALTER TABLE ONLY matssocket.job_bundles ALTER COLUMN bodies SET STORAGE MAIN;
ALTER TABLE ONLY matssocket.job_bundles ALTER COLUMN bodies SET COMPRESSION lz4;


--
-- Name: jobs; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.jobs (
    id bigint NOT NULL,
    service text NOT NULL COLLATE pg_catalog."C",
    lane bigint,
    holder bigint,
    behind boolean DEFAULT false NOT NULL,
    revived boolean DEFAULT false NOT NULL,
    attempts bigint DEFAULT 0 NOT NULL,
    created_at bigint DEFAULT floor((EXTRACT(epoch FROM now()) * (1000)::numeric)) NOT NULL,
    expires_at bigint,
    deferred_until bigint,
    died_at bigint,
    failure text,
    long_service text,
    body bytea NOT NULL
)
WITH (autovacuum_analyze_threshold='2000000000', autovacuum_vacuum_cost_delay='0', toast.autovacuum_vacuum_cost_delay='0');
ALTER TABLE ONLY matssocket.jobs ALTER COLUMN body SET STORAGE MAIN;
ALTER TABLE ONLY matssocket.jobs ALTER COLUMN body SET COMPRESSION lz4;


--
-- Name: jobs_id_seq; Type: SEQUENCE; Schema: matssocket; Owner: -
--

ALTER TABLE matssocket.jobs ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME matssocket.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: journal_entries; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.journal_entries (
    session text NOT NULL COLLATE pg_catalog."C",
    place integer NOT NULL,
    entry bytea NOT NULL
);
ALTER TABLE ONLY matssocket.journal_entries ALTER COLUMN entry SET STORAGE MAIN;
ALTER TABLE ONLY matssocket.journal_entries ALTER COLUMN entry SET COMPRESSION lz4;


--
-- Name: live_sessions; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.live_sessions (
    id text NOT NULL COLLATE pg_catalog."C",
    epoch bigint NOT NULL,
    appended integer DEFAULT 0 NOT NULL,
    entry bytea
)
WITH (fillfactor='20', autovacuum_analyze_threshold='2000000000', autovacuum_vacuum_cost_delay='0', toast.autovacuum_vacuum_cost_delay='0');
ALTER TABLE ONLY matssocket.live_sessions ALTER COLUMN entry SET STORAGE MAIN;
ALTER TABLE ONLY matssocket.live_sessions ALTER COLUMN entry SET COMPRESSION lz4;


--
-- Name: migrations; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.migrations (
    version integer NOT NULL,
    compatible_from integer DEFAULT 1 NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: nodes; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.nodes (
    key bigint NOT NULL,
    name text NOT NULL,
    tag text,
    batch bigint DEFAULT 0 NOT NULL,
    refused text[],
    leased_until timestamp with time zone NOT NULL,
    lapsed_at timestamp with time zone,
    vacated boolean DEFAULT false NOT NULL
)
WITH (fillfactor='20', autovacuum_analyze_threshold='2000000000', autovacuum_vacuum_cost_delay='0', toast.autovacuum_vacuum_cost_delay='0');


--
-- Name: note_counter; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.note_counter (
    version bigint NOT NULL
);


--
-- Name: notes; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.notes (
    key text NOT NULL COLLATE pg_catalog."C",
    long_key text,
    version bigint NOT NULL,
    posted_at bigint NOT NULL,
    expires_at bigint,
    value bytea NOT NULL
);


--
-- Name: parcels; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.parcels (
    session text NOT NULL COLLATE pg_catalog."C",
    id bigint NOT NULL,
    owner bigint,
    letters bytea NOT NULL
)
WITH (autovacuum_analyze_threshold='2000000000', autovacuum_vacuum_cost_delay='0', toast.autovacuum_vacuum_cost_delay='0');
ALTER TABLE ONLY matssocket.parcels ALTER COLUMN letters SET STORAGE MAIN;
ALTER TABLE ONLY matssocket.parcels ALTER COLUMN letters SET COMPRESSION lz4;


--
-- Name: parcels_id_seq; Type: SEQUENCE; Schema: matssocket; Owner: -
--

ALTER TABLE matssocket.parcels ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME matssocket.parcels_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: parked_replies; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.parked_replies (
    session text NOT NULL COLLATE pg_catalog."C",
    id bigint NOT NULL,
    reply bytea NOT NULL
);
ALTER TABLE ONLY matssocket.parked_replies ALTER COLUMN reply SET STORAGE MAIN;
ALTER TABLE ONLY matssocket.parked_replies ALTER COLUMN reply SET COMPRESSION lz4;


--
-- Name: presence; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.presence (
    session text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    long_topic text
);


--
-- Name: publications; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.publications (
    topic text NOT NULL COLLATE pg_catalog."C",
    first bigint NOT NULL,
    last bigint NOT NULL,
    bytes_before_last bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    entries bytea NOT NULL
);
ALTER TABLE ONLY matssocket.publications ALTER COLUMN entries SET STORAGE MAIN;
ALTER TABLE ONLY matssocket.publications ALTER COLUMN entries SET COMPRESSION lz4;


--
-- Name: roles; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.roles (
    name text NOT NULL COLLATE pg_catalog."C",
    holder bigint NOT NULL
);


--
-- Name: session_values; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.session_values (
    session text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    value bytea NOT NULL
)
WITH (fillfactor='70');
ALTER TABLE ONLY matssocket.session_values ALTER COLUMN value SET STORAGE MAIN;
ALTER TABLE ONLY matssocket.session_values ALTER COLUMN value SET COMPRESSION lz4;


--
-- Name: sessions; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.sessions (
    id text NOT NULL COLLATE pg_catalog."C",
    user_id text NOT NULL COLLATE pg_catalog."C",
    epoch bigint NOT NULL,
    owner bigint,
    offline_since bigint,
    expires_at bigint,
    wake_at bigint,
    backlog_count bigint DEFAULT 0 NOT NULL,
    backlog_bytes bigint DEFAULT 0 NOT NULL,
    created_at bigint DEFAULT floor((EXTRACT(epoch FROM now()) * (1000)::numeric)) NOT NULL,
    client_lib text NOT NULL,
    app_name text NOT NULL,
    app_version text NOT NULL,
    version_key bytea DEFAULT '\x'::bytea NOT NULL,
    long_id text,
    long_user_id text,
    CONSTRAINT sessions_check CHECK (((owner IS NOT NULL) OR (expires_at IS NOT NULL)))
)
WITH (fillfactor='70');


--
-- Name: topics; Type: TABLE; Schema: matssocket; Owner: -
--

CREATE TABLE matssocket.topics (
    name text NOT NULL COLLATE pg_catalog."C",
    generation bigint NOT NULL,
    head bigint NOT NULL,
    bytes bigint NOT NULL,
    used_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    seen_used_at timestamp with time zone DEFAULT now() NOT NULL,
    oldest_at timestamp with time zone,
    grown boolean NOT NULL,
    long_name text
)
WITH (fillfactor='70');


--
-- Data for Name: enlisted; Type: TABLE DATA; Schema: matssocket; Owner: -
--



--
-- Data for Name: evictions; Type: TABLE DATA; Schema: matssocket; Owner: -
--



--
-- Data for Name: idempotency_keys; Type: TABLE DATA; Schema: matssocket; Owner: -
--

INSERT INTO matssocket.idempotency_keys VALUES ('once', 1799382718879, '\x01000010c5c668306c290710bfff5b357e246472');


--
-- Data for Name: job_bundles; Type: TABLE DATA; Schema: matssocket; Owner: -
--



--
-- Data for Name: jobs; Type: TABLE DATA; Schema: matssocket; Owner: -
--

INSERT INTO matssocket.jobs VALUES (1, 'printer', NULL, NULL, false, false, 1, 1799382718677, NULL, NULL, 1799382718689, 'out of order', NULL, '\x0153630b3b97cb35533170ecdf344a00a6011733334a4775517a4a745739713548374d65774253744e4803616e6e055072696e740774726163652d30000100000f44d3672b75be7800d4b1c59caf34036f6c64d4b1c59caf340000046e756c6c');
INSERT INTO matssocket.jobs VALUES (2, 'warehouse', 8105748816865626790, NULL, false, false, 0, 1799382718717, NULL, NULL, NULL, NULL, NULL, '\x018ca6e79ad8e16e9df75c307fc387e874011733334a4775517a4a745739713548374d65774253744e4803616e6e04536869700774726163652d32000000000722666972737422');
INSERT INTO matssocket.jobs VALUES (3, 'warehouse', 8105748816865626790, NULL, true, false, 0, 1799382718726, NULL, NULL, NULL, NULL, NULL, '\x013197a8d4400fc97a20b68d2ec7149ce7011733334a4775517a4a745739713548374d65774253744e4803616e6e04536869700774726163652d330000000008227365636f6e6422');
INSERT INTO matssocket.jobs VALUES (4, 'warehouse', NULL, NULL, false, false, 0, 1799382718733, NULL, NULL, NULL, NULL, NULL, '\x01f33519d721c06fa04e23e7e1bc643eda011733334a4775517a4a745739713548374d65774253744e4803616e6e04536869700774726163652d3400010004b93beb97e1200716008db2c59caf34036f6c648db2c59caf34000009226578707265737322');


--
-- Data for Name: journal_entries; Type: TABLE DATA; Schema: matssocket; Owner: -
--

INSERT INTO matssocket.journal_entries VALUES ('33JGuQzJtW9q5H7MewBStNH', 0, '\x010000011018db0f252db87f01000300062270616964220000000004b93beb97e12007160100010000020116726f6a6c384a436931386341414141414141414142510107436f6e6669726d09436f6e6669726d6564076f72646572203700067365727665720722737572653f22fab2c59caf34036f6c6400010100020116726f6a6c384a436931386341414141414141414142670005496e626f78067365727665721022756e61636b6e6f776c65646765642280b3c59caf34036f6c640001000004046e65777301efff8ef50f000000');


--
-- Data for Name: live_sessions; Type: TABLE DATA; Schema: matssocket; Owner: -
--



--
-- Data for Name: migrations; Type: TABLE DATA; Schema: matssocket; Owner: -
--

INSERT INTO matssocket.migrations VALUES (1, 1, '2027-01-08 04:31:58.282381+00');
INSERT INTO matssocket.migrations VALUES (2, 1, '2027-01-08 04:31:58.282381+00');


--
-- Data for Name: nodes; Type: TABLE DATA; Schema: matssocket; Owner: -
--

INSERT INTO matssocket.nodes VALUES (-5870189292895938617, 'old', 'matssocket c6b32f1d94993be1', 25, '{}', '2027-01-08 04:32:08.894753+00', '2027-01-08 04:31:58.901613+00', false);


--
-- Data for Name: note_counter; Type: TABLE DATA; Schema: matssocket; Owner: -
--

INSERT INTO matssocket.note_counter VALUES (0);


--
-- Data for Name: notes; Type: TABLE DATA; Schema: matssocket; Owner: -
--



--
-- Data for Name: parcels; Type: TABLE DATA; Schema: matssocket; Owner: -
--

INSERT INTO matssocket.parcels OVERRIDING SYSTEM VALUE VALUES ('33JGuQzJtW9q5H7MewBStNH', 4, NULL, '\x01000116726f6a6c384a436931386341414141414141414142770005496e626f78067365727665720822756e73656e74228bb3c59caf34036f6c6400');


--
-- Data for Name: parked_replies; Type: TABLE DATA; Schema: matssocket; Owner: -
--



--
-- Data for Name: presence; Type: TABLE DATA; Schema: matssocket; Owner: -
--



--
-- Data for Name: publications; Type: TABLE DATA; Schema: matssocket; Owner: -
--

INSERT INTO matssocket.publications VALUES ('news', 1, 1, 0, '2027-01-08 04:31:58.671955+00', '\x010673657276657206227365656e22');
INSERT INTO matssocket.publications VALUES ('news', 2, 2, 6, '2027-01-08 04:31:58.887302+00', '\x010673657276657208226d697373656422');


--
-- Data for Name: roles; Type: TABLE DATA; Schema: matssocket; Owner: -
--



--
-- Data for Name: session_values; Type: TABLE DATA; Schema: matssocket; Owner: -
--

INSERT INTO matssocket.session_values VALUES ('33JGuQzJtW9q5H7MewBStNH', 'cart', '\x5b22746561225d');


--
-- Data for Name: sessions; Type: TABLE DATA; Schema: matssocket; Owner: -
--

INSERT INTO matssocket.sessions VALUES ('33JGuQzJtW9q5H7MewBStNH', 'ann', 1, NULL, 1799382718865, 17567382718865, NULL, 3, 274, 1799382718648, 'raw', 'Shop', '7', '\x03013702', NULL, NULL);


--
-- Data for Name: topics; Type: TABLE DATA; Schema: matssocket; Owner: -
--

INSERT INTO matssocket.topics VALUES ('news', 4272144367, 2, 14, '2027-01-08 04:31:58.88694+00', '2027-01-08 04:31:58.658339+00', '2027-01-08 04:31:58.669295+00', true, NULL);


--
-- Name: enlisted_id_seq; Type: SEQUENCE SET; Schema: matssocket; Owner: -
--

SELECT pg_catalog.setval('matssocket.enlisted_id_seq', 1, false);


--
-- Name: evictions_id_seq; Type: SEQUENCE SET; Schema: matssocket; Owner: -
--

SELECT pg_catalog.setval('matssocket.evictions_id_seq', 1, false);


--
-- Name: jobs_id_seq; Type: SEQUENCE SET; Schema: matssocket; Owner: -
--

SELECT pg_catalog.setval('matssocket.jobs_id_seq', 4, true);


--
-- Name: parcels_id_seq; Type: SEQUENCE SET; Schema: matssocket; Owner: -
--

SELECT pg_catalog.setval('matssocket.parcels_id_seq', 4, true);


--
-- Name: enlisted enlisted_pkey; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.enlisted
    ADD CONSTRAINT enlisted_pkey PRIMARY KEY (id);


--
-- Name: evictions evictions_pkey; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.evictions
    ADD CONSTRAINT evictions_pkey PRIMARY KEY (node, id);


--
-- Name: idempotency_keys idempotency_keys_pkey; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.idempotency_keys
    ADD CONSTRAINT idempotency_keys_pkey PRIMARY KEY (key);


--
-- Name: job_bundles job_bundles_pkey; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.job_bundles
    ADD CONSTRAINT job_bundles_pkey PRIMARY KEY (first);


--
-- Name: jobs jobs_pkey; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);


--
-- Name: journal_entries journal_entries_pkey; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.journal_entries
    ADD CONSTRAINT journal_entries_pkey PRIMARY KEY (session, place);


--
-- Name: live_sessions live_sessions_pkey; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.live_sessions
    ADD CONSTRAINT live_sessions_pkey PRIMARY KEY (id);


--
-- Name: migrations migrations_pkey; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);


--
-- Name: nodes nodes_pkey; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.nodes
    ADD CONSTRAINT nodes_pkey PRIMARY KEY (key);


--
-- Name: notes notes_pkey; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.notes
    ADD CONSTRAINT notes_pkey PRIMARY KEY (key);


--
-- Name: notes notes_version_key; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.notes
    ADD CONSTRAINT notes_version_key UNIQUE (version);


--
-- Name: parcels parcels_pkey; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.parcels
    ADD CONSTRAINT parcels_pkey PRIMARY KEY (session, id);


--
-- Name: parked_replies parked_replies_pkey; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.parked_replies
    ADD CONSTRAINT parked_replies_pkey PRIMARY KEY (session, id);


--
-- Name: presence presence_pkey; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.presence
    ADD CONSTRAINT presence_pkey PRIMARY KEY (session, topic);


--
-- Name: publications publications_pkey; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.publications
    ADD CONSTRAINT publications_pkey PRIMARY KEY (topic, last);


--
-- Name: roles roles_pkey; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.roles
    ADD CONSTRAINT roles_pkey PRIMARY KEY (name);


--
-- Name: session_values session_values_pkey; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.session_values
    ADD CONSTRAINT session_values_pkey PRIMARY KEY (session, key);


--
-- Name: sessions sessions_pkey; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (id);


--
-- Name: topics topics_pkey; Type: CONSTRAINT; Schema: matssocket; Owner: -
--

ALTER TABLE ONLY matssocket.topics
    ADD CONSTRAINT topics_pkey PRIMARY KEY (name);


--
-- Name: dead_jobs; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX dead_jobs ON matssocket.jobs USING btree (((id + 0))) WHERE (died_at IS NOT NULL);


--
-- Name: dead_jobs_by_service; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX dead_jobs_by_service ON matssocket.jobs USING btree (service, id) WHERE (died_at IS NOT NULL);


--
-- Name: enlisted_by_session; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX enlisted_by_session ON matssocket.enlisted USING btree (session, id) WHERE (session IS NOT NULL);


--
-- Name: enlisted_by_user; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX enlisted_by_user ON matssocket.enlisted USING btree (user_id, id) WHERE (user_id IS NOT NULL);


--
-- Name: idempotency_keys_by_use; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX idempotency_keys_by_use ON matssocket.idempotency_keys USING btree (used_at);


--
-- Name: job_bundles_by_holder; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX job_bundles_by_holder ON matssocket.job_bundles USING btree (holder);


--
-- Name: jobs_behind; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX jobs_behind ON matssocket.jobs USING btree (service, deferred_until) WHERE behind;


--
-- Name: jobs_by_death; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX jobs_by_death ON matssocket.jobs USING btree (died_at) WHERE (died_at IS NOT NULL);


--
-- Name: jobs_by_expiry; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX jobs_by_expiry ON matssocket.jobs USING btree (expires_at) WHERE ((expires_at IS NOT NULL) AND (holder IS NULL) AND (died_at IS NULL));


--
-- Name: jobs_by_holder; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX jobs_by_holder ON matssocket.jobs USING btree (holder) WHERE (holder IS NOT NULL);


--
-- Name: jobs_by_lane; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX jobs_by_lane ON matssocket.jobs USING btree (lane, service, id) WHERE ((lane IS NOT NULL) AND (died_at IS NULL));


--
-- Name: jobs_in_front; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX jobs_in_front ON matssocket.jobs USING btree (service, id) WHERE ((holder IS NULL) AND (died_at IS NULL) AND (NOT behind));


--
-- Name: nodes_by_state; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX nodes_by_state ON matssocket.nodes USING btree (vacated, lapsed_at);


--
-- Name: notes_by_expiry; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX notes_by_expiry ON matssocket.notes USING btree (expires_at) WHERE (expires_at IS NOT NULL);


--
-- Name: parcels_by_owner; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX parcels_by_owner ON matssocket.parcels USING btree (owner) WHERE (owner IS NOT NULL);


--
-- Name: presence_by_topic; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX presence_by_topic ON matssocket.presence USING btree (((topic || ''::text)), ((session || ''::text)));


--
-- Name: roles_by_holder; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX roles_by_holder ON matssocket.roles USING btree (holder);


--
-- Name: session_values_by_key; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX session_values_by_key ON matssocket.session_values USING btree (((key || ''::text)), ((session || ''::text)));


--
-- Name: sessions_by_expiry; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX sessions_by_expiry ON matssocket.sessions USING btree (expires_at) WHERE (owner IS NULL);


--
-- Name: sessions_by_owner; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX sessions_by_owner ON matssocket.sessions USING btree (owner) WHERE (owner IS NOT NULL);


--
-- Name: sessions_by_user; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX sessions_by_user ON matssocket.sessions USING btree (user_id, ((id || ''::text)));


--
-- Name: sessions_by_wake; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX sessions_by_wake ON matssocket.sessions USING btree (wake_at) WHERE (wake_at IS NOT NULL);


--
-- Name: sessions_connected; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX sessions_connected ON matssocket.sessions USING btree (id) WHERE (offline_since IS NULL);


--
-- Name: topics_by_oldest; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX topics_by_oldest ON matssocket.topics USING btree (grown, oldest_at) WHERE (oldest_at IS NOT NULL);


--
-- Name: topics_by_use; Type: INDEX; Schema: matssocket; Owner: -
--

CREATE INDEX topics_by_use ON matssocket.topics USING btree (seen_used_at);


--
-- Name: sessions delete_parts; Type: TRIGGER; Schema: matssocket; Owner: -
--

CREATE TRIGGER delete_parts AFTER DELETE ON matssocket.sessions REFERENCING OLD TABLE AS deleted FOR EACH STATEMENT EXECUTE FUNCTION matssocket.delete_session_parts();


--
-- Name: topics delete_parts; Type: TRIGGER; Schema: matssocket; Owner: -
--

CREATE TRIGGER delete_parts AFTER DELETE ON matssocket.topics REFERENCING OLD TABLE AS deleted FOR EACH STATEMENT EXECUTE FUNCTION matssocket.delete_topic_parts();


--
-- PostgreSQL database dump complete
--

