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

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: audit; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.audit (
    id bigint NOT NULL,
    "time" timestamp with time zone NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    resource text NOT NULL,
    before jsonb,
    after jsonb
);


--
-- Name: audit_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: clock; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.clock (
    only_row boolean DEFAULT true NOT NULL,
    tick bigint DEFAULT 0 NOT NULL,
    purged bigint DEFAULT 0 NOT NULL,
    CONSTRAINT clock_only_row_check CHECK (only_row)
);


--
-- Name: device_counter_names; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.device_counter_names (
    host text NOT NULL COLLATE pg_catalog."C",
    device text NOT NULL COLLATE pg_catalog."C",
    names bytea NOT NULL
)
WITH (toast_tuple_target='4000');


--
-- Name: device_counters; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.device_counters (
    host text NOT NULL COLLATE pg_catalog."C",
    device text NOT NULL COLLATE pg_catalog."C",
    ledger bytea NOT NULL
)
WITH (fillfactor='40', toast_tuple_target='4000');


--
-- Name: device_qps; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.device_qps (
    host text NOT NULL COLLATE pg_catalog."C",
    device text NOT NULL COLLATE pg_catalog."C",
    qps bytea NOT NULL,
    tick bigint NOT NULL
)
WITH (fillfactor='40', toast_tuple_target='4000');


--
-- Name: device_rosters; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.device_rosters (
    host text NOT NULL COLLATE pg_catalog."C",
    device text NOT NULL COLLATE pg_catalog."C",
    roster bytea NOT NULL,
    tick bigint NOT NULL
);


--
-- Name: device_traffic; Type: TABLE; Schema: public; Owner: -
--

CREATE UNLOGGED TABLE public.device_traffic (
    host text NOT NULL COLLATE pg_catalog."C",
    device text NOT NULL COLLATE pg_catalog."C",
    traffic bytea
)
WITH (fillfactor='40', toast_tuple_target='4000');


--
-- Name: devices; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.devices (
    host text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL,
    description jsonb NOT NULL,
    labels jsonb,
    missing boolean DEFAULT false NOT NULL,
    findings jsonb,
    observed_at timestamp with time zone NOT NULL,
    tick bigint NOT NULL
);


--
-- Name: event_ids; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.event_ids
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: event_memos; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.event_memos (
    policy text NOT NULL COLLATE pg_catalog."C",
    host text NOT NULL COLLATE pg_catalog."C",
    device text NOT NULL COLLATE pg_catalog."C",
    finding text NOT NULL COLLATE pg_catalog."C",
    told text NOT NULL,
    seen text NOT NULL,
    since bigint NOT NULL,
    revision bigint NOT NULL,
    events integer NOT NULL,
    untold integer NOT NULL
)
WITH (fillfactor='50');


--
-- Name: events; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.events (
    start bigint NOT NULL,
    id bigint NOT NULL,
    kind text NOT NULL,
    host text NOT NULL,
    device text NOT NULL,
    policy text NOT NULL,
    tenant text NOT NULL,
    code text NOT NULL,
    detail text NOT NULL
)
PARTITION BY RANGE (start);


--
-- Name: events_1798848000; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.events_1798848000 (
    start bigint NOT NULL,
    id bigint NOT NULL,
    kind text NOT NULL,
    host text NOT NULL,
    device text NOT NULL,
    policy text NOT NULL,
    tenant text NOT NULL,
    code text NOT NULL,
    detail text NOT NULL
);


--
-- Name: history_locks; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.history_locks (
    name text NOT NULL
);


--
-- Name: hosts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.hosts (
    name text NOT NULL COLLATE pg_catalog."C",
    labels jsonb,
    generation bigint DEFAULT 0 NOT NULL,
    own_labels jsonb,
    agent text,
    attempt bigint DEFAULT 0 NOT NULL,
    connection text,
    last_seen timestamp with time zone,
    digest text,
    held text DEFAULT ''::text NOT NULL,
    budgets bytea,
    rival_since timestamp with time zone,
    tick bigint NOT NULL,
    replica integer DEFAULT 0 NOT NULL,
    heard bigint DEFAULT 0 NOT NULL,
    rival_heard bigint DEFAULT 0 NOT NULL,
    level bigint DEFAULT 0 NOT NULL,
    lineage text,
    outdated_since timestamp with time zone,
    maintenance boolean DEFAULT false NOT NULL,
    unheard boolean DEFAULT false NOT NULL,
    foreign_policies text
)
WITH (fillfactor='50');


--
-- Name: incarnation; Type: TABLE; Schema: public; Owner: -
--

CREATE UNLOGGED TABLE public.incarnation (
    only_row boolean DEFAULT true NOT NULL,
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    run text NOT NULL,
    CONSTRAINT incarnation_only_row_check CHECK (only_row)
);


--
-- Name: intent; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.intent (
    only_row boolean DEFAULT true NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    version bigint DEFAULT 0 NOT NULL,
    replacing boolean DEFAULT false NOT NULL,
    tokens bigint DEFAULT 0 NOT NULL,
    CONSTRAINT intent_only_row_check CHECK (only_row)
);


--
-- Name: passbooks; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.passbooks (
    host text NOT NULL COLLATE pg_catalog."C",
    passbook jsonb NOT NULL,
    version bigint NOT NULL
)
WITH (fillfactor='50');


--
-- Name: policies; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.policies (
    name text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    spec jsonb NOT NULL,
    version bigint NOT NULL
);


--
-- Name: policy_revisions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.policy_revisions (
    name text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    spec jsonb NOT NULL,
    created_at timestamp with time zone NOT NULL,
    actor text NOT NULL
);


--
-- Name: schema_migrations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.schema_migrations (
    version bigint NOT NULL,
    dirty boolean NOT NULL
);


--
-- Name: sessions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.sessions (
    id_sha256 bytea NOT NULL,
    token_name text NOT NULL COLLATE pg_catalog."C",
    sealed_token bytea NOT NULL,
    expires_at timestamp with time zone NOT NULL
);


--
-- Name: tokens; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.tokens (
    name text NOT NULL COLLATE pg_catalog."C",
    sha256 bytea NOT NULL,
    role text NOT NULL,
    hosts text NOT NULL,
    created_at timestamp with time zone NOT NULL,
    tenant text DEFAULT ''::text NOT NULL
);


--
-- Name: usage_10s; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.usage_10s (
    start bigint NOT NULL,
    tx_bytes double precision NOT NULL,
    gap_bytes double precision NOT NULL,
    peak_bytes double precision NOT NULL,
    allowed_bits double precision NOT NULL,
    series integer NOT NULL,
    measured integer NOT NULL,
    capped integer NOT NULL,
    held integer NOT NULL,
    estimated boolean NOT NULL,
    extents bytea
)
PARTITION BY RANGE (start);


--
-- Name: usage_10s_1798912800; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.usage_10s_1798912800 (
    start bigint NOT NULL,
    tx_bytes double precision NOT NULL,
    gap_bytes double precision NOT NULL,
    peak_bytes double precision NOT NULL,
    allowed_bits double precision NOT NULL,
    series integer NOT NULL,
    measured integer NOT NULL,
    capped integer NOT NULL,
    held integer NOT NULL,
    estimated boolean NOT NULL,
    extents bytea
);


--
-- Name: usage_1d; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.usage_1d (
    start bigint NOT NULL,
    tx_bytes double precision NOT NULL,
    gap_bytes double precision NOT NULL,
    peak_bytes double precision NOT NULL,
    allowed_bits double precision NOT NULL,
    series integer NOT NULL,
    measured integer NOT NULL,
    capped integer NOT NULL,
    held integer NOT NULL,
    estimated boolean NOT NULL,
    extents bytea
)
PARTITION BY RANGE (start);


--
-- Name: usage_1d_1798848000; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.usage_1d_1798848000 (
    start bigint NOT NULL,
    tx_bytes double precision NOT NULL,
    gap_bytes double precision NOT NULL,
    peak_bytes double precision NOT NULL,
    allowed_bits double precision NOT NULL,
    series integer NOT NULL,
    measured integer NOT NULL,
    capped integer NOT NULL,
    held integer NOT NULL,
    estimated boolean NOT NULL,
    extents bytea
);


--
-- Name: usage_1h; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.usage_1h (
    start bigint NOT NULL,
    tx_bytes double precision NOT NULL,
    gap_bytes double precision NOT NULL,
    peak_bytes double precision NOT NULL,
    allowed_bits double precision NOT NULL,
    series integer NOT NULL,
    measured integer NOT NULL,
    capped integer NOT NULL,
    held integer NOT NULL,
    estimated boolean NOT NULL,
    extents bytea
)
PARTITION BY RANGE (start);


--
-- Name: usage_1h_1798848000; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.usage_1h_1798848000 (
    start bigint NOT NULL,
    tx_bytes double precision NOT NULL,
    gap_bytes double precision NOT NULL,
    peak_bytes double precision NOT NULL,
    allowed_bits double precision NOT NULL,
    series integer NOT NULL,
    measured integer NOT NULL,
    capped integer NOT NULL,
    held integer NOT NULL,
    estimated boolean NOT NULL,
    extents bytea
);


--
-- Name: usage_5m; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.usage_5m (
    start bigint NOT NULL,
    tx_bytes double precision NOT NULL,
    gap_bytes double precision NOT NULL,
    peak_bytes double precision NOT NULL,
    allowed_bits double precision NOT NULL,
    series integer NOT NULL,
    measured integer NOT NULL,
    capped integer NOT NULL,
    held integer NOT NULL,
    estimated boolean NOT NULL,
    extents bytea
)
PARTITION BY RANGE (start);


--
-- Name: usage_5m_1798848000; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.usage_5m_1798848000 (
    start bigint NOT NULL,
    tx_bytes double precision NOT NULL,
    gap_bytes double precision NOT NULL,
    peak_bytes double precision NOT NULL,
    allowed_bits double precision NOT NULL,
    series integer NOT NULL,
    measured integer NOT NULL,
    capped integer NOT NULL,
    held integer NOT NULL,
    estimated boolean NOT NULL,
    extents bytea
);


--
-- Name: usage_bookmarks; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.usage_bookmarks (
    host text NOT NULL COLLATE pg_catalog."C",
    reached bigint NOT NULL,
    awaited bigint NOT NULL,
    bookmarks bytea NOT NULL
)
WITH (fillfactor='40', toast_tuple_target='4000');


--
-- Name: usage_series; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.usage_series (
    id integer NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    policy text NOT NULL COLLATE pg_catalog."C",
    host text NOT NULL,
    used bigint NOT NULL,
    tx_bytes double precision DEFAULT 0 NOT NULL,
    held bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='40');


--
-- Name: usage_series_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.usage_series ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.usage_series_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: events_1798848000; Type: TABLE ATTACH; Schema: public; Owner: -
--

ALTER TABLE ONLY public.events ATTACH PARTITION public.events_1798848000 FOR VALUES FROM ('1798848000000') TO ('1799107200000');


--
-- Name: usage_10s_1798912800; Type: TABLE ATTACH; Schema: public; Owner: -
--

ALTER TABLE ONLY public.usage_10s ATTACH PARTITION public.usage_10s_1798912800 FOR VALUES FROM ('1798912800000') TO ('1798920000000');


--
-- Name: usage_1d_1798848000; Type: TABLE ATTACH; Schema: public; Owner: -
--

ALTER TABLE ONLY public.usage_1d ATTACH PARTITION public.usage_1d_1798848000 FOR VALUES FROM ('1798848000000') TO ('1799884800000');


--
-- Name: usage_1h_1798848000; Type: TABLE ATTACH; Schema: public; Owner: -
--

ALTER TABLE ONLY public.usage_1h ATTACH PARTITION public.usage_1h_1798848000 FOR VALUES FROM ('1798848000000') TO ('1799884800000');


--
-- Name: usage_5m_1798848000; Type: TABLE ATTACH; Schema: public; Owner: -
--

ALTER TABLE ONLY public.usage_5m ATTACH PARTITION public.usage_5m_1798848000 FOR VALUES FROM ('1798848000000') TO ('1799107200000');


