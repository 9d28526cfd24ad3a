package api

import (
	"crypto/sha256"
	"log/slog"
	"net/http"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/httprate"

	"qpacer/control"
	"qpacer/control/hostlink"
	"qpacer/control/intent"
	"qpacer/control/mirror"
	"qpacer/control/past"
	"qpacer/control/query"
	"qpacer/internal/plumbing/httpx"
	"qpacer/openapi"
	"qpacer/store"
	"qpacer/wire"
)

// server holds what the handlers share.
type server struct {
	replica *control.Replica
	mirror  *mirror.Mirror
	hosts   *hostlink.Server
	intent  *intent.Intent
	queries *query.Queries
	history *past.History
	// store serves the reads that need no decision.
	store *store.Store
	log   *slog.Logger
	// adminHash is the hash of the replica's own admin token, which is not stored.
	adminHash [sha256.Size]byte
	// wrongTokens counts failed sign-ins by address, and tenantWrites counts writes by tenant.
	wrongTokens  *httprate.RateLimiter
	tenantWrites *httprate.RateLimiter
	metrics      *metrics
}

// New returns the control plane's routes. adminToken is accepted beside the stored tokens.
func New(replica *control.Replica, db *store.Store, adminToken string, log *slog.Logger) *chi.Mux {
	s := &server{
		replica:      replica,
		mirror:       replica.Mirror,
		hosts:        replica.Hosts,
		intent:       replica.Intent,
		queries:      replica.Queries,
		history:      replica.History,
		store:        db,
		log:          log,
		adminHash:    sha256.Sum256([]byte(adminToken)),
		wrongTokens:  perMinute(maxFailedSignIns),
		tenantWrites: perMinute(maxTenantWrites),
		metrics:      newMetrics(),
	}

	r := httpx.NewRouter()
	r.Use(s.observe)
	r.Handle("GET /healthz", httpx.Handler(health))
	r.Handle("GET /readyz", s.hideCauses(s.ready))
	r.Mount("/swagger", httpx.SwaggerUI(openapi.Control))
	for _, route := range s.routes() {
		guarded := s.guard(route.access, route.handle)
		r.Handle(route.pattern, s.hideCauses(guarded))
	}
	return r
}

// route is a method and a path that need a token, with who may call it and what answers.
type route struct {
	pattern string
	access  access
	handle  func(*call) error
}

func (s *server) routes() []route {
	const (
		host   = "/v1/hosts/{host}"
		device = host + "/devices/{device}"
	)
	var (
		read       = access{role: wire.Viewer}
		readOwn    = access{role: wire.Viewer, tenants: true}
		write      = access{role: wire.Operator, dryRuns: true}
		writeOwn   = access{role: wire.Operator, dryRuns: true, tenants: true}
		remove     = access{role: wire.Operator}
		administer = access{role: wire.Admin}
		connect    = access{role: wire.Agent}
	)

	return []route{
		{"GET /v1/policies", readOwn, s.listPolicies},
		{"GET /v1/policies/{name}", readOwn, s.getPolicy},
		{"PUT /v1/policies/{name}", writeOwn, s.putPolicy},
		{"PATCH /v1/policies/{name}", writeOwn, s.patchPolicy},
		{"DELETE /v1/policies/{name}", writeOwn, s.deletePolicy},
		{"GET /v1/policies/{name}/groups", readOwn, s.listGroups},
		{"GET /v1/policies/{name}/pools", readOwn, s.listPools},
		{"GET /v1/policies/{name}/grants", readOwn, s.listGrants},
		{"GET /v1/policies/{name}/holders", readOwn, s.listHolders},
		{"GET /v1/policies/{name}/revisions", readOwn, s.listRevisions},
		{"POST /v1/policies/{name}/rollback", writeOwn, s.rollback},
		{"POST /v1/apply", writeOwn, s.apply},

		{"GET /v1/qps", readOwn, s.listQPs},
		{"GET /v1/usage", readOwn, s.usage},
		{"GET " + device + "/qps", readOwn, s.listDeviceQPs},
		{"GET " + device + "/qps/{qpn}", readOwn, s.getQP},
		{"GET " + device + "/qps/{qpn}/explain", readOwn, s.explain},

		{"GET /v1/fleet", readOwn, s.getFleet},
		{"GET /v1/findings", read, s.listFindings},
		{"GET /v1/hosts", read, s.listHosts},
		{"GET " + host, read, s.getHost},
		{"PATCH " + host, write, s.patchHost},
		{"DELETE " + host, remove, s.deleteHost},
		{"POST " + host + "/import", write, s.importHost},
		{"GET /v1/devices", read, s.listDevices},
		{"GET " + device, read, s.getDevice},
		{"PUT " + device, write, s.declareDevice},
		{"PATCH " + device, write, s.patchDevice},
		{"DELETE " + device, remove, s.deleteDevice},
		{"GET " + device + "/counters", read, s.getCounters},
		{"GET /v1/nvme/queue-depth", read, s.queueDepth},

		{"GET /v1/history", readOwn, s.getHistory},
		{"GET /v1/events", readOwn, s.listEvents},

		{"GET /v1/whoami", readOwn, s.whoami},
		{"GET /v1/tokens", administer, s.listTokens},
		{"POST /v1/tokens", administer, s.createToken},
		{"DELETE /v1/tokens/{name}", administer, s.deleteToken},
		{"GET /v1/audit", administer, s.listAudit},

		{"GET /metrics", read, limitConcurrency(maxScrapes, s.scrape)},
		{"GET /debug/pprof/", administer, listProfiles},
		{"GET /debug/pprof/{profile}", administer, getProfile},
		{"GET " + host + "/stream", connect, s.stream},
	}
}

// health answers as long as the process does.
//
//	@Summary		Is the process alive?
//	@Description	It needs no token and does not touch the database.
//	@Tags			operations
//	@Success		200	{object}	wire.Health
//	@Router			/healthz [get]
func health(w http.ResponseWriter, _ *http.Request) error {
	return httpx.JSON(w, http.StatusOK, wire.Health{Status: "ok"})
}

// ready answers while the replica can serve.
//
//	@Summary		Can this replica serve?
//	@Description	It needs no token, and fails while the database is away or cannot store the hosts' reports, or the replica is shutting down.
//	@Tags			operations
//	@Success		200	{object}	wire.Health
//	@Failure		503	{object}	wire.Problem
//	@Router			/readyz [get]
func (s *server) ready(w http.ResponseWriter, r *http.Request) error {
	if err := s.replica.Ready(r.Context()); err != nil {
		return err
	}
	return health(w, r)
}