--
-- Data for Name: audit; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (1, '2027-01-02 19:01:22.256836+00', 'admin', 'policy.create', 'policies/batch', NULL, '{"name": "batch", "rate": "20Gbps", "clamp": false, "owner": "", "scope": "qp", "priority": 0, "revision": 1, "match_all": false, "overwrite": false, "rate_kbps": 20000000, "expires_at": null, "description": "", "qp_selector": "tenant=batch", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (2, '2027-01-02 19:01:22.322932+00', 'admin', 'policy.update', 'policies/batch', '{"name": "batch", "rate": "20Gbps", "clamp": false, "owner": "", "scope": "qp", "priority": 0, "revision": 1, "match_all": false, "overwrite": false, "rate_kbps": 20000000, "expires_at": null, "description": "", "qp_selector": "tenant=batch", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}', '{"name": "batch", "rate": "10Gbps", "clamp": false, "owner": "", "scope": "qp", "priority": -3, "revision": 2, "match_all": false, "overwrite": false, "rate_kbps": 10000000, "expires_at": "2999-01-02T03:04:05.678Z", "description": "\"é\" <b>\n", "qp_selector": "tenant=batch", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (3, '2027-01-02 19:01:22.3698+00', 'admin', 'policy.create', 'policies/train', NULL, '{"name": "train", "rate": "5Gbps", "clamp": false, "owner": "", "scope": "qp", "priority": 0, "revision": 3, "match_all": false, "overwrite": false, "rate_kbps": 5000000, "expires_at": null, "description": "", "qp_selector": "tenant=train", "allow_partial": true, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (4, '2027-01-02 19:01:22.439749+00', 'admin', 'policy.create', 'policies/video', NULL, '{"name": "video", "rate": "2Gbps", "clamp": false, "owner": "", "scope": "qp", "priority": 0, "revision": 4, "match_all": false, "overwrite": false, "rate_kbps": 2000000, "expires_at": null, "description": "", "qp_selector": "type=RAW_PACKET", "allow_partial": false, "device_selector": "", "max_burst_bytes": 65536, "typical_packet_bytes": 1400}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (5, '2027-01-02 19:01:22.522377+00', 'admin', 'policy.create', 'policies/trickle', NULL, '{"name": "trickle", "rate": "1kbps", "clamp": true, "owner": "", "scope": "qp", "priority": 0, "revision": 5, "match_all": false, "overwrite": false, "rate_kbps": 1, "expires_at": null, "description": "", "qp_selector": "role=source", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (6, '2027-01-02 19:01:22.57399+00', 'admin', 'policy.create', 'policies/exempt', NULL, '{"name": "exempt", "rate": "unlimited", "clamp": false, "owner": "", "scope": "qp", "priority": 9, "revision": 6, "match_all": false, "overwrite": false, "rate_kbps": 0, "expires_at": null, "description": "", "qp_selector": "tenant=batch", "allow_partial": false, "device_selector": "host=gpu-4", "max_burst_bytes": 0, "typical_packet_bytes": 0}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (7, '2027-01-02 19:01:22.607692+00', 'admin', 'policy.create', 'policies/infer', NULL, '{"name": "infer", "rate": "6Gbps", "clamp": false, "owner": "", "scope": "device", "priority": 0, "revision": 7, "match_all": false, "overwrite": false, "rate_kbps": 6000000, "expires_at": null, "description": "", "qp_selector": "tenant=infer", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (8, '2027-01-02 19:01:22.666232+00', 'admin', 'policy.create', 'policies/analytics', NULL, '{"name": "analytics", "rate": "60Gbps", "clamp": false, "owner": "", "scope": "fleet", "priority": 0, "revision": 8, "match_all": false, "overwrite": false, "rate_kbps": 60000000, "expires_at": null, "description": "", "qp_selector": "tenant=analytics", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (9, '2027-01-02 19:01:22.728959+00', 'admin', 'policy.create', 'policies/uplinks', NULL, '{"per": "rack", "name": "uplinks", "rate": "90Gbps", "clamp": false, "owner": "", "scope": "fleet", "shares": {"infer": {"weight": 2, "guarantee": "5Gbps"}}, "priority": 0, "revision": 9, "share_by": "tenant", "match_all": false, "overwrite": false, "rate_kbps": 90000000, "expires_at": null, "description": "", "qp_selector": "tenant in (train,infer)", "allow_partial": false, "device_selector": "model=bnxt-p7", "max_burst_bytes": 0, "typical_packet_bytes": 0}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (10, '2027-01-02 19:01:22.785365+00', 'admin', 'policy.create', 'policies/finetune:slow', NULL, '{"name": "finetune:slow", "rate": "4Gbps", "clamp": false, "owner": "", "scope": "qp", "priority": 0, "revision": 10, "match_all": true, "overwrite": false, "rate_kbps": 4000000, "expires_at": "2036-02-18T03:01:22.785Z", "description": "", "qp_selector": "", "allow_partial": true, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (11, '2027-01-02 19:01:22.839445+00', 'admin', 'policy.create', 'policies/gone', NULL, '{"name": "gone", "rate": "unlimited", "clamp": false, "owner": "", "scope": "qp", "priority": -9, "revision": 11, "match_all": true, "overwrite": false, "rate_kbps": 0, "expires_at": null, "description": "", "qp_selector": "", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (12, '2027-01-02 19:01:22.884791+00', 'admin', 'policy.delete', 'policies/gone', '{"name": "gone", "rate": "unlimited", "clamp": false, "owner": "", "scope": "qp", "priority": -9, "revision": 11, "match_all": true, "overwrite": false, "rate_kbps": 0, "expires_at": null, "description": "", "qp_selector": "", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}', NULL);
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (13, '2027-01-02 19:01:22.930436+00', 'admin', 'policy.create', 'policies/brief', NULL, '{"name": "brief", "rate": "1Gbps", "clamp": false, "owner": "", "scope": "qp", "priority": 0, "revision": 13, "match_all": false, "overwrite": false, "rate_kbps": 1000000, "expires_at": "2027-01-02T19:01:23.03Z", "description": "", "qp_selector": "tenant=none", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (14, '2027-01-02 19:01:23.167255+00', 'qpacer', 'policy.expire', 'policies/brief', '{"name": "brief", "rate": "1Gbps", "clamp": false, "owner": "", "scope": "qp", "priority": 0, "revision": 13, "match_all": false, "overwrite": false, "rate_kbps": 1000000, "expires_at": "2027-01-02T19:01:23.03Z", "description": "", "qp_selector": "tenant=none", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}', NULL);
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (15, '2027-01-02 19:01:23.266716+00', 'admin', 'policy.create', 'policies/spare', NULL, '{"name": "spare", "rate": "3Gbps", "clamp": false, "owner": "git", "scope": "qp", "priority": 0, "revision": 15, "match_all": false, "overwrite": false, "rate_kbps": 3000000, "expires_at": null, "description": "", "qp_selector": "", "allow_partial": false, "device_selector": "rack in (r8,r9),!spare", "max_burst_bytes": 0, "typical_packet_bytes": 0}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (16, '2027-01-02 19:01:23.297243+00', 'admin', 'host.label', 'hosts/gpu-1', '{"qps": 19, "name": "gpu-1", "labels": {"rack": "r1"}, "devices": 1, "connected": true, "last_seen": "2027-01-02T19:01:23.209576Z", "maintenance": false}', '{"qps": 19, "name": "gpu-1", "labels": {"row": "a"}, "devices": 1, "connected": true, "last_seen": "2027-01-02T19:01:23.209576Z", "maintenance": false}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (17, '2027-01-02 19:01:23.315922+00', 'admin', 'device.label', 'hosts/gpu-2/devices/bnxt_re0', '{"qps": 18, "host": "gpu-2", "name": "bnxt_re0", "model": "bnxt-p7", "driver": "bnxt_re", "labels": {}, "source": "simulated", "missing": false, "firmware": "230.1.0", "connected": true, "node_guid": "0255:adc6:31f6:3646", "vendor_id": 5348, "slots_used": 18, "maintenance": false, "observed_at": "2027-01-02T19:01:23.209576Z", "capabilities": {"ports": 1, "max_ah": 131072, "max_cq": 131072, "max_mr": 262144, "max_pd": 65536, "max_qp": 131073, "link_kbps": 400000000, "max_qp_wr": 4351, "link_layer": "Ethernet", "rate_limit": {"burst": false, "slots": 4096, "max_kbps": 100000000, "min_kbps": 8000, "qp_types": ["RC"], "supported": true}, "max_mr_size": 1099511627776, "integrity_offload": false}, "vendor_part_id": 5984}', '{"qps": 18, "host": "gpu-2", "name": "bnxt_re0", "model": "bnxt-p7", "driver": "bnxt_re", "labels": {"rail": "0"}, "source": "simulated", "missing": false, "firmware": "230.1.0", "connected": true, "node_guid": "0255:adc6:31f6:3646", "vendor_id": 5348, "slots_used": 18, "maintenance": false, "observed_at": "2027-01-02T19:01:23.209576Z", "capabilities": {"ports": 1, "max_ah": 131072, "max_cq": 131072, "max_mr": 262144, "max_pd": 65536, "max_qp": 131073, "link_kbps": 400000000, "max_qp_wr": 4351, "link_layer": "Ethernet", "rate_limit": {"burst": false, "slots": 4096, "max_kbps": 100000000, "min_kbps": 8000, "qp_types": ["RC"], "supported": true}, "max_mr_size": 1099511627776, "integrity_offload": false}, "vendor_part_id": 5984}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (18, '2027-01-02 19:01:23.335174+00', 'admin', 'device.declare', 'hosts/planned/devices/mlx5_0', NULL, '{"qps": 0, "host": "planned", "name": "mlx5_0", "model": null, "driver": "mlx5", "labels": {"order": "17"}, "source": "declared", "missing": false, "firmware": null, "connected": false, "node_guid": null, "vendor_id": null, "slots_used": 0, "maintenance": false, "observed_at": "2027-01-02T19:01:23.335174Z", "capabilities": {"ports": null, "max_ah": null, "max_cq": null, "max_mr": null, "max_pd": null, "max_qp": null, "link_kbps": null, "max_qp_wr": 32768, "link_layer": null, "rate_limit": {"burst": null, "slots": null, "max_kbps": 100000000, "min_kbps": 1, "qp_types": ["RAW_PACKET"], "supported": true}, "max_mr_size": 18446744073709551615, "integrity_offload": null}, "vendor_part_id": null}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (19, '2027-01-02 19:01:23.354973+00', 'admin', 'device.declare', 'hosts/retired/devices/d', NULL, '{"qps": 0, "host": "retired", "name": "d", "model": null, "driver": "efa", "labels": {}, "source": "declared", "missing": false, "firmware": null, "connected": false, "node_guid": null, "vendor_id": null, "slots_used": 0, "maintenance": false, "observed_at": "2027-01-02T19:01:23.354973Z", "capabilities": {"ports": null, "max_ah": null, "max_cq": null, "max_mr": null, "max_pd": null, "max_qp": null, "link_kbps": null, "max_qp_wr": null, "link_layer": null, "rate_limit": null, "max_mr_size": null, "integrity_offload": null}, "vendor_part_id": null}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (20, '2027-01-02 19:01:23.376925+00', 'admin', 'host.delete', 'hosts/retired', '{"qps": 0, "name": "retired", "labels": {}, "devices": 1, "connected": false, "last_seen": null, "maintenance": false}', NULL);
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (21, '2027-01-02 19:01:23.398648+00', 'admin', 'device.import', 'hosts/pasted/devices/mlx5_0', NULL, '{"qps": 2, "host": "pasted", "name": "mlx5_0", "model": "mlx5-cx6dx", "driver": "mlx5", "labels": {}, "source": "imported", "missing": false, "firmware": "22.39.1002", "connected": false, "node_guid": "0200:00ff:fe00:0009", "vendor_id": 713, "slots_used": 0, "maintenance": false, "observed_at": "2027-01-02T19:01:23.398648Z", "capabilities": {"ports": 1, "max_ah": null, "max_cq": null, "max_mr": null, "max_pd": null, "max_qp": null, "link_kbps": null, "max_qp_wr": 32768, "link_layer": null, "rate_limit": null, "max_mr_size": null, "integrity_offload": null}, "vendor_part_id": 4125}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (22, '2027-01-02 19:01:23.423886+00', 'admin', 'token.create', 'tokens/viewer', NULL, '{"name": "viewer", "role": "viewer", "hosts": "", "created_at": "2027-01-02T19:01:23.423886Z"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (23, '2027-01-02 19:01:23.447893+00', 'admin', 'token.create', 'tokens/ci', NULL, '{"name": "ci", "role": "operator", "hosts": "", "created_at": "2027-01-02T19:01:23.447893Z"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (24, '2027-01-02 19:01:23.467692+00', 'admin', 'token.create', 'tokens/root', NULL, '{"name": "root", "role": "admin", "hosts": "", "created_at": "2027-01-02T19:01:23.467692Z"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (25, '2027-01-02 19:01:23.485342+00', 'admin', 'token.create', 'tokens/gpus', NULL, '{"name": "gpus", "role": "agent", "hosts": "gpu-*,spare-?", "created_at": "2027-01-02T19:01:23.485342Z"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (26, '2027-01-02 19:01:23.501324+00', 'admin', 'token.create', 'tokens/tuner', NULL, '{"name": "tuner", "role": "tenant", "hosts": "", "tenant": "finetune", "created_at": "2027-01-02T19:01:23.501324Z"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (27, '2027-01-02 19:01:23.517718+00', 'admin', 'token.create', 'tokens/revoked', NULL, '{"name": "revoked", "role": "viewer", "hosts": "", "created_at": "2027-01-02T19:01:23.517718Z"}');
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (28, '2027-01-02 19:01:23.533925+00', 'admin', 'token.delete', 'tokens/revoked', '{"name": "revoked", "role": "viewer", "hosts": "", "created_at": "2027-01-02T19:01:23.517718Z"}', NULL);
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES (29, '2027-01-02 19:01:26.258455+00', 'admin', 'host.drain', 'hosts/old-1', '{"qps": 4, "name": "old-1", "labels": {"rack": "r3"}, "devices": 1, "connected": true, "last_seen": "2027-01-02T19:01:23.209576Z", "maintenance": false}', '{"qps": 4, "name": "old-1", "labels": {"rack": "r3"}, "devices": 1, "connected": true, "last_seen": "2027-01-02T19:01:23.209576Z", "maintenance": true}');


--
-- Data for Name: clock; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.clock VALUES (true, 133, 119);


--
-- Data for Name: device_counter_names; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.device_counter_names VALUES ('old-1', 'bnxt_re0', '\x09312075706c696e6b0a6261645f726573705f6572720a6475706c69636174655f726571756573740a696d706c6965645f6e616b5f7365715f6572720a6c6f63616c5f61636b5f74696d656f75745f6572720a6c6f63616c5f70726f74656374696f6e5f6572720a6c6f63616c5f71705f6f705f6572720a6d61785f72657472795f65786365656465640a6d656d5f6d676d745f6f705f6572720a6e705f636e705f706b74730a6e705f65636e5f6d61726b65645f726f63655f7061636b6574730a6f75745f6f665f6275666665720a6f75745f6f665f73657175656e63650a7061636b65745f7365715f6572720a706f72745f7263765f646174610a706f72745f7263765f7061636b6574730a706f72745f786d69745f646174610a706f72745f786d69745f7061636b6574730a7265636f76657261626c655f6572726f72730a72656d6f74655f6f705f6572720a7265715f6371655f6572726f720a7265715f72656d6f74655f6163636573735f6572726f72730a7265715f72656d6f74655f696e76616c69645f726571756573740a7265735f636d705f6572720a7265735f63715f6c6f61645f6572720a7265735f6578636565645f6d61780a7265735f657863656564735f7771650a7265735f696e76616c69645f6475705f726b65790a7265735f697272715f6f666c6f770a7265735f6d656d5f6572720a7265735f6f70636f64655f6572720a7265735f72656d5f696e765f6572720a7265735f72785f646f6d61696e5f6572720a7265735f72785f696e76616c69645f726b65790a7265735f72785f6e6f5f7065726d0a7265735f72785f7063695f6572720a7265735f72785f72616e67655f6572720a7265735f7372715f6572720a7265735f7372715f6c6f61645f6572720a7265735f74785f646f6d61696e5f6572720a7265735f74785f696e76616c69645f726b65790a7265735f74785f6e6f5f7065726d0a7265735f74785f7063695f6572720a7265735f74785f72616e67655f6572720a7265735f756e616c69676e65645f61746f6d69630a7265735f756e7375705f6f70636f64650a7265735f7771655f666f726d61745f6572720a726573705f6371655f6572726f720a726573705f6c6f63616c5f6c656e6774685f6572726f720a726573705f72656d6f74655f6163636573735f6572726f72730a726e725f6e616b5f72657472795f6572720a72705f636e705f68616e646c65640a72785f61746f6d69635f72657175657374730a72785f62797465730a72785f706b74730a72785f726561645f72657175657374730a72785f726561645f726573700a72785f726f63655f64697363617264730a72785f726f63655f6572726f72730a72785f726f63655f676f6f645f62797465730a72785f726f63655f676f6f645f706b74730a72785f726f63655f6f6e6c795f62797465730a72785f726f63655f6f6e6c795f706b74730a72785f73656e645f7265710a72785f77726974655f72657175657374730a74785f61746f6d69635f7265710a74785f62797465730a74785f706b74730a74785f726561645f7265710a74785f726561645f726573700a74785f726f63655f64697363617264730a74785f726f63655f6572726f72730a74785f726f63655f6f6e6c795f62797465730a74785f726f63655f6f6e6c795f706b74730a74785f73656e645f7265710a74785f77726974655f7265710a756e7265636f76657261626c655f6572720a');
INSERT INTO public.device_counter_names VALUES ('gpu-3', 'bnxt_re0', '\x09312075706c696e6b0a6261645f726573705f6572720a6475706c69636174655f726571756573740a696d706c6965645f6e616b5f7365715f6572720a6c6f63616c5f61636b5f74696d656f75745f6572720a6c6f63616c5f70726f74656374696f6e5f6572720a6c6f63616c5f71705f6f705f6572720a6d61785f72657472795f65786365656465640a6d656d5f6d676d745f6f705f6572720a6e705f636e705f706b74730a6e705f65636e5f6d61726b65645f726f63655f7061636b6574730a6f75745f6f665f6275666665720a6f75745f6f665f73657175656e63650a7061636b65745f7365715f6572720a706f72745f7263765f646174610a706f72745f7263765f7061636b6574730a706f72745f786d69745f646174610a706f72745f786d69745f7061636b6574730a7265636f76657261626c655f6572726f72730a72656d6f74655f6f705f6572720a7265715f6371655f6572726f720a7265715f72656d6f74655f6163636573735f6572726f72730a7265715f72656d6f74655f696e76616c69645f726571756573740a7265735f636d705f6572720a7265735f63715f6c6f61645f6572720a7265735f6578636565645f6d61780a7265735f657863656564735f7771650a7265735f696e76616c69645f6475705f726b65790a7265735f697272715f6f666c6f770a7265735f6d656d5f6572720a7265735f6f70636f64655f6572720a7265735f72656d5f696e765f6572720a7265735f72785f646f6d61696e5f6572720a7265735f72785f696e76616c69645f726b65790a7265735f72785f6e6f5f7065726d0a7265735f72785f7063695f6572720a7265735f72785f72616e67655f6572720a7265735f7372715f6572720a7265735f7372715f6c6f61645f6572720a7265735f74785f646f6d61696e5f6572720a7265735f74785f696e76616c69645f726b65790a7265735f74785f6e6f5f7065726d0a7265735f74785f7063695f6572720a7265735f74785f72616e67655f6572720a7265735f756e616c69676e65645f61746f6d69630a7265735f756e7375705f6f70636f64650a7265735f7771655f666f726d61745f6572720a726573705f6371655f6572726f720a726573705f6c6f63616c5f6c656e6774685f6572726f720a726573705f72656d6f74655f6163636573735f6572726f72730a726e725f6e616b5f72657472795f6572720a72705f636e705f68616e646c65640a72785f61746f6d69635f72657175657374730a72785f62797465730a72785f706b74730a72785f726561645f72657175657374730a72785f726561645f726573700a72785f726f63655f64697363617264730a72785f726f63655f6572726f72730a72785f726f63655f676f6f645f62797465730a72785f726f63655f676f6f645f706b74730a72785f726f63655f6f6e6c795f62797465730a72785f726f63655f6f6e6c795f706b74730a72785f73656e645f7265710a72785f77726974655f72657175657374730a74785f61746f6d69635f7265710a74785f62797465730a74785f706b74730a74785f726561645f7265710a74785f726561645f726573700a74785f726f63655f64697363617264730a74785f726f63655f6572726f72730a74785f726f63655f6f6e6c795f62797465730a74785f726f63655f6f6e6c795f706b74730a74785f73656e645f7265710a74785f77726974655f7265710a756e7265636f76657261626c655f6572720a');
INSERT INTO public.device_counter_names VALUES ('cloud-1', 'efa_0', '\x616c6c6f635f70645f6572720a616c6c6f635f75636f6e746578745f6572720a636d64735f6572720a636f6d706c657465645f636d64730a6372656174655f61685f6572720a6372656174655f63715f6572720a6372656174655f71705f6572720a6b6565705f616c6976655f726376640a6d6d61705f6572720a6e6f5f636f6d706c6574696f6e5f636d64730a7265675f6d725f6572720a7375626d69747465645f636d64730a09312075706c696e6b0a696d7061697265645f72656d6f74655f636f6e6e5f6576656e74730a72646d615f726561645f62797465730a72646d615f726561645f726573705f62797465730a72646d615f726561645f77725f6572720a72646d615f726561645f7772730a72646d615f77726974655f62797465730a72646d615f77726974655f726563765f62797465730a72646d615f77726974655f77725f6572720a72646d615f77726974655f7772730a726563765f62797465730a726563765f7772730a72657472616e735f62797465730a72657472616e735f706b74730a72657472616e735f74696d656f75745f6576656e74730a72785f62797465730a72785f64726f70730a72785f706b74730a73656e645f62797465730a73656e645f7772730a74785f62797465730a74785f706b74730a756e726573706f6e736976655f72656d6f74655f6576656e74730a');
INSERT INTO public.device_counter_names VALUES ('gpu-2', 'bnxt_re0', '\x09312075706c696e6b0a6261645f726573705f6572720a6475706c69636174655f726571756573740a696d706c6965645f6e616b5f7365715f6572720a6c6f63616c5f61636b5f74696d656f75745f6572720a6c6f63616c5f70726f74656374696f6e5f6572720a6c6f63616c5f71705f6f705f6572720a6d61785f72657472795f65786365656465640a6d656d5f6d676d745f6f705f6572720a6e705f636e705f706b74730a6e705f65636e5f6d61726b65645f726f63655f7061636b6574730a6f75745f6f665f6275666665720a6f75745f6f665f73657175656e63650a7061636b65745f7365715f6572720a706f72745f7263765f646174610a706f72745f7263765f7061636b6574730a706f72745f786d69745f646174610a706f72745f786d69745f7061636b6574730a7265636f76657261626c655f6572726f72730a72656d6f74655f6f705f6572720a7265715f6371655f6572726f720a7265715f72656d6f74655f6163636573735f6572726f72730a7265715f72656d6f74655f696e76616c69645f726571756573740a7265735f636d705f6572720a7265735f63715f6c6f61645f6572720a7265735f6578636565645f6d61780a7265735f657863656564735f7771650a7265735f696e76616c69645f6475705f726b65790a7265735f697272715f6f666c6f770a7265735f6d656d5f6572720a7265735f6f70636f64655f6572720a7265735f72656d5f696e765f6572720a7265735f72785f646f6d61696e5f6572720a7265735f72785f696e76616c69645f726b65790a7265735f72785f6e6f5f7065726d0a7265735f72785f7063695f6572720a7265735f72785f72616e67655f6572720a7265735f7372715f6572720a7265735f7372715f6c6f61645f6572720a7265735f74785f646f6d61696e5f6572720a7265735f74785f696e76616c69645f726b65790a7265735f74785f6e6f5f7065726d0a7265735f74785f7063695f6572720a7265735f74785f72616e67655f6572720a7265735f756e616c69676e65645f61746f6d69630a7265735f756e7375705f6f70636f64650a7265735f7771655f666f726d61745f6572720a726573705f6371655f6572726f720a726573705f6c6f63616c5f6c656e6774685f6572726f720a726573705f72656d6f74655f6163636573735f6572726f72730a726e725f6e616b5f72657472795f6572720a72705f636e705f68616e646c65640a72785f61746f6d69635f72657175657374730a72785f62797465730a72785f706b74730a72785f726561645f72657175657374730a72785f726561645f726573700a72785f726f63655f64697363617264730a72785f726f63655f6572726f72730a72785f726f63655f676f6f645f62797465730a72785f726f63655f676f6f645f706b74730a72785f726f63655f6f6e6c795f62797465730a72785f726f63655f6f6e6c795f706b74730a72785f73656e645f7265710a72785f77726974655f72657175657374730a74785f61746f6d69635f7265710a74785f62797465730a74785f706b74730a74785f726561645f7265710a74785f726561645f726573700a74785f726f63655f64697363617264730a74785f726f63655f6572726f72730a74785f726f63655f6f6e6c795f62797465730a74785f726f63655f6f6e6c795f706b74730a74785f73656e645f7265710a74785f77726974655f7265710a756e7265636f76657261626c655f6572720a');
INSERT INTO public.device_counter_names VALUES ('media-1', 'mlx5_0', '\x6475706c69636174655f726571756573740a696d706c6965645f6e616b5f7365715f6572720a6c6f63616c5f61636b5f74696d656f75745f6572720a6e705f636e705f73656e740a6e705f65636e5f6d61726b65645f726f63655f7061636b6574730a6f75745f6f665f6275666665720a6f75745f6f665f73657175656e63650a7061636b65745f7365715f6572720a7265715f6371655f6572726f720a7265715f6371655f666c7573685f6572726f720a7265715f72656d6f74655f6163636573735f6572726f72730a7265715f72656d6f74655f696e76616c69645f726571756573740a7265715f726e725f726574726965735f65786365656465640a7265715f7472616e73706f72745f726574726965735f65786365656465640a726573705f6371655f6572726f720a726573705f6371655f666c7573685f6572726f720a726573705f6c6f63616c5f6c656e6774685f6572726f720a726573705f72656d6f74655f6163636573735f6572726f72730a726e725f6e616b5f72657472795f6572720a726f63655f6164705f72657472616e730a726f63655f6164705f72657472616e735f746f0a726f63655f736c6f775f726573746172740a726f63655f736c6f775f726573746172745f636e70730a726f63655f736c6f775f726573746172745f7472616e730a72705f636e705f68616e646c65640a72705f636e705f69676e6f7265640a72785f61746f6d69635f72657175657374730a72785f6463745f636f6e6e6563740a72785f696372635f656e63617073756c617465640a72785f726561645f72657175657374730a72785f77726974655f72657175657374730a09312075706c696e6b0a706f72745f7263765f646174610a706f72745f7263765f7061636b6574730a706f72745f786d69745f646174610a706f72745f786d69745f7061636b6574730a76706f72745f6475706c69636174655f726571756573740a76706f72745f696d706c6965645f6e616b5f7365715f6572720a76706f72745f6c6f63616c5f61636b5f74696d656f75745f6572720a76706f72745f6f75745f6f665f6275666665720a76706f72745f6f75745f6f665f73657175656e63650a76706f72745f7061636b65745f7365715f6572720a76706f72745f7265715f6371655f6572726f720a76706f72745f7265715f6371655f666c7573685f6572726f720a76706f72745f7265715f72656d6f74655f6163636573735f6572726f72730a76706f72745f7265715f72656d6f74655f696e76616c69645f726571756573740a76706f72745f7265715f726e725f726574726965735f65786365656465640a76706f72745f7265715f7472616e73706f72745f726574726965735f65786365656465640a76706f72745f726573705f6371655f6572726f720a76706f72745f726573705f6371655f666c7573685f6572726f720a76706f72745f726573705f6c6f63616c5f6c656e6774685f6572726f720a76706f72745f726573705f72656d6f74655f6163636573735f6572726f72730a76706f72745f726e725f6e616b5f72657472795f6572720a76706f72745f726f63655f6164705f72657472616e730a76706f72745f726f63655f6164705f72657472616e735f746f0a76706f72745f726f63655f736c6f775f726573746172740a76706f72745f726f63655f736c6f775f726573746172745f636e70730a76706f72745f726f63655f736c6f775f726573746172745f7472616e730a76706f72745f72785f61746f6d69635f72657175657374730a76706f72745f72785f6463745f636f6e6e6563740a76706f72745f72785f726561645f72657175657374730a76706f72745f72785f77726974655f72657175657374730a093220726570726573656e746f720a76706f72745f6475706c69636174655f726571756573740a76706f72745f696d706c6965645f6e616b5f7365715f6572720a76706f72745f6c6f63616c5f61636b5f74696d656f75745f6572720a76706f72745f6f75745f6f665f6275666665720a76706f72745f6f75745f6f665f73657175656e63650a76706f72745f7061636b65745f7365715f6572720a76706f72745f7265715f6371655f6572726f720a76706f72745f7265715f6371655f666c7573685f6572726f720a76706f72745f7265715f72656d6f74655f6163636573735f6572726f72730a76706f72745f7265715f72656d6f74655f696e76616c69645f726571756573740a76706f72745f7265715f726e725f726574726965735f65786365656465640a76706f72745f7265715f7472616e73706f72745f726574726965735f65786365656465640a76706f72745f726573705f6371655f6572726f720a76706f72745f726573705f6371655f666c7573685f6572726f720a76706f72745f726573705f6c6f63616c5f6c656e6774685f6572726f720a76706f72745f726573705f72656d6f74655f6163636573735f6572726f72730a76706f72745f726e725f6e616b5f72657472795f6572720a76706f72745f726f63655f6164705f72657472616e730a76706f72745f726f63655f6164705f72657472616e735f746f0a76706f72745f726f63655f736c6f775f726573746172740a76706f72745f726f63655f736c6f775f726573746172745f636e70730a76706f72745f726f63655f736c6f775f726573746172745f7472616e730a76706f72745f72785f61746f6d69635f72657175657374730a76706f72745f72785f6463745f636f6e6e6563740a76706f72745f72785f726561645f72657175657374730a76706f72745f72785f77726974655f72657175657374730a093320726570726573656e746f720a76706f72745f6475706c69636174655f726571756573740a76706f72745f696d706c6965645f6e616b5f7365715f6572720a76706f72745f6c6f63616c5f61636b5f74696d656f75745f6572720a76706f72745f6f75745f6f665f6275666665720a76706f72745f6f75745f6f665f73657175656e63650a76706f72745f7061636b65745f7365715f6572720a76706f72745f7265715f6371655f6572726f720a76706f72745f7265715f6371655f666c7573685f6572726f720a76706f72745f7265715f72656d6f74655f6163636573735f6572726f72730a76706f72745f7265715f72656d6f74655f696e76616c69645f726571756573740a76706f72745f7265715f726e725f726574726965735f65786365656465640a76706f72745f7265715f7472616e73706f72745f726574726965735f65786365656465640a76706f72745f726573705f6371655f6572726f720a76706f72745f726573705f6371655f666c7573685f6572726f720a76706f72745f726573705f6c6f63616c5f6c656e6774685f6572726f720a76706f72745f726573705f72656d6f74655f6163636573735f6572726f72730a76706f72745f726e725f6e616b5f72657472795f6572720a76706f72745f726f63655f6164705f72657472616e730a76706f72745f726f63655f6164705f72657472616e735f746f0a76706f72745f726f63655f736c6f775f726573746172740a76706f72745f726f63655f736c6f775f726573746172745f636e70730a76706f72745f726f63655f736c6f775f726573746172745f7472616e730a76706f72745f72785f61746f6d69635f72657175657374730a76706f72745f72785f6463745f636f6e6e6563740a76706f72745f72785f726561645f72657175657374730a76706f72745f72785f77726974655f72657175657374730a');
INSERT INTO public.device_counter_names VALUES ('gpu-4', 'bnxt_re0', '\x09312075706c696e6b0a6261645f726573705f6572720a6475706c69636174655f726571756573740a696d706c6965645f6e616b5f7365715f6572720a6c6f63616c5f61636b5f74696d656f75745f6572720a6c6f63616c5f70726f74656374696f6e5f6572720a6c6f63616c5f71705f6f705f6572720a6d61785f72657472795f65786365656465640a6d656d5f6d676d745f6f705f6572720a6e705f636e705f706b74730a6e705f65636e5f6d61726b65645f726f63655f7061636b6574730a6f75745f6f665f6275666665720a6f75745f6f665f73657175656e63650a7061636b65745f7365715f6572720a706f72745f7263765f646174610a706f72745f7263765f7061636b6574730a706f72745f786d69745f646174610a706f72745f786d69745f7061636b6574730a7265636f76657261626c655f6572726f72730a72656d6f74655f6f705f6572720a7265715f6371655f6572726f720a7265715f72656d6f74655f6163636573735f6572726f72730a7265715f72656d6f74655f696e76616c69645f726571756573740a7265735f636d705f6572720a7265735f63715f6c6f61645f6572720a7265735f6578636565645f6d61780a7265735f657863656564735f7771650a7265735f696e76616c69645f6475705f726b65790a7265735f697272715f6f666c6f770a7265735f6d656d5f6572720a7265735f6f70636f64655f6572720a7265735f72656d5f696e765f6572720a7265735f72785f646f6d61696e5f6572720a7265735f72785f696e76616c69645f726b65790a7265735f72785f6e6f5f7065726d0a7265735f72785f7063695f6572720a7265735f72785f72616e67655f6572720a7265735f7372715f6572720a7265735f7372715f6c6f61645f6572720a7265735f74785f646f6d61696e5f6572720a7265735f74785f696e76616c69645f726b65790a7265735f74785f6e6f5f7065726d0a7265735f74785f7063695f6572720a7265735f74785f72616e67655f6572720a7265735f756e616c69676e65645f61746f6d69630a7265735f756e7375705f6f70636f64650a7265735f7771655f666f726d61745f6572720a726573705f6371655f6572726f720a726573705f6c6f63616c5f6c656e6774685f6572726f720a726573705f72656d6f74655f6163636573735f6572726f72730a726e725f6e616b5f72657472795f6572720a72705f636e705f68616e646c65640a72785f61746f6d69635f72657175657374730a72785f62797465730a72785f706b74730a72785f726561645f72657175657374730a72785f726561645f726573700a72785f726f63655f64697363617264730a72785f726f63655f6572726f72730a72785f726f63655f676f6f645f62797465730a72785f726f63655f676f6f645f706b74730a72785f726f63655f6f6e6c795f62797465730a72785f726f63655f6f6e6c795f706b74730a72785f73656e645f7265710a72785f77726974655f72657175657374730a74785f61746f6d69635f7265710a74785f62797465730a74785f706b74730a74785f726561645f7265710a74785f726561645f726573700a74785f726f63655f64697363617264730a74785f726f63655f6572726f72730a74785f726f63655f6f6e6c795f62797465730a74785f726f63655f6f6e6c795f706b74730a74785f73656e645f7265710a74785f77726974655f7265710a756e7265636f76657261626c655f6572720a');
INSERT INTO public.device_counter_names VALUES ('store-1', 'mlx5_0', '\x09312075706c696e6b0a6475706c69636174655f726571756573740a696d706c6965645f6e616b5f7365715f6572720a6c6f63616c5f61636b5f74696d656f75745f6572720a6e705f636e705f73656e740a6e705f65636e5f6d61726b65645f726f63655f7061636b6574730a6f75745f6f665f6275666665720a6f75745f6f665f73657175656e63650a7061636b65745f7365715f6572720a706f72745f7263765f646174610a706f72745f7263765f7061636b6574730a706f72745f786d69745f646174610a706f72745f786d69745f7061636b6574730a7265715f6371655f6572726f720a7265715f6371655f666c7573685f6572726f720a7265715f72656d6f74655f6163636573735f6572726f72730a7265715f72656d6f74655f696e76616c69645f726571756573740a7265715f726e725f726574726965735f65786365656465640a7265715f7472616e73706f72745f726574726965735f65786365656465640a726573705f6371655f6572726f720a726573705f6371655f666c7573685f6572726f720a726573705f6c6f63616c5f6c656e6774685f6572726f720a726573705f72656d6f74655f6163636573735f6572726f72730a726e725f6e616b5f72657472795f6572720a726f63655f6164705f72657472616e730a726f63655f6164705f72657472616e735f746f0a726f63655f736c6f775f726573746172740a726f63655f736c6f775f726573746172745f636e70730a726f63655f736c6f775f726573746172745f7472616e730a72705f636e705f68616e646c65640a72705f636e705f69676e6f7265640a72785f61746f6d69635f72657175657374730a72785f6463745f636f6e6e6563740a72785f696372635f656e63617073756c617465640a72785f726561645f72657175657374730a72785f77726974655f72657175657374730a');
INSERT INTO public.device_counter_names VALUES ('gpu-1', 'bnxt_re0', '\x09312075706c696e6b0a6261645f726573705f6572720a6475706c69636174655f726571756573740a696d706c6965645f6e616b5f7365715f6572720a6c6f63616c5f61636b5f74696d656f75745f6572720a6c6f63616c5f70726f74656374696f6e5f6572720a6c6f63616c5f71705f6f705f6572720a6d61785f72657472795f65786365656465640a6d656d5f6d676d745f6f705f6572720a6e705f636e705f706b74730a6e705f65636e5f6d61726b65645f726f63655f7061636b6574730a6f75745f6f665f6275666665720a6f75745f6f665f73657175656e63650a7061636b65745f7365715f6572720a706f72745f7263765f646174610a706f72745f7263765f7061636b6574730a706f72745f786d69745f646174610a706f72745f786d69745f7061636b6574730a7265636f76657261626c655f6572726f72730a72656d6f74655f6f705f6572720a7265715f6371655f6572726f720a7265715f72656d6f74655f6163636573735f6572726f72730a7265715f72656d6f74655f696e76616c69645f726571756573740a7265735f636d705f6572720a7265735f63715f6c6f61645f6572720a7265735f6578636565645f6d61780a7265735f657863656564735f7771650a7265735f696e76616c69645f6475705f726b65790a7265735f697272715f6f666c6f770a7265735f6d656d5f6572720a7265735f6f70636f64655f6572720a7265735f72656d5f696e765f6572720a7265735f72785f646f6d61696e5f6572720a7265735f72785f696e76616c69645f726b65790a7265735f72785f6e6f5f7065726d0a7265735f72785f7063695f6572720a7265735f72785f72616e67655f6572720a7265735f7372715f6572720a7265735f7372715f6c6f61645f6572720a7265735f74785f646f6d61696e5f6572720a7265735f74785f696e76616c69645f726b65790a7265735f74785f6e6f5f7065726d0a7265735f74785f7063695f6572720a7265735f74785f72616e67655f6572720a7265735f756e616c69676e65645f61746f6d69630a7265735f756e7375705f6f70636f64650a7265735f7771655f666f726d61745f6572720a726573705f6371655f6572726f720a726573705f6c6f63616c5f6c656e6774685f6572726f720a726573705f72656d6f74655f6163636573735f6572726f72730a726e725f6e616b5f72657472795f6572720a72705f636e705f68616e646c65640a72785f61746f6d69635f72657175657374730a72785f62797465730a72785f706b74730a72785f726561645f72657175657374730a72785f726561645f726573700a72785f726f63655f64697363617264730a72785f726f63655f6572726f72730a72785f726f63655f676f6f645f62797465730a72785f726f63655f676f6f645f706b74730a72785f726f63655f6f6e6c795f62797465730a72785f726f63655f6f6e6c795f706b74730a72785f73656e645f7265710a72785f77726974655f72657175657374730a74785f61746f6d69635f7265710a74785f62797465730a74785f706b74730a74785f726561645f7265710a74785f726561645f726573700a74785f726f63655f64697363617264730a74785f726f63655f6572726f72730a74785f726f63655f6f6e6c795f62797465730a74785f726f63655f6f6e6c795f706b74730a74785f73656e645f7265710a74785f77726974655f7265710a756e7265636f76657261626c655f6572720a');
INSERT INTO public.device_counter_names VALUES ('planned', 'mlx5_0', '\x');
INSERT INTO public.device_counter_names VALUES ('pasted', 'mlx5_0', '\x09312075706c696e6b0a6f75745f6f665f6275666665720a72785f77726974655f72657175657374730a');


--
-- Data for Name: device_counters; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.device_counters VALUES ('store-1', 'mlx5_0', '\xa3021b18f709026074a68d03587700000000000000000000000000000064a84600000000000000cda9e60300008db01f0000b6eee1b894010000b7eebf150000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000041abec3d72a');
INSERT INTO public.device_counters VALUES ('cloud-1', 'efa_0', '\xa3021b18f7090260755f4503587f000000000000000000b10100000000000000000000000e0000000000000000000000b1010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000c081e9b702000000000087e183050000c5cec3f0c102000087e1830500008bc9f7b7c60200008ec2870a0000000000041a9bc890c5');
INSERT INTO public.device_counters VALUES ('gpu-2', 'bnxt_re0', '\xa3021b18f709026073eb8f03590114000000000000000000000000000000000000000000000000000000000000000000000000000000b8a89b0b0000f7cc5c0000dbb1c9cbdd030000b9ccee3a0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000e2a1ed2c0000f7cc5c0000000000000000000000000000e2a1ed2c0000f7cc5c0000e2a1ed2c0000f7cc5c0000000000000000000000edc6a5aef60e0000b9ccee3a0000000000000000000000000000edc6a5aef60e0000b9ccee3a0000ca87340000aec5280000000000041a31c2fcc6');
INSERT INTO public.device_counters VALUES ('old-1', 'bnxt_re0', '\xa3021b18f709026074990203590111000000000000000000000000000000000000000000000000000000000000000000000000000000f3e189040000e2d4210000cec6ea92220000a4cc9a040000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000cc87a7100000e2d4210000000000000000000000000000cc87a7100000e2d4210000cc87a7100000e2d4210000000000000000000000ba9aaacb88010000a4cc9a040000000000000000000000000000ba9aaacb88010000a4cc9a040000000000e2d4210000000000041a31c2fcc6');
INSERT INTO public.device_counters VALUES ('gpu-4', 'bnxt_re0', '\xa3021b18f709026074538b0359011400000000000000000000000000000000000000000000000000000000000000000000000000000082c9e20700009d954000009881a79980030000859fad2f000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000089a48a1f00009d9540000000000000000000000000000089a48a1f00009d9540000089a48a1f00009d95400000000000000000000000e0849ce5800c0000859fad2f0000000000000000000000000000e0849ce5800c0000859fad2f0000e3be280000bad6170000000000041a31c2fcc6');
INSERT INTO public.device_counters VALUES ('gpu-1', 'bnxt_re0', '\xa3021b18f7090260739a000359011a000000000000000000000000000000000000000000000000000000000000000000000000000000b3e7b2b801000091d851000092cd91b4c3010000ddef8a180000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000cc9dcbe105000091d8510000000000f50a0000000000000000cc9dcbe105000091d8510000cc9dcbe105000091d8510000000000000000000000c8b4c6d08d060000ddef8a180000f50a0000000000000000000000c8b4c6d08d060000ddef8a180000bfc8280000eda4130000000000041a31c2fcc6');
INSERT INTO public.device_counters VALUES ('media-1', 'mlx5_0', '\xa3021b18f7090260751b4103590165000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000849cd5b31b0000b1a4b00300009ef8fee00d0000d6c78a050000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000c9e0060000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000c9e0060000041ae6513002');
INSERT INTO public.device_counters VALUES ('gpu-3', 'bnxt_re0', '\xa3021b18f709026074319303590116000000000000000000000000000000000000000000000000000000000000000000000000000000f0c9af060000fdcc340000859eb6dea6010000d1c0c6140000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000d485da040000ebd8090000f50a0000000000000000000000c2a7be190000fdcc340000c2a7be190000fdcc340000000000000000000000a7d9eadd8c0100008288ab040000000000f50a000000000000000096f8d8f99a050000d1c0c6140000f3eb27000095d60c0000000000041a31c2fcc6');
INSERT INTO public.device_counters VALUES ('planned', 'mlx5_0', '\xa0');
INSERT INTO public.device_counters VALUES ('pasted', 'mlx5_0', '\xa203460700000c0000041a222cdac0');


--
-- Data for Name: device_qps; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.device_qps VALUES ('cloud-1', 'efa_0', '\xa10182a60163535244026c74656e616e743d747261696e066352545307a4016b756e737570706f7274656402756e6f5f726174655f6c696d69745f737570706f72740365747261696e041a004c4b400982020414f4a70163535244026f74656e616e743d66696e6574756e6515f5066352545307a60168656e666f72636564036d66696e6574756e653a736c6f77041a003d0900056d66696e6574756e653a736c6f77061a003d09001468736f6674776172650982060214f4', 92);
INSERT INTO public.device_qps VALUES ('old-1', 'bnxt_re0', '\xa10181a601625243026d74656e616e743d6c6567616379066352545307a20169756e6d616e6167656407f40982020414f4', 89);
INSERT INTO public.device_qps VALUES ('gpu-3', 'bnxt_re0', '\xa10185a701625243026c74656e616e743d747261696e066352545307a90168656e666f72636564036775706c696e6b73041a004a62f7056775706c696e6b73061a004a62f71468686172647761726507f50a816775706c696e6b73086775706c696e6b730881a20168656e666f726365640365747261696e0982020814f4a601625243026c74656e616e743d6261746368066352545307a70168656e666f7263656403656261746368041a0098968005656261746368061a009896801468686172647761726507f509820a0414f4a701625243026c74656e616e743d696e666572066352545307a90168656e666f726365640365696e666572041a0016e3600565696e666572061a0016e3601468686172647761726507f50a8265696e6665726775706c696e6b730865696e6665720881a20168656e666f72636564036775706c696e6b7309820e0414f4a601625243027074656e616e743d616e616c7974696373066352545307a90168656e666f726365640369616e616c7974696373041a004f99a60569616e616c7974696373061a004f99a61468686172647761726507f50a8169616e616c79746963730869616e616c79746963730982120214f4a601625243027819726f6c653d736f757263652c74656e616e743d6261636b7570066352545307a80168656e666f726365640267636c616d7065640367747269636b6c6504010567747269636b6c6506191f401468686172647761726507f50982140114f4', 105);
INSERT INTO public.device_qps VALUES ('store-1', 'mlx5_0', '\xa10184a601625243026c74656e616e743d747261696e066352545307a4016b756e737570706f72746564026771705f747970650365747261696e041a004c4b400982020414f4a601625243026e74656e616e743d73746f72616765066352545307a10169756e6d616e616765640982060414f4a6016a5241575f5041434b4554026c74656e616e743d766964656f066352545307a60168656e666f726365640365766964656f041a001e84800565766964656f061a001e84801468686172647761726509820a0414f4a701625243026f74656e616e743d66696e6574756e6515f5066352545307a60168656e666f72636564036d66696e6574756e653a736c6f77041a003d0900056d66696e6574756e653a736c6f77061a003d09001468736f66747761726509820e0214f4', 93);
INSERT INTO public.device_qps VALUES ('gpu-4', 'bnxt_re0', '\xa10184a701625243026c74656e616e743d747261696e066352545307a90168656e666f72636564036775706c696e6b73041a004a62f7056775706c696e6b73061a004a62f71468686172647761726507f50a816775706c696e6b73086775706c696e6b730881a20168656e666f726365640365747261696e0982020814f4a701625243026c74656e616e743d6261746368066352545307a601666578656d7074026d6c69667465645f746f5f6d617803666578656d7074061a05f5e1001468686172647761726507f50881a2016a6f76657272696464656e0365626174636809820a0414f4a701625243026c74656e616e743d696e666572066352545307a90168656e666f726365640365696e666572041a0016e3600565696e666572061a0016e3601468686172647761726507f50a8265696e6665726775706c696e6b730865696e6665720881a20168656e666f72636564036775706c696e6b7309820e0414f4a601625243027074656e616e743d616e616c7974696373066352545307a90168656e666f726365640369616e616c7974696373041a0010261b0569616e616c7974696373061a0010261b1468686172647761726507f50a8169616e616c79746963730869616e616c79746963730982120214f4', 101);
INSERT INTO public.device_qps VALUES ('gpu-2', 'bnxt_re0', '\xa10184a701625243026c74656e616e743d747261696e066352545307aa016872656a6563746564026b6e6f745f73686170696e670365747261696e041a004c4b400565747261696e061a004c4b401468686172647761726507f50a816775706c696e6b73086775706c696e6b730881a3016872656a6563746564026b6e6f745f73686170696e67036775706c696e6b730982020814f4a601625243026c74656e616e743d6261746368066352545307a8016872656a6563746564026b6e6f745f73686170696e6703656261746368041a0098968005656261746368061a009896801468686172647761726507f509820a0414f4a701625243026c74656e616e743d696e666572066352545307aa016872656a6563746564026b6e6f745f73686170696e670365696e666572041a0016e3600565696e666572061a0016e3601468686172647761726507f50a8265696e6665726775706c696e6b730865696e6665720881a3016872656a6563746564026b6e6f745f73686170696e67036775706c696e6b7309820e0414f4a601625243027074656e616e743d616e616c7974696373066352545307aa016872656a6563746564026b6e6f745f73686170696e670369616e616c7974696373041a00b46f630569616e616c7974696373061a00b46f631468686172647761726507f50a8169616e616c79746963730869616e616c79746963730982120214f4', 129);
INSERT INTO public.device_qps VALUES ('planned', 'mlx5_0', '\xa0', 116);
INSERT INTO public.device_qps VALUES ('media-1', 'mlx5_0', '\xa10182a6016a5241575f5041434b4554026c74656e616e743d766964656f066352545307a60168656e666f726365640365766964656f041a001e84800565766964656f061a001e8480146868617264776172650982020414f4a701625243026e74656e616e743d73746f72616765066352545307a10169756e6d616e61676564098206020af514f4', 91);
INSERT INTO public.device_qps VALUES ('gpu-1', 'bnxt_re0', '\xa10185a701625243026c74656e616e743d747261696e066352545307a90168656e666f726365640365747261696e041a004c4b400565747261696e061a004c4b401468686172647761726507f50a816775706c696e6b73086775706c696e6b730881a20168656e666f72636564036775706c696e6b730982020814f4a601625243026c74656e616e743d6261746368066352545307a70168656e666f7263656403656261746368041a0098968005656261746368061a009896801468686172647761726507f509820a0414f4a701625243026c74656e616e743d696e666572066352545307a90168656e666f726365640365696e666572041a0016e3600565696e666572061a0016e3601468686172647761726507f50a8265696e6665726775706c696e6b730865696e6665720881a20168656e666f72636564036775706c696e6b7309820e0414f4a601625243027074656e616e743d616e616c7974696373066352545307a90168656e666f726365640369616e616c7974696373041a00b46f630569616e616c7974696373061a00b46f631468686172647761726507f50a8169616e616c79746963730869616e616c79746963730982120214f4a701625243027819726f6c653d7265616465722c74656e616e743d6261636b7570066352545307a20169756e6d616e6167656407f4098214010af514f5', 117);
INSERT INTO public.device_qps VALUES ('pasted', 'mlx5_0', '\xa20182a6016347534903f5056769625f636f7265066352545307a10169756e6d616e6167656409820101a701625243026c636f6d6d3d747261696e6572041910920567747261696e6572066352545307a10169756e6d616e616765640982181a0102a1181aa16371706e181f', 121);


--
-- Data for Name: device_rosters; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.device_rosters VALUES ('old-1', 'bnxt_re0', '\xa3018183020400028182000103610a', 2);
INSERT INTO public.device_rosters VALUES ('cloud-1', 'efa_0', '\xa301828302040083060201028282000182000203620a0a', 3);
INSERT INTO public.device_rosters VALUES ('gpu-2', 'bnxt_re0', '\xa3018483020800830a0401830e040283120203028482000182000282000382000403640a0a0a0a', 3);
INSERT INTO public.device_rosters VALUES ('gpu-4', 'bnxt_re0', '\xa3018483020800830a0401830e040283120203028482000182000282000382000403640a0a0a0a', 3);
INSERT INTO public.device_rosters VALUES ('store-1', 'mlx5_0', '\xa401848302040083060401830a0402830e0203028482000182000282000382000403640a0a0a0a04a208a364686f7374676d656469612d3166646576696365666d6c78355f306371706e0609a364686f7374676d656469612d3166646576696365666d6c78355f306371706e07', 3);
INSERT INTO public.device_rosters VALUES ('media-1', 'mlx5_0', '\xa401828302040083060201028282000182000203620a0a04a207a364686f73746773746f72652d3166646576696365666d6c78355f306371706e0906a364686f73746773746f72652d3166646576696365666d6c78355f306371706e08', 37);
INSERT INTO public.device_rosters VALUES ('gpu-1', 'bnxt_re0', '\xa4018583020800830a0401830e04028312020383140104028582000182000282000382000482000503650a0a0a0a0a04a114a364686f7374656770752d336664657669636568626e78745f7265306371706e14', 39);
INSERT INTO public.device_rosters VALUES ('gpu-3', 'bnxt_re0', '\xa4018583020800830a0401830e04028312020383140104028582000182000282000382000482000503650a0a0a0a0a04a114a364686f7374656770752d316664657669636568626e78745f7265306371706e14', 40);
INSERT INTO public.device_rosters VALUES ('planned', 'mlx5_0', '\xa0', 116);
INSERT INTO public.device_rosters VALUES ('pasted', 'mlx5_0', '\xa0', 121);


--
-- Data for Name: device_traffic; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.device_traffic VALUES ('store-1', 'mlx5_0', '\x0200000038c09a00000000000300000038c09a00000000000400000038c09a00000000000500000038c09a00000000000600000050d07b00000000000700000050d07b00000000000800000050d07b00000000000900000050d07b00000000000a00000080841e00000000000b00000080841e00000000000c0000007f841e00000000000d0000007f841e00000000000e000000ff083d00000000000f000000ff083d0000000000');
INSERT INTO public.device_traffic VALUES ('cloud-1', 'efa_0', '\x020000009fbf9a0000000000030000009fbf9a0000000000040000009fbf9a0000000000050000009fbf9a000000000006000000ff083d000000000007000000ff083d0000000000');
INSERT INTO public.device_traffic VALUES ('gpu-3', 'bnxt_re0', '\x02000000f7624a000000000003000000f7624a000000000004000000f7624a000000000005000000f7624a000000000006000000f7624a000000000007000000f7624a000000000008000000f7624a000000000009000000f7624a00000000000a00000081969800000000000b00000081969800000000000c00000081969800000000000d00000081969800000000000e00000060e31600000000000f00000060e31600000000001000000060e31600000000001100000060e31600000000001200000002614d00000000001300000002614d000000000014000000401f000001000000');
INSERT INTO public.device_traffic VALUES ('planned', 'mlx5_0', '\x');
INSERT INTO public.device_traffic VALUES ('pasted', 'mlx5_0', '\x');
INSERT INTO public.device_traffic VALUES ('gpu-2', 'bnxt_re0', '\x020000002fc09a0000000000030000002fc09a0000000000040000002fc09a0000000000050000002fc09a0000000000060000002fc09a0000000000070000002fc09a0000000000080000002fc09a0000000000090000002fc09a00000000000a000000d660b802000000000b000000d660b802000000000c000000d660b802000000000d000000d660b802000000000e0000001ef31e00000000000f0000001ef31e0000000000100000001ef31e0000000000110000001ef31e000000000012000000f38335010000000013000000f383350100000000');
INSERT INTO public.device_traffic VALUES ('old-1', 'bnxt_re0', '\x0200000097644d00000000000300000097644d00000000000400000097644d00000000000500000097644d0000000000');
INSERT INTO public.device_traffic VALUES ('gpu-4', 'bnxt_re0', '\x02000000f3624a000000000003000000f3624a000000000004000000f3624a000000000005000000f3624a000000000006000000f3624a000000000007000000f3624a000000000008000000f3624a000000000009000000f3624a00000000000a000000e160b802000000000b000000e160b802000000000c000000e160b802000000000d000000e160b802000000000e0000005fe31600000000000f0000005fe3160000000000100000005fe3160000000000110000005fe316000000000012000000cc790f000000000013000000cc790f0000000000');
INSERT INTO public.device_traffic VALUES ('gpu-1', 'bnxt_re0', '\x02000000424b4c000000000003000000424b4c000000000004000000424b4c000000000005000000424b4c000000000006000000424b4c000000000007000000424b4c000000000008000000424b4c000000000009000000424b4c00000000000a00000085969800000000000b00000085969800000000000c00000085969800000000000d00000085969800000000000e00000061e31600000000000f00000061e31600000000001000000061e31600000000001100000061e316000000000012000000686fb4000000000013000000686fb400000000001400000001000000401f0000');
INSERT INTO public.device_traffic VALUES ('media-1', 'mlx5_0', '\x0200000080841e0000000000030000007f841e00000000000400000080841e00000000000500000080841e0000000000060000000000000050d07b00070000000000000050d07b00');


--
-- Data for Name: devices; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.devices VALUES ('old-1', 'bnxt_re0', 'simulated', '{"name": "bnxt_re0", "model": "bnxt-p5", "driver": "bnxt_re", "labels": {}, "firmware": "226.0.145", "node_guid": "02a3:6927:98c0:4fd3", "vendor_id": 5348, "capabilities": {"ports": 1, "max_ah": 131072, "max_cq": 131072, "max_mr": 262144, "max_pd": 65536, "max_qp": 131073, "link_kbps": 100000000, "max_qp_wr": 65534, "link_layer": "Ethernet", "rate_limit": {"burst": false, "slots": 0, "max_kbps": 0, "min_kbps": 0, "qp_types": [], "supported": false}, "max_mr_size": 1099511627776, "integrity_offload": false}, "vendor_part_id": 5968}', NULL, false, 'null', '2027-01-02 19:01:22.008137+00', 2);
INSERT INTO public.devices VALUES ('cloud-1', 'efa_0', 'simulated', '{"name": "efa_0", "model": "efa", "driver": "efa", "labels": {}, "firmware": "0.0.0.0", "node_guid": "022e:7ed6:686f:7312", "vendor_id": 7439, "capabilities": {"ports": 1, "max_ah": 1024, "max_cq": 512, "max_mr": 262144, "max_pd": 256, "max_qp": 256, "link_kbps": 100000000, "max_qp_wr": 4096, "link_layer": "Unspecified", "rate_limit": {"burst": false, "slots": 0, "max_kbps": 0, "min_kbps": 0, "qp_types": [], "supported": false}, "max_mr_size": 103079215104, "integrity_offload": false}, "vendor_part_id": 61345}', NULL, false, 'null', '2027-01-02 19:01:22.042651+00', 3);
INSERT INTO public.devices VALUES ('media-1', 'mlx5_0', 'simulated', '{"name": "mlx5_0", "model": "mlx5-cx6dx", "driver": "mlx5", "labels": {}, "firmware": "22.41.1000", "node_guid": "0281:7802:cca1:9016", "vendor_id": 713, "capabilities": {"ports": 3, "max_ah": 2147483647, "max_cq": 16777216, "max_mr": 16777216, "max_pd": 8388608, "max_qp": 131072, "link_kbps": 100000000, "max_qp_wr": 32768, "link_layer": "Ethernet", "rate_limit": {"burst": true, "slots": 127, "max_kbps": 100000000, "min_kbps": 1, "qp_types": ["RAW_PACKET"], "supported": true}, "max_mr_size": 18446744073709551615, "integrity_offload": true}, "vendor_part_id": 4125}', NULL, false, 'null', '2027-01-02 19:01:22.046533+00', 3);
INSERT INTO public.devices VALUES ('gpu-4', 'bnxt_re0', 'simulated', '{"name": "bnxt_re0", "model": "bnxt-p7", "driver": "bnxt_re", "labels": {}, "firmware": "230.1.0", "node_guid": "02b6:d844:851b:3e0c", "vendor_id": 5348, "capabilities": {"ports": 1, "max_ah": 131072, "max_cq": 131072, "max_mr": 262144, "max_pd": 65536, "max_qp": 131073, "link_kbps": 400000000, "max_qp_wr": 4351, "link_layer": "Ethernet", "rate_limit": {"burst": false, "slots": 4096, "max_kbps": 100000000, "min_kbps": 8000, "qp_types": ["RC"], "supported": true}, "max_mr_size": 1099511627776, "integrity_offload": false}, "vendor_part_id": 5984}', NULL, false, 'null', '2027-01-02 19:01:22.047239+00', 3);
INSERT INTO public.devices VALUES ('store-1', 'mlx5_0', 'simulated', '{"name": "mlx5_0", "model": "mlx5-cx7", "driver": "mlx5", "labels": {}, "firmware": "28.45.1020", "node_guid": "02f7:c7c1:3506:7b10", "vendor_id": 713, "capabilities": {"ports": 1, "max_ah": 2147483647, "max_cq": 16777216, "max_mr": 16777216, "max_pd": 8388608, "max_qp": 131072, "link_kbps": 200000000, "max_qp_wr": 32768, "link_layer": "Ethernet", "rate_limit": {"burst": true, "slots": 127, "max_kbps": 200000000, "min_kbps": 1, "qp_types": ["RAW_PACKET"], "supported": true}, "max_mr_size": 18446744073709551615, "integrity_offload": true}, "vendor_part_id": 4129}', NULL, false, 'null', '2027-01-02 19:01:22.048043+00', 3);
INSERT INTO public.devices VALUES ('gpu-1', 'bnxt_re0', 'simulated', '{"name": "bnxt_re0", "model": "bnxt-p7", "driver": "bnxt_re", "labels": {}, "firmware": "230.1.0", "node_guid": "02f3:de89:d356:644a", "vendor_id": 5348, "capabilities": {"ports": 1, "max_ah": 131072, "max_cq": 131072, "max_mr": 262144, "max_pd": 65536, "max_qp": 131073, "link_kbps": 400000000, "max_qp_wr": 4351, "link_layer": "Ethernet", "rate_limit": {"burst": false, "slots": 4096, "max_kbps": 100000000, "min_kbps": 8000, "qp_types": ["RC"], "supported": true}, "max_mr_size": 1099511627776, "integrity_offload": false}, "vendor_part_id": 5984}', NULL, false, 'null', '2027-01-02 19:01:22.053534+00', 3);
INSERT INTO public.devices VALUES ('planned', 'mlx5_0', 'declared', '{"name": "mlx5_0", "model": null, "driver": "mlx5", "labels": {}, "firmware": null, "node_guid": null, "vendor_id": null, "capabilities": {"ports": null, "max_ah": null, "max_cq": null, "max_mr": null, "max_pd": null, "max_qp": null, "link_kbps": null, "max_qp_wr": 32768, "link_layer": null, "rate_limit": {"burst": null, "slots": null, "max_kbps": 100000000, "min_kbps": 1, "qp_types": ["RAW_PACKET"], "supported": true}, "max_mr_size": 18446744073709551615, "integrity_offload": null}, "vendor_part_id": null}', '{"order": "17"}', false, 'null', '2027-01-02 19:01:23.335174+00', 116);
INSERT INTO public.devices VALUES ('pasted', 'mlx5_0', 'imported', '{"name": "mlx5_0", "model": "mlx5-cx6dx", "driver": "mlx5", "labels": {}, "firmware": "22.39.1002", "node_guid": "0200:00ff:fe00:0009", "vendor_id": 713, "capabilities": {"ports": 1, "max_ah": null, "max_cq": null, "max_mr": null, "max_pd": null, "max_qp": null, "link_kbps": null, "max_qp_wr": 32768, "link_layer": null, "rate_limit": null, "max_mr_size": null, "integrity_offload": null}, "vendor_part_id": 4125}', NULL, false, 'null', '2027-01-02 19:01:23.398648+00', 121);
INSERT INTO public.devices VALUES ('gpu-3', 'bnxt_re0', 'simulated', '{"name": "bnxt_re0", "model": "bnxt-p7", "driver": "bnxt_re", "labels": {}, "firmware": "230.1.0", "node_guid": "02fe:082d:30e6:0f58", "vendor_id": 5348, "capabilities": {"ports": 1, "max_ah": 131072, "max_cq": 131072, "max_mr": 262144, "max_pd": 65536, "max_qp": 131073, "link_kbps": 400000000, "max_qp_wr": 4351, "link_layer": "Ethernet", "rate_limit": {"burst": false, "slots": 4096, "max_kbps": 100000000, "min_kbps": 8000, "qp_types": ["RC"], "supported": true}, "max_mr_size": 1099511627776, "integrity_offload": false}, "vendor_part_id": 5984}', NULL, false, '[{"code": "counters_stuck", "host": "gpu-3", "since": "2027-01-02T19:01:26.202311847Z", "detail": "tx_bytes stands still although QPs are sending. On bnxt_re, the driver may announce another length for the statistics block than firmware expects: update it.", "device": "bnxt_re0", "severity": "warning"}]', '2027-01-02 19:01:26.202311+00', 130);
INSERT INTO public.devices VALUES ('gpu-2', 'bnxt_re0', 'simulated', '{"name": "bnxt_re0", "model": "bnxt-p7", "driver": "bnxt_re", "labels": {}, "firmware": "230.1.0", "node_guid": "0255:adc6:31f6:3646", "vendor_id": 5348, "capabilities": {"ports": 1, "max_ah": 131072, "max_cq": 131072, "max_mr": 262144, "max_pd": 65536, "max_qp": 131073, "link_kbps": 400000000, "max_qp_wr": 4351, "link_layer": "Ethernet", "rate_limit": {"burst": false, "slots": 4096, "max_kbps": 100000000, "min_kbps": 8000, "qp_types": ["RC"], "supported": true}, "max_mr_size": 1099511627776, "integrity_offload": false}, "vendor_part_id": 5984}', '{"rail": "0"}', false, '[{"code": "over_limit", "host": "gpu-2", "since": "2027-01-02T19:01:24.886074201Z", "detail": "18 QPs sent more than the limit that the device confirmed, such as QP 18. Reset the device, and report it to its vendor.", "device": "bnxt_re0", "severity": "critical"}]', '2027-01-02 19:01:24.886074+00', 129);


--
-- Data for Name: event_memos; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.event_memos VALUES ('spare', '', '', '', 'idle', 'idle', 1798916483454, 15, 1, 0);
INSERT INTO public.event_memos VALUES ('batch', '', '', '', 'degraded', 'degraded', 1798916484960, 2, 2, 0);
INSERT INTO public.event_memos VALUES ('train', '', '', '', 'degraded', 'degraded', 1798916484960, 3, 2, 0);
INSERT INTO public.event_memos VALUES ('analytics', '', '', '', 'degraded', 'degraded', 1798916484960, 8, 2, 0);
INSERT INTO public.event_memos VALUES ('infer', '', '', '', 'degraded', 'degraded', 1798916484960, 7, 2, 0);
INSERT INTO public.event_memos VALUES ('uplinks', '', '', '', 'degraded', 'degraded', 1798916484960, 9, 2, 0);
INSERT INTO public.event_memos VALUES ('', 'gpu-2', 'bnxt_re0', 'over_limit', 'raised', 'raised', 1798916484960, 0, 1, 0);
INSERT INTO public.event_memos VALUES ('', 'gpu-3', 'bnxt_re0', 'counters_stuck', 'raised', 'raised', 1798916486466, 0, 1, 0);
INSERT INTO public.event_memos VALUES ('exempt', '', '', '', 'degraded', 'degraded', 1798916496983, 6, 2, 0);
INSERT INTO public.event_memos VALUES ('finetune:slow', '', '', '', 'degraded', 'degraded', 1798916496983, 10, 2, 0);
INSERT INTO public.event_memos VALUES ('trickle', '', '', '', 'degraded', 'degraded', 1798916496983, 5, 2, 0);
INSERT INTO public.event_memos VALUES ('video', '', '', '', 'degraded', 'degraded', 1798916496983, 4, 2, 0);
INSERT INTO public.event_memos VALUES ('', 'cloud-1', '', 'host_disconnected', 'raised', 'raised', 1798916496983, 0, 1, 0);
INSERT INTO public.event_memos VALUES ('', 'gpu-1', '', 'host_disconnected', 'raised', 'raised', 1798916496983, 0, 1, 0);
INSERT INTO public.event_memos VALUES ('', 'gpu-2', '', 'host_disconnected', 'raised', 'raised', 1798916496983, 0, 1, 0);
INSERT INTO public.event_memos VALUES ('', 'gpu-3', '', 'host_disconnected', 'raised', 'raised', 1798916496983, 0, 1, 0);
INSERT INTO public.event_memos VALUES ('', 'gpu-4', '', 'host_disconnected', 'raised', 'raised', 1798916496983, 0, 1, 0);
INSERT INTO public.event_memos VALUES ('', 'media-1', '', 'host_disconnected', 'raised', 'raised', 1798916496983, 0, 1, 0);
INSERT INTO public.event_memos VALUES ('', 'store-1', '', 'host_disconnected', 'raised', 'raised', 1798916496983, 0, 1, 0);


--
-- Data for Name: events_1798848000; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.events_1798848000 VALUES (1798916482430, 1, 'policy.state', '', '', 'batch', '', 'enforced', 'enforced: 16 QPs enforced');
INSERT INTO public.events_1798848000 VALUES (1798916482430, 2, 'policy.state', '', '', 'train', '', 'partial', 'partial: 32 QPs enforced, 8 QPs unsupported');
INSERT INTO public.events_1798848000 VALUES (1798916483454, 3, 'policy.state', '', '', 'analytics', '', 'enforced', 'enforced: 8 QPs enforced');
INSERT INTO public.events_1798848000 VALUES (1798916483454, 4, 'policy.state', '', '', 'exempt', '', 'enforced', 'enforced: 4 QPs exempt');
INSERT INTO public.events_1798848000 VALUES (1798916483454, 5, 'policy.state', '', '', 'finetune:slow', 'finetune', 'enforced', 'enforced: 4 QPs enforced');
INSERT INTO public.events_1798848000 VALUES (1798916483454, 6, 'policy.state', '', '', 'infer', '', 'enforced', 'enforced: 16 QPs enforced');
INSERT INTO public.events_1798848000 VALUES (1798916483454, 7, 'policy.state', '', '', 'trickle', '', 'enforced', 'enforced: 1 QP enforced');
INSERT INTO public.events_1798848000 VALUES (1798916483454, 8, 'policy.state', '', '', 'uplinks', '', 'enforced', 'enforced: 48 QPs enforced');
INSERT INTO public.events_1798848000 VALUES (1798916483454, 9, 'policy.state', '', '', 'video', '', 'enforced', 'enforced: 8 QPs enforced');
INSERT INTO public.events_1798848000 VALUES (1798916483454, 10, 'policy.state', '', '', 'spare', '', 'idle', 'idle: it matches no QP');
INSERT INTO public.events_1798848000 VALUES (1798916484960, 11, 'policy.state', '', '', 'batch', '', 'degraded', 'degraded: 8 QPs enforced, 4 QPs rejected, 4 QPs overridden');
INSERT INTO public.events_1798848000 VALUES (1798916484960, 12, 'policy.state', '', '', 'train', '', 'degraded', 'degraded: 24 QPs enforced, 8 QPs unsupported, 8 QPs rejected');
INSERT INTO public.events_1798848000 VALUES (1798916484960, 13, 'policy.state', '', '', 'analytics', '', 'degraded', 'degraded: 6 QPs enforced, 2 QPs rejected');
INSERT INTO public.events_1798848000 VALUES (1798916484960, 14, 'policy.state', '', '', 'infer', '', 'degraded', 'degraded: 12 QPs enforced, 4 QPs rejected');
INSERT INTO public.events_1798848000 VALUES (1798916484960, 15, 'policy.state', '', '', 'uplinks', '', 'degraded', 'degraded: 36 QPs enforced, 12 QPs rejected');
INSERT INTO public.events_1798848000 VALUES (1798916484960, 16, 'finding.raised', 'gpu-2', 'bnxt_re0', '', '', 'over_limit', 'over_limit: 18 QPs sent more than the limit that the device confirmed, such as QP 18. Reset the device, and report it to its vendor.');
INSERT INTO public.events_1798848000 VALUES (1798916486466, 17, 'finding.raised', 'gpu-3', 'bnxt_re0', '', '', 'counters_stuck', 'counters_stuck: tx_bytes stands still although QPs are sending. On bnxt_re, the driver may announce another length for the statistics block than firmware expects: update it.');
INSERT INTO public.events_1798848000 VALUES (1798916496983, 18, 'policy.state', '', '', 'exempt', '', 'degraded', 'degraded: 4 QPs exempt, 1 host disconnected');
INSERT INTO public.events_1798848000 VALUES (1798916496983, 19, 'policy.state', '', '', 'finetune:slow', 'finetune', 'degraded', 'degraded: 4 QPs enforced, 7 hosts disconnected');
INSERT INTO public.events_1798848000 VALUES (1798916496983, 20, 'policy.state', '', '', 'trickle', '', 'degraded', 'degraded: 1 QP enforced, 7 hosts disconnected');
INSERT INTO public.events_1798848000 VALUES (1798916496983, 21, 'policy.state', '', '', 'video', '', 'degraded', 'degraded: 8 QPs enforced, 7 hosts disconnected');
INSERT INTO public.events_1798848000 VALUES (1798916496983, 22, 'finding.raised', 'cloud-1', '', '', '', 'host_disconnected', 'host_disconnected: the host''s agent is not connected. A host that is only cut off keeps its last policies. Drain it if it is off for a while, or delete it if it is gone for good.');
INSERT INTO public.events_1798848000 VALUES (1798916496983, 23, 'finding.raised', 'gpu-1', '', '', '', 'host_disconnected', 'host_disconnected: the host''s agent is not connected. A host that is only cut off keeps its last policies. Drain it if it is off for a while, or delete it if it is gone for good.');
INSERT INTO public.events_1798848000 VALUES (1798916496983, 24, 'finding.raised', 'gpu-2', '', '', '', 'host_disconnected', 'host_disconnected: the host''s agent is not connected. A host that is only cut off keeps its last policies. Drain it if it is off for a while, or delete it if it is gone for good.');
INSERT INTO public.events_1798848000 VALUES (1798916496983, 25, 'finding.raised', 'gpu-3', '', '', '', 'host_disconnected', 'host_disconnected: the host''s agent is not connected. A host that is only cut off keeps its last policies. Drain it if it is off for a while, or delete it if it is gone for good.');
INSERT INTO public.events_1798848000 VALUES (1798916496983, 26, 'finding.raised', 'gpu-4', '', '', '', 'host_disconnected', 'host_disconnected: the host''s agent is not connected. A host that is only cut off keeps its last policies. Drain it if it is off for a while, or delete it if it is gone for good.');
INSERT INTO public.events_1798848000 VALUES (1798916496983, 27, 'finding.raised', 'media-1', '', '', '', 'host_disconnected', 'host_disconnected: the host''s agent is not connected. A host that is only cut off keeps its last policies. Drain it if it is off for a while, or delete it if it is gone for good.');
INSERT INTO public.events_1798848000 VALUES (1798916496983, 28, 'finding.raised', 'store-1', '', '', '', 'host_disconnected', 'host_disconnected: the host''s agent is not connected. A host that is only cut off keeps its last policies. Drain it if it is off for a while, or delete it if it is gone for good.');


--
-- Data for Name: history_locks; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.history_locks VALUES ('usage');
INSERT INTO public.history_locks VALUES ('events');


--
-- Data for Name: hosts; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.hosts VALUES ('store-1', NULL, 21, '{"rack": "r3"}', '636NRF4265OSCY2IZJ5PFKB3OV', 1, NULL, '2027-01-02 19:01:35.618591+00', '5e3db0ad011c176268887a52327404fd', 'analytics,batch,finetune:slow,infer,train,trickle,video', '\xa3010102a269616e616c79746963731baec0e3411247698c65696e6665721b93022dbc910350900581a201a10169616e616c79746963730219927c', NULL, 133, 2002205211, 1091, 0, 1, '16384/16430', NULL, false, false, '');
INSERT INTO public.hosts VALUES ('gpu-4', NULL, 21, '{"rack": "r2"}', 'DE4ECXL7X3TI4YG3OFJXPU5W6H', 1, NULL, '2027-01-02 19:01:35.434818+00', 'fd4252c9826150a83888fdb0c89ff06b', 'analytics,batch,exempt,finetune:slow,infer,train,trickle,uplinks,video', '\xa5010502a369616e616c79746963731baec0e3411247698c65696e6665721b93022dbc910350906775706c696e6b731bba5d14c238e7b7800384a401a10169616e616c79746963730302051a00204c36071a001ef39aa401a20165696e6665720368626e78745f7265300304051a005b8d80071a005b8d80a501a2016775706c696e6b73026272320265696e6665720304051a005b8d80071a005b8d80a501a2016775706c696e6b73026272320265747261696e0308051a025317b8071a025317c00483a301a301191f40021a000fdcdd031a05f5e1000202038100a301a301191f40021affffffff031a05f5e100020403820102a301a301191f40021affffffff031a004c4b4002080381030582a201a10169616e616c7974696373021a00204c36a201a2016775706c696e6b7302627232021a02aea540', NULL, 132, 2002205211, 1091, 0, 1, '16384/16430', NULL, false, false, '');
INSERT INTO public.hosts VALUES ('cloud-1', NULL, 21, '{"zone": "cloud"}', 'DNZDAIUOT4DQ55MIGGFXHMYWH6', 1, NULL, '2027-01-02 19:01:35.624281+00', '5e3db0ad011c176268887a52327404fd', 'analytics,batch,finetune:slow,infer,train,trickle,video', '\xa3010102a269616e616c79746963731baec0e3411247698c65696e6665721b93022dbc910350900581a201a10169616e616c79746963730219927c', NULL, 133, 2002205211, 1091, 0, 1, '16384/16430', NULL, false, false, '');
INSERT INTO public.hosts VALUES ('gpu-1', '{"row": "a", "rack": null}', 23, '{"rack": "r1"}', 'DWPJDY6JIYBRWQ7W2BWNRNZWCR', 1, NULL, '2027-01-02 19:01:35.464173+00', '23b2b6d9f25e2442e36f3ad4535965aa', 'analytics,batch,finetune:slow,infer,train,trickle,uplinks,video', '\xa5010802a369616e616c79746963731baec0e3411247698c65696e6665721b93022dbc910350906775706c696e6b731bba5d14c238e7b7800384a401a10169616e616c79746963730302051a0168dec6071a0168deaca401a20165696e6665720368626e78745f7265300304051a005b8d80071a005b8d78a501a1016775706c696e6b730265696e6665720304051a005b8d80071a005b8d78a501a1016775706c696e6b730265747261696e0308051a02625a00071a026259d00483a301a301191f40021affffffff031a05f5e1000202038100a301a301191f40021affffffff031a05f5e100020403820102a301a301191f40021affffffff031a004c4b4002080381030582a201a10169616e616c7974696373021a0168dec6a201a1016775706c696e6b73021a030a32c0', NULL, 133, 2002205211, 1091, 0, 1, '16384/16430', NULL, false, false, '');
INSERT INTO public.hosts VALUES ('media-1', NULL, 21, '{"rack": "r3"}', 'OVZKPN34MHVEKYFXFKLGTISHY2', 1, NULL, '2027-01-02 19:01:35.478509+00', '5e3db0ad011c176268887a52327404fd', 'analytics,batch,finetune:slow,infer,train,trickle,video', '\xa3010102a269616e616c79746963731baec0e3411247698c65696e6665721b93022dbc910350900581a201a10169616e616c79746963730219927c', NULL, 133, 2002205211, 1091, 0, 1, '16384/16430', NULL, false, false, '');
INSERT INTO public.hosts VALUES ('old-1', NULL, 21, '{"rack": "r3"}', 'JCKTBHT23YWV5NEHATAUUYNTZX', 1, NULL, '2027-01-02 19:01:35.431225+00', '5e3db0ad011c176268887a52327404fd', 'analytics,batch,finetune:slow,infer,train,trickle,video', '\xa3010102a269616e616c79746963731baec0e3411247698c65696e6665721b93022dbc910350900581a201a10169616e616c79746963730219927c', NULL, 133, 2002205211, 1091, 0, 1, '16384/16430', NULL, true, false, '');
INSERT INTO public.hosts VALUES ('planned', NULL, 26, NULL, NULL, 0, NULL, NULL, NULL, '', NULL, NULL, 116, 0, 0, 0, 0, NULL, NULL, false, false, NULL);
INSERT INTO public.hosts VALUES ('pasted', NULL, 0, NULL, NULL, 0, NULL, NULL, NULL, '', NULL, NULL, 121, 0, 0, 0, 0, NULL, NULL, false, false, NULL);
INSERT INTO public.hosts VALUES ('gpu-3', NULL, 21, '{"rack": "r2"}', 'QXHJFAKPNPDNZWKDFWMVBFAVKC', 1, NULL, '2027-01-02 19:01:35.701011+00', 'bae2ec440700752a5980a47cfe54f583', 'analytics,batch,finetune:slow,infer,train,trickle,uplinks,video', '\xa5010702a369616e616c79746963731baec0e3411247698c65696e6665721b93022dbc910350906775706c696e6b731bba5d14c238e7b7800384a401a10169616e616c79746963730302051a009f334c071a009ac216a401a20165696e6665720368626e78745f7265300304051a005b8d80071a005b8d8ca501a2016775706c696e6b73026272320265696e6665720304051a005b8d80071a005b8d8ca501a2016775706c696e6b73026272320265747261696e0308051a025317b8071a025318000483a301a301191f40021a004f5068031a05f5e1000202038100a301a301191f40021affffffff031a05f5e100020403820102a301a301191f40021affffffff031a004c4b4002080381030582a201a10169616e616c7974696373021a009f334ca201a2016775706c696e6b7302627232021a02aea540', NULL, 133, 2002205211, 1091, 0, 1, '16384/16430', NULL, false, false, '');
INSERT INTO public.hosts VALUES ('gpu-2', NULL, 24, '{"rack": "r1"}', 'SIROGJ3JC7QRW6OP3IGLKA6RJD', 1, NULL, '2027-01-02 19:01:35.88685+00', '92849838401838151bcbe9ecdbd27898', 'analytics,batch,finetune:slow,infer,train,trickle,uplinks,video', '\xa5010b02a369616e616c79746963731baec0e3411247698c65696e6665721b93022dbc910350906775706c696e6b731bba5d14c238e7b7800384a401a10169616e616c79746963730302051a0168dec6071a026b0816a401a20165696e6665720368626e78745f7265300304051a005b8d80071a007bcc84a501a2016775706c696e6b73026272310265696e6665720304051a005b8d80071a007bcc84a501a2016775706c696e6b73026272310265747261696e0308051a02625a00071a04d601e00483a301a301191f40021affffffff031a05f5e1000202038100a301a301191f40021affffffff031a05f5e100020403820102a301a301191f40021affffffff031a004c4b4002080381030582a201a10169616e616c7974696373021a0168dec6a201a2016775706c696e6b7302627231021a030a32c0', NULL, 133, 2002205211, 1091, 0, 1, '16384/16430', NULL, false, false, '');


--
-- Data for Name: incarnation; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.incarnation VALUES (true, '018029ca-ea63-4d11-a5ca-149e5ae1246f', '1798916481.734597/base/16384/16430');


--
-- Data for Name: intent; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.intent VALUES (true, 15, 38, false, 37);


--
-- Data for Name: passbooks; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.passbooks VALUES ('cloud-1', '{"serial": 1, "lineage": "16384/16430", "accounts": [{"of": 60000000, "kbps": 37500, "pool": {"budget": "analytics"}, "serial": 1, "charged": 37500}], "incarnation": "018029ca-ea63-4d11-a5ca-149e5ae1246f"}', 8);
INSERT INTO public.passbooks VALUES ('media-1', '{"serial": 1, "lineage": "16384/16430", "accounts": [{"of": 60000000, "kbps": 37500, "pool": {"budget": "analytics"}, "serial": 1, "charged": 37500}], "incarnation": "018029ca-ea63-4d11-a5ca-149e5ae1246f"}', 8);
INSERT INTO public.passbooks VALUES ('old-1', '{"serial": 1, "lineage": "16384/16430", "accounts": [{"of": 60000000, "kbps": 37500, "pool": {"budget": "analytics"}, "serial": 1, "charged": 37500}], "incarnation": "018029ca-ea63-4d11-a5ca-149e5ae1246f"}', 8);
INSERT INTO public.passbooks VALUES ('store-1', '{"serial": 1, "lineage": "16384/16430", "accounts": [{"of": 60000000, "kbps": 37500, "pool": {"budget": "analytics"}, "serial": 1, "charged": 37500}], "incarnation": "018029ca-ea63-4d11-a5ca-149e5ae1246f"}', 8);
INSERT INTO public.passbooks VALUES ('gpu-1', '{"serial": 8, "lineage": "16384/16430", "accounts": [{"of": 60000000, "kbps": 23649990, "pool": {"budget": "analytics"}, "parts": [{"kbps": 23649990}], "serial": 7, "charged": 23649990}, {"of": 90000000, "kbps": 51000000, "pool": {"budget": "uplinks"}, "parts": [{"kbps": 6000000, "sharer": "infer", "held_elsewhere": true}, {"kbps": 40000000, "sharer": "train"}], "serial": 8, "charged": 51000000}], "incarnation": "018029ca-ea63-4d11-a5ca-149e5ae1246f"}', 28);
INSERT INTO public.passbooks VALUES ('gpu-4', '{"serial": 5, "lineage": "16384/16430", "accounts": [{"of": 60000000, "kbps": 2116662, "pool": {"budget": "analytics"}, "parts": [{"kbps": 2079162}], "serial": 5, "charged": 2116662}, {"of": 90000000, "kbps": 45000000, "pool": {"value": "r2", "budget": "uplinks"}, "parts": [{"kbps": 6000000, "sharer": "infer", "held_elsewhere": true}, {"kbps": 39000000, "sharer": "train"}], "serial": 4, "charged": 45000000}], "incarnation": "018029ca-ea63-4d11-a5ca-149e5ae1246f"}', 19);
INSERT INTO public.passbooks VALUES ('gpu-2', '{"serial": 11, "lineage": "16384/16430", "accounts": [{"of": 60000000, "kbps": 23649990, "pool": {"budget": "analytics"}, "parts": [{"kbps": 23649990}], "serial": 9, "charged": 23649990}, {"of": 90000000, "kbps": 51000000, "pool": {"value": "r1", "budget": "uplinks"}, "parts": [{"kbps": 6000000, "sharer": "infer", "held_elsewhere": true}, {"kbps": 40000000, "sharer": "train"}], "serial": 11, "charged": 51000000}], "incarnation": "018029ca-ea63-4d11-a5ca-149e5ae1246f"}', 28);
INSERT INTO public.passbooks VALUES ('gpu-3', '{"serial": 7, "lineage": "16384/16430", "accounts": [{"of": 60000000, "kbps": 10433356, "pool": {"budget": "analytics"}, "parts": [{"kbps": 10395856}], "serial": 7, "charged": 10433356}, {"of": 90000000, "kbps": 45000000, "pool": {"value": "r2", "budget": "uplinks"}, "parts": [{"kbps": 6000000, "sharer": "infer", "held_elsewhere": true}, {"kbps": 39000000, "sharer": "train"}], "serial": 5, "charged": 45000000}], "incarnation": "018029ca-ea63-4d11-a5ca-149e5ae1246f"}', 20);


--
-- Data for Name: policies; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.policies VALUES ('batch', 2, '{"form": 1, "name": "batch", "rate": "10Gbps", "clamp": false, "owner": "", "scope": "qp", "priority": -3, "match_all": false, "rate_kbps": 10000000, "expires_at": "2999-01-02T03:04:05.678Z", "description": "\"é\" <b>\n", "qp_selector": "tenant=batch", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}', 2);
INSERT INTO public.policies VALUES ('train', 3, '{"form": 1, "name": "train", "rate": "5Gbps", "clamp": false, "owner": "", "scope": "qp", "priority": 0, "match_all": false, "rate_kbps": 5000000, "expires_at": null, "description": "", "qp_selector": "tenant=train", "allow_partial": true, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}', 3);
INSERT INTO public.policies VALUES ('video', 4, '{"form": 1, "name": "video", "rate": "2Gbps", "clamp": false, "owner": "", "scope": "qp", "priority": 0, "match_all": false, "rate_kbps": 2000000, "expires_at": null, "description": "", "qp_selector": "type=RAW_PACKET", "allow_partial": false, "device_selector": "", "max_burst_bytes": 65536, "typical_packet_bytes": 1400}', 4);
INSERT INTO public.policies VALUES ('trickle', 5, '{"form": 1, "name": "trickle", "rate": "1kbps", "clamp": true, "owner": "", "scope": "qp", "priority": 0, "match_all": false, "rate_kbps": 1, "expires_at": null, "description": "", "qp_selector": "role=source", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}', 5);
INSERT INTO public.policies VALUES ('exempt', 6, '{"form": 1, "name": "exempt", "rate": "unlimited", "clamp": false, "owner": "", "scope": "qp", "priority": 9, "match_all": false, "rate_kbps": 0, "expires_at": null, "description": "", "qp_selector": "tenant=batch", "allow_partial": false, "device_selector": "host=gpu-4", "max_burst_bytes": 0, "typical_packet_bytes": 0}', 6);
INSERT INTO public.policies VALUES ('infer', 7, '{"form": 1, "name": "infer", "rate": "6Gbps", "clamp": false, "owner": "", "scope": "device", "priority": 0, "match_all": false, "rate_kbps": 6000000, "expires_at": null, "description": "", "qp_selector": "tenant=infer", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}', 7);
INSERT INTO public.policies VALUES ('analytics', 8, '{"form": 1, "name": "analytics", "rate": "60Gbps", "clamp": false, "owner": "", "scope": "fleet", "priority": 0, "match_all": false, "rate_kbps": 60000000, "expires_at": null, "description": "", "qp_selector": "tenant=analytics", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}', 8);
INSERT INTO public.policies VALUES ('uplinks', 9, '{"per": "rack", "form": 1, "name": "uplinks", "rate": "90Gbps", "clamp": false, "owner": "", "scope": "fleet", "shares": {"infer": {"weight": 2, "guarantee": "5Gbps"}}, "priority": 0, "share_by": "tenant", "match_all": false, "rate_kbps": 90000000, "expires_at": null, "description": "", "qp_selector": "tenant in (train,infer)", "allow_partial": false, "device_selector": "model=bnxt-p7", "max_burst_bytes": 0, "typical_packet_bytes": 0}', 9);
INSERT INTO public.policies VALUES ('finetune:slow', 10, '{"form": 1, "name": "finetune:slow", "rate": "4Gbps", "clamp": false, "owner": "", "scope": "qp", "priority": 0, "match_all": true, "rate_kbps": 4000000, "expires_at": "2036-02-18T03:01:22.785Z", "description": "", "qp_selector": "", "allow_partial": true, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}', 11);
INSERT INTO public.policies VALUES ('spare', 15, '{"form": 1, "name": "spare", "rate": "3Gbps", "clamp": false, "owner": "git", "scope": "qp", "priority": 0, "match_all": false, "rate_kbps": 3000000, "expires_at": null, "description": "", "qp_selector": "", "allow_partial": false, "device_selector": "rack in (r8,r9),!spare", "max_burst_bytes": 0, "typical_packet_bytes": 0}', 22);


--
-- Data for Name: policy_revisions; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.policy_revisions VALUES ('batch', 1, '{"form": 1, "name": "batch", "rate": "20Gbps", "clamp": false, "owner": "", "scope": "qp", "priority": 0, "match_all": false, "rate_kbps": 20000000, "expires_at": null, "description": "", "qp_selector": "tenant=batch", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}', '2027-01-02 19:01:22.256836+00', 'admin');
INSERT INTO public.policy_revisions VALUES ('batch', 2, '{"form": 1, "name": "batch", "rate": "10Gbps", "clamp": false, "owner": "", "scope": "qp", "priority": -3, "match_all": false, "rate_kbps": 10000000, "expires_at": "2999-01-02T03:04:05.678Z", "description": "\"é\" <b>\n", "qp_selector": "tenant=batch", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}', '2027-01-02 19:01:22.322932+00', 'admin');
INSERT INTO public.policy_revisions VALUES ('train', 3, '{"form": 1, "name": "train", "rate": "5Gbps", "clamp": false, "owner": "", "scope": "qp", "priority": 0, "match_all": false, "rate_kbps": 5000000, "expires_at": null, "description": "", "qp_selector": "tenant=train", "allow_partial": true, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}', '2027-01-02 19:01:22.3698+00', 'admin');
INSERT INTO public.policy_revisions VALUES ('video', 4, '{"form": 1, "name": "video", "rate": "2Gbps", "clamp": false, "owner": "", "scope": "qp", "priority": 0, "match_all": false, "rate_kbps": 2000000, "expires_at": null, "description": "", "qp_selector": "type=RAW_PACKET", "allow_partial": false, "device_selector": "", "max_burst_bytes": 65536, "typical_packet_bytes": 1400}', '2027-01-02 19:01:22.439749+00', 'admin');
INSERT INTO public.policy_revisions VALUES ('trickle', 5, '{"form": 1, "name": "trickle", "rate": "1kbps", "clamp": true, "owner": "", "scope": "qp", "priority": 0, "match_all": false, "rate_kbps": 1, "expires_at": null, "description": "", "qp_selector": "role=source", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}', '2027-01-02 19:01:22.522377+00', 'admin');
INSERT INTO public.policy_revisions VALUES ('exempt', 6, '{"form": 1, "name": "exempt", "rate": "unlimited", "clamp": false, "owner": "", "scope": "qp", "priority": 9, "match_all": false, "rate_kbps": 0, "expires_at": null, "description": "", "qp_selector": "tenant=batch", "allow_partial": false, "device_selector": "host=gpu-4", "max_burst_bytes": 0, "typical_packet_bytes": 0}', '2027-01-02 19:01:22.57399+00', 'admin');
INSERT INTO public.policy_revisions VALUES ('infer', 7, '{"form": 1, "name": "infer", "rate": "6Gbps", "clamp": false, "owner": "", "scope": "device", "priority": 0, "match_all": false, "rate_kbps": 6000000, "expires_at": null, "description": "", "qp_selector": "tenant=infer", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}', '2027-01-02 19:01:22.607692+00', 'admin');
INSERT INTO public.policy_revisions VALUES ('analytics', 8, '{"form": 1, "name": "analytics", "rate": "60Gbps", "clamp": false, "owner": "", "scope": "fleet", "priority": 0, "match_all": false, "rate_kbps": 60000000, "expires_at": null, "description": "", "qp_selector": "tenant=analytics", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}', '2027-01-02 19:01:22.666232+00', 'admin');
INSERT INTO public.policy_revisions VALUES ('uplinks', 9, '{"per": "rack", "form": 1, "name": "uplinks", "rate": "90Gbps", "clamp": false, "owner": "", "scope": "fleet", "shares": {"infer": {"weight": 2, "guarantee": "5Gbps"}}, "priority": 0, "share_by": "tenant", "match_all": false, "rate_kbps": 90000000, "expires_at": null, "description": "", "qp_selector": "tenant in (train,infer)", "allow_partial": false, "device_selector": "model=bnxt-p7", "max_burst_bytes": 0, "typical_packet_bytes": 0}', '2027-01-02 19:01:22.728959+00', 'admin');
INSERT INTO public.policy_revisions VALUES ('finetune:slow', 10, '{"form": 1, "name": "finetune:slow", "rate": "4Gbps", "clamp": false, "owner": "", "scope": "qp", "priority": 0, "match_all": true, "rate_kbps": 4000000, "expires_at": "2036-02-18T03:01:22.785Z", "description": "", "qp_selector": "", "allow_partial": true, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}', '2027-01-02 19:01:22.785365+00', 'admin');
INSERT INTO public.policy_revisions VALUES ('gone', 11, '{"form": 1, "name": "gone", "rate": "unlimited", "clamp": false, "owner": "", "scope": "qp", "priority": -9, "match_all": true, "rate_kbps": 0, "expires_at": null, "description": "", "qp_selector": "", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}', '2027-01-02 19:01:22.839445+00', 'admin');
INSERT INTO public.policy_revisions VALUES ('brief', 13, '{"form": 1, "name": "brief", "rate": "1Gbps", "clamp": false, "owner": "", "scope": "qp", "priority": 0, "match_all": false, "rate_kbps": 1000000, "expires_at": "2027-01-02T19:01:23.03Z", "description": "", "qp_selector": "tenant=none", "allow_partial": false, "device_selector": "", "max_burst_bytes": 0, "typical_packet_bytes": 0}', '2027-01-02 19:01:22.930436+00', 'admin');
INSERT INTO public.policy_revisions VALUES ('spare', 15, '{"form": 1, "name": "spare", "rate": "3Gbps", "clamp": false, "owner": "git", "scope": "qp", "priority": 0, "match_all": false, "rate_kbps": 3000000, "expires_at": null, "description": "", "qp_selector": "", "allow_partial": false, "device_selector": "rack in (r8,r9),!spare", "max_burst_bytes": 0, "typical_packet_bytes": 0}', '2027-01-02 19:01:23.266716+00', 'admin');


--
-- Data for Name: schema_migrations; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.schema_migrations VALUES (8, false);


--
-- Data for Name: sessions; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: tokens; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.tokens VALUES ('viewer', '\xd87acc709abae9cd76653ec2587e8ccc8c24c9b79f557ffda1665860fd417609', 'viewer', '', '2027-01-02 19:01:23.423886+00', '');
INSERT INTO public.tokens VALUES ('ci', '\x1c63ba0e17ead7f1308cfff3aae583f897aa2542e353065b18c3642afb3c400d', 'operator', '', '2027-01-02 19:01:23.447893+00', '');
INSERT INTO public.tokens VALUES ('root', '\x6ff78eb47f91ff2d04edb7b3a4b020af49c50f7043514136e14a340c45b50dff', 'admin', '', '2027-01-02 19:01:23.467692+00', '');
INSERT INTO public.tokens VALUES ('gpus', '\x77021612eba7a39042efb491988cd12cf46238da170c91cd738d4345572b15f5', 'agent', 'gpu-*,spare-?', '2027-01-02 19:01:23.485342+00', '');
INSERT INTO public.tokens VALUES ('tuner', '\xe87b02b302539b04542b1e2bf8992e59707f2b4c2d6826e0dec7c189e1847bf5', 'tenant', '', '2027-01-02 19:01:23.501324+00', 'finetune');


--
-- Data for Name: usage_10s_1798912800; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 86451950, 0, 86451950, 688000000, 4, 44, 44, 0, false, '\xc207ee07c207ee0700000000');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 1157482550, 0, 1157482550, 4230662500, 5, 50, 50, 0, false, '\xbc07ee07bc07ee0700000000');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 179316288, 0, 179316288, 0, 7, 44, 0, 0, false, '\xc207ee070000000000000000');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 438387289, 0, 438387289, 0, 9, 44, 0, 0, false, '\xc207ee070000000000000000');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 228139613, 0, 228139613, 2528662500, 16, 45, 45, 0, false, '\xbc07e907bc07e90700000000');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 127883799, 0, 127883799, 1014000000, 24, 45, 45, 0, false, '\xbc07e907bc07e90700000000');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 97303608, 0, 97303608, 0, 33, 38, 0, 0, false, '\xc007e6070000000000000000');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 3, 0, 3, 0, 36, 45, 0, 0, false, '\xbc07e9070000000000000000');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 19411788877, 0, 19411788877, 114936000000, 1, 8014, 7184, 7184, false, '\xc2071027000b1027000b1027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 14367749035, 0, 14367749035, 114936000000, 2, 7184, 7184, 7184, false, '\x000b1027000b1027000b1027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 14367749035, 0, 14367749035, 114936000000, 3, 7184, 7184, 7184, false, '\x000b1027000b1027000b1027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 32518598434, 0, 32518598434, 0, 6, 8014, 0, 0, false, '\xc20710270000000000000000');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 277297498458, 0, 277297498458, 996358878392, 8, 8020, 8020, 8020, false, '\xbc071027bc071027bc071027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 16526119264, 0, 16526119264, 120488000000, 10, 8014, 7534, 7534, false, '\xc2071027a2091027a2091027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 15062906779, 0, 15062906779, 120488000000, 11, 7534, 7534, 7534, false, '\xa2091027a2091027a2091027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 15062906779, 0, 15062906779, 120488000000, 12, 7534, 7534, 7534, false, '\xa2091027a2091027a2091027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 75658644971, 0, 75658644971, 316007986474, 13, 8020, 8020, 8020, false, '\xbc071027bc071027bc071027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 65461470753, 0, 65461470753, 316007986474, 14, 7312, 8020, 8020, false, '\x800a1027bc071027bc071027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 65461470753, 0, 65461470753, 316007986474, 15, 7312, 8020, 8020, false, '\x800a1027bc071027bc071027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 1460991018, 0, 1460991018, 59552000, 17, 8020, 7444, 7444, false, '\xbc071027fc091027fc091027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 7444524, 0, 7444524, 59552000, 18, 7444, 7444, 7444, false, '\xfc091027fc091027fc091027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 7444524, 0, 7444524, 59552000, 19, 7444, 7444, 7444, false, '\xfc091027fc091027fc091027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 417423795200, 0, 417423795200, 731000000000, 20, 8020, 8020, 8020, false, '\xbc071027bc071027bc071027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 219190775411, 0, 219190775411, 731000000000, 21, 8018, 8020, 8020, false, '\xbe071027bc071027bc071027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 219190775411, 0, 219190775411, 731000000000, 22, 8018, 8020, 8020, false, '\xbe071027bc071027bc071027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 26257721649, 0, 26257721649, 145968000000, 23, 8020, 8020, 8020, false, '\xbc071027bc071027bc071027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 23584782721, 0, 23584782721, 145968000000, 25, 7370, 8020, 8020, false, '\x460a1027bc071027bc071027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 23584782721, 0, 23584782721, 145968000000, 26, 7370, 8020, 8020, false, '\x460a1027bc071027bc071027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 23238273240, 0, 23238273240, 143196000000, 27, 7250, 8020, 0, false, '\xbe0a1027bc07102700000000');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 195176228790, 0, 195176228790, 1083347884096, 28, 7250, 8020, 8020, false, '\xbe0a1027bc071027bc071027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 179054607341, 0, 179054607341, 996358878392, 29, 7606, 8020, 8020, false, '\x5a091027bc071027bc071027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 179054607341, 0, 179054607341, 996358878392, 30, 7606, 8020, 8020, false, '\x5a091027bc071027bc071027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 171937955550, 0, 171937955550, 940151884096, 31, 7250, 8020, 8020, false, '\xbe0a1027bc071027bc071027');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 20329986199, 0, 20329986199, 0, 32, 8016, 0, 0, false, '\xc00710270000000000000000');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 169114739348, 0, 169114739348, 0, 34, 7410, 0, 0, false, '\x1e0a10270000000000000000');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916480000, 169114739348, 0, 169114739348, 0, 35, 7410, 0, 0, false, '\x1e0a10270000000000000000');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 12242736457, 0, 12242736457, 97936000000, 1, 6124, 6124, 6124, false, '\x0000ec170000ec170000ec17');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 12242736457, 0, 12242736457, 97936000000, 2, 6124, 6124, 6124, false, '\x0000ec170000ec170000ec17');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 12242736457, 0, 12242736457, 97936000000, 3, 6124, 6124, 6124, false, '\x0000ec170000ec170000ec17');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 6200700, 0, 6200700, 49608000, 18, 6201, 6201, 6201, false, '\x000039180000391800003918');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 6200700, 0, 6200700, 49608000, 19, 6201, 6201, 6201, false, '\x000039180000391800003918');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 24824378694, 0, 24824378694, 0, 6, 6477, 0, 0, false, '\x00004d190000000000000000');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 220769822361, 0, 220769822361, 751244898920, 8, 6462, 6462, 6462, false, '\x00003e1900003e1900003e19');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 12596272499, 0, 12596272499, 100760000000, 10, 6477, 6477, 6477, false, '\x00004d1900004d1900004d19');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 12596272499, 0, 12596272499, 100760000000, 11, 6477, 6477, 6477, false, '\x00004d1900004d1900004d19');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 12596272499, 0, 12596272499, 100760000000, 12, 6477, 6477, 6477, false, '\x00004d1900004d1900004d19');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 60988736827, 0, 60988736827, 231142079244, 13, 6462, 6462, 6462, false, '\x00003e1900003e1900003e19');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 60988736827, 0, 60988736827, 231142079244, 14, 6462, 6462, 6462, false, '\x00003e1900003e1900003e19');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 60988736827, 0, 60988736827, 231142079244, 15, 6462, 6462, 6462, false, '\x00003e1900003e1900003e19');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 6201150, 0, 6201150, 49608000, 17, 6462, 6201, 6201, false, '\x00003e190000391800003918');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 355895868796, 0, 355895868796, 506520000000, 20, 6462, 6462, 6462, false, '\x00003e1900003e1900003e19');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 209063693688, 0, 209063693688, 506520000000, 21, 6462, 6462, 6462, false, '\x00003e1900003e1900003e19');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 209063693688, 0, 209063693688, 506520000000, 22, 6462, 6462, 6462, false, '\x00003e1900003e1900003e19');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 20801401740, 0, 20801401740, 114582000000, 23, 6462, 6462, 6462, false, '\x00003e1900003e1900003e19');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 20801401740, 0, 20801401740, 114582000000, 25, 6462, 6462, 6462, false, '\x00003e1900003e1900003e19');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 20801401740, 0, 20801401740, 114582000000, 26, 6462, 6462, 6462, false, '\x00003e1900003e1900003e19');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 20801401740, 0, 20801401740, 114582000000, 27, 6462, 6462, 0, false, '\x00003e1900003e1900000000');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 179490279688, 0, 179490279688, 865826898920, 28, 6462, 6462, 6434, false, '\x00003e1900003e1900002219');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 158688877948, 0, 158688877948, 751244898920, 29, 6462, 6462, 6462, false, '\x00003e1900003e1900003e19');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 158688877948, 0, 158688877948, 751244898920, 30, 6462, 6462, 6462, false, '\x00003e1900003e1900003e19');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 158688877948, 0, 158688877948, 751244898920, 31, 6462, 6462, 6434, false, '\x00003e1900003e1900002219');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 16309054609, 0, 16309054609, 0, 32, 6431, 0, 0, false, '\x00001f190000000000000000');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 146832175108, 0, 146832175108, 0, 34, 6434, 0, 0, false, '\x000022190000000000000000');
INSERT INTO public.usage_10s_1798912800 VALUES (1798916490000, 146832175108, 0, 146832175108, 0, 35, 6434, 0, 0, false, '\x000022190000000000000000');


--
-- Data for Name: usage_1d_1798848000; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 86451950, 0, 86451950, 688000000, 4, 44, 44, 0, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 1157482550, 0, 1157482550, 4230662500, 5, 50, 50, 0, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 179316288, 0, 179316288, 0, 7, 44, 0, 0, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 438387289, 0, 438387289, 0, 9, 44, 0, 0, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 228139613, 0, 228139613, 2528662500, 16, 45, 45, 0, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 127883799, 0, 127883799, 1014000000, 24, 45, 45, 0, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 97303608, 0, 97303608, 0, 33, 38, 0, 0, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 3, 0, 3, 0, 36, 45, 0, 0, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 31654525334, 0, 19411788877, 212872000000, 1, 14138, 13308, 13308, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 26610485492, 0, 14367749035, 212872000000, 2, 13308, 13308, 13308, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 26610485492, 0, 14367749035, 212872000000, 3, 13308, 13308, 13308, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 13645224, 0, 7444524, 109160000, 18, 13645, 13645, 13645, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 13645224, 0, 7444524, 109160000, 19, 13645, 13645, 13645, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 57342977128, 0, 32518598434, 0, 6, 14491, 0, 0, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 498067320819, 0, 277297498458, 1747603777312, 8, 14482, 14482, 14482, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 29122391763, 0, 16526119264, 221248000000, 10, 14491, 14011, 14011, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 27659179278, 0, 15062906779, 221248000000, 11, 14011, 14011, 14011, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 27659179278, 0, 15062906779, 221248000000, 12, 14011, 14011, 14011, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 136647381798, 0, 75658644971, 547150065718, 13, 14482, 14482, 14482, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 126450207580, 0, 65461470753, 547150065718, 14, 13774, 14482, 14482, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 126450207580, 0, 65461470753, 547150065718, 15, 13774, 14482, 14482, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 1467192168, 0, 1460991018, 109160000, 17, 14482, 13645, 13645, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 773319663996, 0, 417423795200, 1237520000000, 20, 14482, 14482, 14482, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 428254469099, 0, 219190775411, 1237520000000, 21, 14480, 14482, 14482, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 428254469099, 0, 219190775411, 1237520000000, 22, 14480, 14482, 14482, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 47059123389, 0, 26257721649, 260550000000, 23, 14482, 14482, 14482, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 44386184461, 0, 23584782721, 260550000000, 25, 13832, 14482, 14482, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 44386184461, 0, 23584782721, 260550000000, 26, 13832, 14482, 14482, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 44039674980, 0, 23238273240, 257778000000, 27, 13712, 14482, 0, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 374666508478, 0, 195176228790, 1949174783016, 28, 13712, 14482, 14454, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 337743485289, 0, 179054607341, 1747603777312, 29, 14068, 14482, 14482, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 337743485289, 0, 179054607341, 1747603777312, 30, 14068, 14482, 14482, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 330626833498, 0, 171937955550, 1691396783016, 31, 13712, 14482, 14454, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 36639040808, 0, 20329986199, 0, 32, 14447, 0, 0, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 315946914456, 0, 169114739348, 0, 34, 13844, 0, 0, false, NULL);
INSERT INTO public.usage_1d_1798848000 VALUES (1798848000000, 315946914456, 0, 169114739348, 0, 35, 13844, 0, 0, false, NULL);


--
-- Data for Name: usage_1h_1798848000; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 86451950, 0, 86451950, 688000000, 4, 44, 44, 0, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 1157482550, 0, 1157482550, 4230662500, 5, 50, 50, 0, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 179316288, 0, 179316288, 0, 7, 44, 0, 0, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 438387289, 0, 438387289, 0, 9, 44, 0, 0, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 228139613, 0, 228139613, 2528662500, 16, 45, 45, 0, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 127883799, 0, 127883799, 1014000000, 24, 45, 45, 0, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 97303608, 0, 97303608, 0, 33, 38, 0, 0, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 3, 0, 3, 0, 36, 45, 0, 0, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 31654525334, 0, 19411788877, 212872000000, 1, 14138, 13308, 13308, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 26610485492, 0, 14367749035, 212872000000, 2, 13308, 13308, 13308, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 26610485492, 0, 14367749035, 212872000000, 3, 13308, 13308, 13308, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 13645224, 0, 7444524, 109160000, 18, 13645, 13645, 13645, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 13645224, 0, 7444524, 109160000, 19, 13645, 13645, 13645, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 57342977128, 0, 32518598434, 0, 6, 14491, 0, 0, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 498067320819, 0, 277297498458, 1747603777312, 8, 14482, 14482, 14482, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 29122391763, 0, 16526119264, 221248000000, 10, 14491, 14011, 14011, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 27659179278, 0, 15062906779, 221248000000, 11, 14011, 14011, 14011, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 27659179278, 0, 15062906779, 221248000000, 12, 14011, 14011, 14011, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 136647381798, 0, 75658644971, 547150065718, 13, 14482, 14482, 14482, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 126450207580, 0, 65461470753, 547150065718, 14, 13774, 14482, 14482, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 126450207580, 0, 65461470753, 547150065718, 15, 13774, 14482, 14482, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 1467192168, 0, 1460991018, 109160000, 17, 14482, 13645, 13645, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 773319663996, 0, 417423795200, 1237520000000, 20, 14482, 14482, 14482, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 428254469099, 0, 219190775411, 1237520000000, 21, 14480, 14482, 14482, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 428254469099, 0, 219190775411, 1237520000000, 22, 14480, 14482, 14482, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 47059123389, 0, 26257721649, 260550000000, 23, 14482, 14482, 14482, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 44386184461, 0, 23584782721, 260550000000, 25, 13832, 14482, 14482, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 44386184461, 0, 23584782721, 260550000000, 26, 13832, 14482, 14482, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 44039674980, 0, 23238273240, 257778000000, 27, 13712, 14482, 0, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 374666508478, 0, 195176228790, 1949174783016, 28, 13712, 14482, 14454, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 337743485289, 0, 179054607341, 1747603777312, 29, 14068, 14482, 14482, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 337743485289, 0, 179054607341, 1747603777312, 30, 14068, 14482, 14482, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 330626833498, 0, 171937955550, 1691396783016, 31, 13712, 14482, 14454, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 36639040808, 0, 20329986199, 0, 32, 14447, 0, 0, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 315946914456, 0, 169114739348, 0, 34, 13844, 0, 0, false, NULL);
INSERT INTO public.usage_1h_1798848000 VALUES (1798916400000, 315946914456, 0, 169114739348, 0, 35, 13844, 0, 0, false, NULL);


--
-- Data for Name: usage_5m_1798848000; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 86451950, 0, 86451950, 688000000, 4, 44, 44, 0, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 1157482550, 0, 1157482550, 4230662500, 5, 50, 50, 0, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 179316288, 0, 179316288, 0, 7, 44, 0, 0, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 438387289, 0, 438387289, 0, 9, 44, 0, 0, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 228139613, 0, 228139613, 2528662500, 16, 45, 45, 0, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 127883799, 0, 127883799, 1014000000, 24, 45, 45, 0, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 97303608, 0, 97303608, 0, 33, 38, 0, 0, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 3, 0, 3, 0, 36, 45, 0, 0, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 31654525334, 0, 19411788877, 212872000000, 1, 14138, 13308, 13308, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 26610485492, 0, 14367749035, 212872000000, 2, 13308, 13308, 13308, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 26610485492, 0, 14367749035, 212872000000, 3, 13308, 13308, 13308, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 13645224, 0, 7444524, 109160000, 18, 13645, 13645, 13645, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 13645224, 0, 7444524, 109160000, 19, 13645, 13645, 13645, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 57342977128, 0, 32518598434, 0, 6, 14491, 0, 0, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 498067320819, 0, 277297498458, 1747603777312, 8, 14482, 14482, 14482, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 29122391763, 0, 16526119264, 221248000000, 10, 14491, 14011, 14011, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 27659179278, 0, 15062906779, 221248000000, 11, 14011, 14011, 14011, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 27659179278, 0, 15062906779, 221248000000, 12, 14011, 14011, 14011, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 136647381798, 0, 75658644971, 547150065718, 13, 14482, 14482, 14482, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 126450207580, 0, 65461470753, 547150065718, 14, 13774, 14482, 14482, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 126450207580, 0, 65461470753, 547150065718, 15, 13774, 14482, 14482, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 1467192168, 0, 1460991018, 109160000, 17, 14482, 13645, 13645, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 773319663996, 0, 417423795200, 1237520000000, 20, 14482, 14482, 14482, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 428254469099, 0, 219190775411, 1237520000000, 21, 14480, 14482, 14482, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 428254469099, 0, 219190775411, 1237520000000, 22, 14480, 14482, 14482, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 47059123389, 0, 26257721649, 260550000000, 23, 14482, 14482, 14482, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 44386184461, 0, 23584782721, 260550000000, 25, 13832, 14482, 14482, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 44386184461, 0, 23584782721, 260550000000, 26, 13832, 14482, 14482, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 44039674980, 0, 23238273240, 257778000000, 27, 13712, 14482, 0, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 374666508478, 0, 195176228790, 1949174783016, 28, 13712, 14482, 14454, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 337743485289, 0, 179054607341, 1747603777312, 29, 14068, 14482, 14482, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 337743485289, 0, 179054607341, 1747603777312, 30, 14068, 14482, 14482, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 330626833498, 0, 171937955550, 1691396783016, 31, 13712, 14482, 14454, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 36639040808, 0, 20329986199, 0, 32, 14447, 0, 0, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 315946914456, 0, 169114739348, 0, 34, 13844, 0, 0, false, NULL);
INSERT INTO public.usage_5m_1798848000 VALUES (1798916400000, 315946914456, 0, 169114739348, 0, 35, 13844, 0, 0, false, NULL);


--
-- Data for Name: usage_bookmarks; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.usage_bookmarks VALUES ('gpu-3', 1798916496201, 1798916512201, '\x81a201a401781a5158484a46414b504e50444e5a574b4446574d56424641564b43021b000000034f979246031a1dcd6500048ea60169616e616c7974696373041b00000004328ea974061a009f334c07821b000000034f979246f508821b0000000324b62344f5098200f4a80169616e616c79746963730269616e616c7974696373031a2ae16f02041b00000003fc31bc82061a009f334c07821b0000000324b62344f508821b0000000324b62344f5098200f4a80169616e616c79746963730264676f6e65031a2ae16f02041a0309484e061a00e44f4407821a026518c8f408821a026518c8f4098200f4a601666261636b7570041a5772025f06191f4007821b000000034f979246f508821b000000032d5191bdf509821b000000032d5191bdf5a801666261636b75700267747269636b6c65031a0d1adb6e041a00d035a806191f4007821b000000032d5191bdf508821b000000032d5191bdf509821b000000032d5191bdf5a601656261746368041b00000011ec8e0d6c061a02625a0007821b000000034f979246f508821b000000033cc2594df509821b000000033cc2594df5a80165626174636802656261746368031a0d1adb6e041b000000103f632d39061a02625a0007821b000000033cc2594df508821b000000033cc2594df509821b000000033cc2594df5a60165696e666572041b000000028611ea64061a005b8d8007821b000000034f979246f508821b00000003282d90fdf509821b00000003282d90fdf5a80165696e6665720264676f6e65031a2ae16f02041a01cbd294061a005b8d8007821a026518c8f408821a026518c8f4098200f4a80165696e6665720265696e666572031a0d1adb6e041b000000025e222d56061a005b8d8007821b00000003282d90fdf508821b00000003282d90fdf509821b00000003282d90fdf5a80165696e666572026775706c696e6b73031a2ae16f02041b0000000259340fc1061a005b8d8007821b00000003219ac102f508821b00000003219ac102f5098200f4a60165747261696e041b00000010a2102e13061a025317b807821b000000034f979246f508821b0000000336de36b7f509821b0000000336de36b7f5a80165747261696e0265747261696e031a0d1adb6e041b0000000fa755918c061a025317b807821b0000000336de36b7f508821b0000000336de36b7f509821a154375b5f4a80165747261696e026775706c696e6b73031a2ae16f02041b0000000f3d04d54b061a025317b807821b00000003219ac102f508821b00000003219ac102f509821b000000031b2d12caf5021b000001a2d7c75b49');
INSERT INTO public.usage_bookmarks VALUES ('store-1', 1798916496118, 1798916512118, '\x81a201a401781a3633364e5246343236354f53435932495a4a3550464b42334f56021b000000034a720b93031a1dcd65000489a6016866696e6574756e65041b00000003af9cba5e061a007a120007821b000000034a720b93f508821b0000000318e0f582f509821b0000000318e0f582f5a8016866696e6574756e65026d66696e6574756e653a736c6f77031a25bb8b9e041b0000000318e0f582061a007a120007821b0000000318e0f582f508821b0000000318e0f582f509821b0000000318e0f582f5a8016866696e6574756e650264676f6e65031a25bb8b9e041a02a2653a061a007a120007821a02a2653af408821a02a2653af4098200f4a5016773746f72616765041b0000000d59e8646807821b000000034a720b93f5088200f4098200f4a7016773746f726167650264676f6e65031a25bb8b9e041a0ab0264007821a02a2653af4088200f4098200f4a50165747261696e041b00000010afef4ff407821b000000034a720b93f5088200f4098200f4a70165747261696e0264676f6e65031a25bb8b9e041a0d5bd3a007821a02a2653af4088200f4098200f4a60165766964656f041b00000003595de7fc061a007a120007821b000000034a720b93f508821b000000032d686fa5f509821b000000032d686fa5f5a80165766964656f0265766964656f031a07f0e889041b000000032d687552061a007a120007821b000000032d686fa5f508821b000000032d686fa5f509821b000000032d686fa5f5021b000001a2d7c75af6');
INSERT INTO public.usage_bookmarks VALUES ('cloud-1', 1798916496124, 1798916512124, '\x81a201a401781a444e5a444149554f5434445135354d4947474658484d59574836021b000000034a9ca353031a1dcd65000485a6016866696e6574756e65041b00000003af24ff38061a007a120007821b000000034a9ca353f508821b00000003193ad2bdf509821b00000003193ad2bdf5a8016866696e6574756e65026d66696e6574756e653a736c6f77031a25ed8fc2041b00000003193ad372061a007a120007821b00000003193ad2bdf508821b00000003193ad2bdf509821b00000003193ad2bdf5a8016866696e6574756e650264676f6e65031a25ed8fc2041a0284c1b4061a007a120007821a0284c35df408821a0284c35df4098200f4a50165747261696e041b00000010b0b7875d07821b000000034a9ca353f5088200f4098200f4a70165747261696e0264676f6e65031a25ed8fc2041a0cc56eb907821a0284c35df4088200f4098200f4021b000001a2d7c75afc');
INSERT INTO public.usage_bookmarks VALUES ('gpu-2', 1798916496386, 1798916512386, '\x81a201a401781a5349524f474a334a4337515257364f503349474c4b4136524a44021b000000035ac4f40f031a1dcd6500048ca60169616e616c7974696373041b000000101de73e55061a0168dec607821b000000035ac4f40ff508821a821f7f6cf409821a65217a24f4a80169616e616c79746963730269616e616c7974696373031a184abe9d041b0000000f4366eb27061a0168dec607821b000000032f9d89f9f508821a821f7f6cf409821a65217a24f4a80169616e616c79746963730264676f6e65031a184abe9d041a04d47970061a00e44f4407821a0294cec8f408821a0294cec8f4098200f4a601656261746368041b000000443e515836061a02625a0007821b000000035ac4f40ff508821a9a4ee967f409821a9a4ee967f4a70165626174636802656261746368041b000000428e48d8bd061a02625a0007821b0000000347ccf3f4f508821a9a4ee967f409821a9a4ee967f4a60165696e666572041b000000034c62d00a061a005b8d8007821b000000035ac4f40ff508821a8685c8faf409821a8685c8faf4a80165696e6665720264676f6e65031a184abe9d041a01efd44f061a005b8d8007821a0294cec8f408821a0294cec8f4098200f4a80165696e6665720265696e666572031a184abe9d041b000000032515952c061a005b8d8007821b000000033403d387f508821a8685c8faf409821a8685c8faf4a80165696e666572026775706c696e6b73031a184abe9d041b000000031fb9514d061a005b8d8007821b000000032cde2520f508821a7f601a93f4098200f4a60165747261696e041b0000001faf7c05ec061a02625a0007821b000000035ac4f40ff508821a93f11cd2f409821a76f3178af4a80165747261696e0265747261696e031a184abe9d041b0000001eaea35fe6061a02625a0007821b00000003416f275ff508821a93f11cd2f409821a6df33646f4a80165747261696e026775706c696e6b73031a184abe9d041b0000001e47ce9fe0061a02625a0007821b000000032cde2520f508821a7f601a93f409821a0294cec8f4021b000001a2d7c75c02');
INSERT INTO public.usage_bookmarks VALUES ('old-1', 1798916496431, 1798916512431, '\x81a201a401781a4a434b544248543233595756354e45484154415555594e545a58021b000000035d23806d031a1dcd65000482a501666c6567616379041b0000000887db652807821b000000035d23806df5088200f4098200f4a701666c65676163790264676f6e65031a1ac11da9041a05ccbc3807821a024972d5f4088200f4098200f4021b000001a2d7c75c2f');
INSERT INTO public.usage_bookmarks VALUES ('gpu-4', 1798916496434, 1798916512434, '\x81a201a401781a4445344543584c3758335449345947334f464a58505535573648021b000000035d7c831e031a1dcd6500048da60169616e616c7974696373041ada6f3764061a00204c3607821b000000035d7c831ef508821b00000003336ef364f5098200f4a80169616e616c79746963730269616e616c7974696373031a1b188482041acfc58d88061a00204c3607821b00000003336ef364f508821b00000003336ef364f5098200f4a80169616e616c79746963730264676f6e65031a1b188482041a009f48aa061a00e44f4407821a027434cef408821a027434cef4098200f4a601656261746368041b0000004ba2008dce061a02625a0007821b000000035d7c831ef508821a11463a61f409821a11463a61f4a70165626174636802656261746368041a61e76afa061a02625a0007821a11463a61f408821a11463a61f409821a11463a61f4a70165626174636802666578656d7074031a1b188482041b000000498fe7529807821b0000000339465aa2f5088200f4098200f4a60165696e666572041b00000002907d1a44061a005b8d8007821b000000035d7c831ef508821b00000003363185e3f509821b00000003363185e3f5a80165696e6665720264676f6e65031a1b188482041a01d726b6061a005b8d8007821a027434cef408821a027434cef4098200f4a80165696e6665720265696e666572031a1b188482041b0000000268a52289061a005b8d8007821b00000003363185e3f508821b00000003363185e3f509821b00000003363185e3f5a80165696e666572026775706c696e6b73031a1b188482041b00000002635b4cce061a005b8d8007821b000000032f246945f508821b000000032f246945f5098200f4a60165747261696e041b00000010edc8cc26061a025317b807821b000000035d7c831ef508821b000000034467bcd9f509821b000000034467bcd9f5a70165747261696e0265747261696e041b0000000ff01f4ea8061a025317b807821b000000034467bcd9f508821b000000034467bcd9f509821a15435394f4a80165747261696e026775706c696e6b73031a1b188482041b0000000f85d14d7c061a025317b807821b000000032f246945f508821b000000032f246945f509821b000000032f246945f5021b000001a2d7c75c32');
INSERT INTO public.usage_bookmarks VALUES ('gpu-1', 1798916496462, 1798916512462, '\x81a201a401781a4457504a4459364a49594252575137573242574e524e5a574352021b000000035f5b67af031a1dcd6500048ea60169616e616c7974696373041b0000000aa5ec73f9061a0168dec607821b000000035f5b67aff508821b0000000334b0104bf509821b00000003170455c7f5a80169616e616c79746963730269616e616c7974696373031a1cea673f041b0000000961a6d62b061a0168dec607821b0000000334b0104bf508821b0000000334b0104bf509821b00000003170455c7f5a80169616e616c79746963730264676f6e65031a1cea673f041a051c17f5061a00e44f4407821a02bb67e5f408821a02bb67e5f4098200f4a501666261636b7570041a0001910907821b000000035f5b67aff5088200f4098200f4a701666261636b75700264676f6e65031a1cea673f040307821a02bb67e5f4088200f4098200f4a601656261746368041b000000124091ae0c061a02625a0007821b000000035f5b67aff508821b000000034bf4e087f509821b000000034bf4e087f5a70165626174636802656261746368041b0000001086612afb061a02625a0007821b000000034bf4e087f508821b000000034bf4e087f509821b000000034bf4e087f5a60165696e666572041b0000000291ff680b061a005b8d8007821b000000035f5b67aff508821b0000000337ae10dbf509821b0000000337ae10dbf5a80165696e6665720264676f6e65031a1cea673f041a020c8c7e061a005b8d8007821a02bb67e5f408821a02bb67e5f4098200f4a80165696e6665720265696e666572031a1cea673f041b0000000269c28802061a005b8d8007821b0000000337ae10dbf508821b0000000337ae10dbf509821b0000000337ae10dbf5a80165696e666572026775706c696e6b73031a1cea673f041b0000000264af6e88061a005b8d8007821b0000000330e9eabcf508821b0000000330e9eabcf5098200f4a60165747261696e041b000000115724587d061a02625a0007821b000000035f5b67aff508821b0000000346aad08ff509821b0000000346aad08ff5a70165747261696e0265747261696e041b000000105cfc594f061a02625a0007821b0000000346aad08ff508821b0000000346aad08ff509821b000000033a42e11bf5a80165747261696e026775706c696e6b73031a1cea673f041b0000000ff04059b3061a02625a0007821b0000000330e9eabcf508821b0000000330e9eabcf509821a0c67ef74f4021b000001a2d7c75c4e');
INSERT INTO public.usage_bookmarks VALUES ('media-1', 1798916496477, 1798916512477, '\x81a201a401781a4f565a4b504e33344d4856454b594658464b4c47544953485932021b000000035fc475b2031a1dcd65000484a4016773746f7261676507821b000000035fc475b2f5088200f4098200f4a6016773746f726167650264676f6e65031a1d4011a707821a026dd5fbf4088200f4098200f4a60165766964656f041b000000036e7686d7061a007a120007821b000000035fc475b2f508821b0000000343351c9af509821b0000000343351c9af5a70165766964656f0265766964656f041b0000000343351fbc061a007a120007821b0000000343351c9af508821b0000000343351c9af509821b0000000343351c9af5021b000001a2d7c75c5d');


--
-- Data for Name: usage_series; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (6, 'storage', '', 'store-1', 1798916501354, 57342977128, 0);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (8, 'train', '', 'store-1', 1798916501354, 498067320819, 14482);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (10, 'video', '', 'store-1', 1798916501354, 29122391763, 14011);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (4, 'finetune', 'gone', 'store-1', 1798916486912, 86451950, 0);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (5, '*', 'gone', 'store-1', 1798916486912, 1157482550, 0);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (11, 'video', 'video', 'store-1', 1798916501354, 27659179278, 14011);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (7, 'storage', 'gone', 'store-1', 1798916486912, 179316288, 0);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (12, '*', 'video', 'store-1', 1798916501354, 27659179278, 14011);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (9, 'train', 'gone', 'store-1', 1798916486912, 438387289, 0);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (13, 'analytics', '', 'gpu-3', 1798916501354, 136647381798, 14482);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (14, 'analytics', 'analytics', 'gpu-3', 1798916501354, 126450207580, 14482);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (15, '*', 'analytics', 'gpu-3', 1798916501354, 126450207580, 14482);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (17, 'backup', '', 'gpu-3', 1798916501354, 1467192168, 13645);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (20, 'batch', '', 'gpu-3', 1798916501354, 773319663996, 14482);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (21, 'batch', 'batch', 'gpu-3', 1798916501354, 428254469099, 14482);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (16, 'analytics', 'gone', 'gpu-3', 1798916486912, 228139613, 0);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (22, '*', 'batch', 'gpu-3', 1798916501354, 428254469099, 14482);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (23, 'infer', '', 'gpu-3', 1798916501354, 47059123389, 14482);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (25, 'infer', 'infer', 'gpu-3', 1798916501354, 44386184461, 14482);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (26, '*', 'infer', 'gpu-3', 1798916501354, 44386184461, 14482);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (27, 'infer', 'uplinks', 'gpu-3', 1798916501354, 44039674980, 0);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (28, '*', 'uplinks', 'gpu-3', 1798916501354, 374666508478, 14454);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (29, 'train', 'train', 'gpu-3', 1798916501354, 337743485289, 14482);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (24, 'infer', 'gone', 'gpu-3', 1798916486912, 127883799, 0);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (30, '*', 'train', 'gpu-3', 1798916501354, 337743485289, 14482);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (31, 'train', 'uplinks', 'gpu-3', 1798916501354, 330626833498, 14454);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (32, 'legacy', '', 'old-1', 1798916501354, 36639040808, 0);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (34, 'batch', 'exempt', 'gpu-4', 1798916501354, 315946914456, 0);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (35, '*', 'exempt', 'gpu-4', 1798916501354, 315946914456, 0);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (33, 'legacy', 'gone', 'old-1', 1798916486912, 97303608, 0);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (36, 'backup', 'gone', 'gpu-1', 1798916486912, 3, 0);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (1, 'finetune', '', 'store-1', 1798916496341, 31654525334, 13308);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (2, 'finetune', 'finetune:slow', 'store-1', 1798916496341, 26610485492, 13308);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (3, '*', 'finetune:slow', 'store-1', 1798916496341, 26610485492, 13308);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (18, 'backup', 'trickle', 'gpu-3', 1798916496341, 13645224, 13645);
INSERT INTO public.usage_series OVERRIDING SYSTEM VALUE VALUES (19, '*', 'trickle', 'gpu-3', 1798916496341, 13645224, 13645);


--
-- Name: audit_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.audit_id_seq', 29, true);


--
-- Name: event_ids; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.event_ids', 28, true);


--
-- Name: usage_series_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.usage_series_id_seq', 36, true);


--
-- Name: audit audit_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);


--
-- Name: clock clock_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.clock
    ADD CONSTRAINT clock_pkey PRIMARY KEY (only_row);


--
-- Name: device_counter_names device_counter_names_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.device_counter_names
    ADD CONSTRAINT device_counter_names_pkey PRIMARY KEY (host, device);


--
-- Name: device_counters device_counters_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.device_counters
    ADD CONSTRAINT device_counters_pkey PRIMARY KEY (host, device);


--
-- Name: device_qps device_qps_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.device_qps
    ADD CONSTRAINT device_qps_pkey PRIMARY KEY (host, device);


--
-- Name: device_rosters device_rosters_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.device_rosters
    ADD CONSTRAINT device_rosters_pkey PRIMARY KEY (host, device);


--
-- Name: device_traffic device_traffic_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.device_traffic
    ADD CONSTRAINT device_traffic_pkey PRIMARY KEY (host, device);


--
-- Name: devices devices_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.devices
    ADD CONSTRAINT devices_pkey PRIMARY KEY (host, name);


--
-- Name: event_memos event_memos_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.event_memos
    ADD CONSTRAINT event_memos_pkey PRIMARY KEY (policy, host, device, finding);


--
-- Name: history_locks history_locks_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.history_locks
    ADD CONSTRAINT history_locks_pkey PRIMARY KEY (name);


--
-- Name: hosts hosts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.hosts
    ADD CONSTRAINT hosts_pkey PRIMARY KEY (name);


--
-- Name: incarnation incarnation_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.incarnation
    ADD CONSTRAINT incarnation_pkey PRIMARY KEY (only_row);


--
-- Name: intent intent_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.intent
    ADD CONSTRAINT intent_pkey PRIMARY KEY (only_row);


--
-- Name: passbooks passbooks_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.passbooks
    ADD CONSTRAINT passbooks_pkey PRIMARY KEY (host);


--
-- Name: policies policies_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.policies
    ADD CONSTRAINT policies_pkey PRIMARY KEY (name);


--
-- Name: policy_revisions policy_revisions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.policy_revisions
    ADD CONSTRAINT policy_revisions_pkey PRIMARY KEY (name, revision);


--
-- Name: schema_migrations schema_migrations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.schema_migrations
    ADD CONSTRAINT schema_migrations_pkey PRIMARY KEY (version);


--
-- Name: sessions sessions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (id_sha256);


--
-- Name: tokens tokens_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (name);


--
-- Name: tokens tokens_sha256_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_sha256_key UNIQUE (sha256);


--
-- Name: usage_bookmarks usage_bookmarks_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.usage_bookmarks
    ADD CONSTRAINT usage_bookmarks_pkey PRIMARY KEY (host);


--
-- Name: usage_series usage_series_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.usage_series
    ADD CONSTRAINT usage_series_pkey PRIMARY KEY (id);


--
-- Name: usage_series usage_series_tenant_policy_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.usage_series
    ADD CONSTRAINT usage_series_tenant_policy_key UNIQUE (tenant, policy);


--
-- Name: audit_resource_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_resource_idx ON public.audit USING btree (resource, id);


--
-- Name: audit_time_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX audit_time_idx ON public.audit USING btree ("time");


--
-- Name: device_rosters_tick_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX device_rosters_tick_idx ON public.device_rosters USING btree (tick);


--
-- Name: devices_tick_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX devices_tick_idx ON public.devices USING btree (tick);


--
-- Name: events_1798848000_start_id_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX events_1798848000_start_id_idx ON public.events_1798848000 USING btree (start, id);


--
-- Name: hosts_tick_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX hosts_tick_idx ON public.hosts USING btree (tick);


--
-- Name: sessions_expires_at_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX sessions_expires_at_idx ON public.sessions USING btree (expires_at);


--
-- Name: sessions_token_name_expires_at_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX sessions_token_name_expires_at_idx ON public.sessions USING btree (token_name, expires_at);


--
-- Name: usage_10s_1798912800_start_series_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX usage_10s_1798912800_start_series_idx ON public.usage_10s_1798912800 USING btree (start, series);


--
-- Name: usage_1d_1798848000_start_series_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX usage_1d_1798848000_start_series_idx ON public.usage_1d_1798848000 USING btree (start, series);


--
-- Name: usage_1h_1798848000_start_series_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX usage_1h_1798848000_start_series_idx ON public.usage_1h_1798848000 USING btree (start, series);


--
-- Name: usage_5m_1798848000_start_series_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX usage_5m_1798848000_start_series_idx ON public.usage_5m_1798848000 USING btree (start, series);


--
-- Name: device_counter_names device_counter_names_host_device_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.device_counter_names
    ADD CONSTRAINT device_counter_names_host_device_fkey FOREIGN KEY (host, device) REFERENCES public.devices(host, name) ON DELETE CASCADE;


--
-- Name: device_counters device_counters_host_device_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.device_counters
    ADD CONSTRAINT device_counters_host_device_fkey FOREIGN KEY (host, device) REFERENCES public.devices(host, name) ON DELETE CASCADE;


--
-- Name: device_qps device_qps_host_device_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.device_qps
    ADD CONSTRAINT device_qps_host_device_fkey FOREIGN KEY (host, device) REFERENCES public.devices(host, name) ON DELETE CASCADE;


--
-- Name: device_rosters device_rosters_host_device_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.device_rosters
    ADD CONSTRAINT device_rosters_host_device_fkey FOREIGN KEY (host, device) REFERENCES public.devices(host, name) ON DELETE CASCADE;


--
-- Name: device_traffic device_traffic_host_device_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.device_traffic
    ADD CONSTRAINT device_traffic_host_device_fkey FOREIGN KEY (host, device) REFERENCES public.devices(host, name) ON DELETE CASCADE;


--
-- Name: devices devices_host_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.devices
    ADD CONSTRAINT devices_host_fkey FOREIGN KEY (host) REFERENCES public.hosts(name) ON DELETE CASCADE;


--
-- Name: passbooks passbooks_host_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.passbooks
    ADD CONSTRAINT passbooks_host_fkey FOREIGN KEY (host) REFERENCES public.hosts(name) ON DELETE CASCADE;


--
-- PostgreSQL database dump complete
--


