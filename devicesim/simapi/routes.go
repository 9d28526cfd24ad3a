package simapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strconv"

	"github.com/go-chi/chi/v5"

	"qpacer/devicesim"
	"qpacer/internal/plumbing/httpx"
	"qpacer/openapi"
	"qpacer/rdma"
	"qpacer/wire"
)

// Handler serves the simulator's routes, its health checks and its Swagger UI.
func (s *Simulator) Handler() http.Handler {
	r := httpx.NewRouter()
	r.Method(http.MethodGet, "/", http.RedirectHandler("/swagger/index.html", http.StatusFound))
	r.Method(http.MethodGet, "/healthz", httpx.Handler(health))
	r.Method(http.MethodGet, "/readyz", httpx.Handler(health))
	r.Mount("/swagger", httpx.SwaggerUI(openapi.Simulator))

	const device = "/sim/v1/hosts/{host}/devices/{device}"
	routes := map[string]httpx.Handler{
		"GET /debug/pprof/{profile}":           getProfile,
		"GET /sim/v1/devices":                  s.listDevices,
		"GET /sim/v1/qps":                      s.listFleetQPs,
		"POST /sim/v1/nvme-connections":        s.connectNVMe,
		"GET " + device + "/qps":               s.listQPs,
		"POST " + device + "/qps":              s.onDevice(s.postQP),
		"GET " + device + "/qps/{qpn}":         s.onQP(getQP),
		"PATCH " + device + "/qps/{qpn}":       s.onQP(s.patchQP),
		"DELETE " + device + "/qps/{qpn}":      s.onQP(s.deleteQP),
		"POST " + device + "/qps/{qpn}/modify": s.onQP(s.modifyQP),
		"GET " + device + "/qps/{qpn}/debugfs": s.onQP(getDebugfs),
		"GET " + device + "/counters":          s.onDevice(getCounters),
		"POST " + device + "/admin":            s.onDevice(s.submitAdmin),
		"POST " + device + "/faults":           s.onDevice(s.injectFault),
		"DELETE " + device + "/faults":         s.onDevice(s.clearFaults),
	}
	for pattern, handler := range routes {
		r.Handle(pattern, s.authenticated(handler))
	}
	return r
}

// authenticated serves a route only to callers with the simulator's token.
func (s *Simulator) authenticated(next httpx.Handler) httpx.Handler {
	// Digests have one length, so the comparison does not give away the token's.
	want := sha256.Sum256([]byte(s.token))
	return func(w http.ResponseWriter, r *http.Request) error {
		token, err := httpx.BearerToken(r)
		if err != nil {
			return err
		}
		got := sha256.Sum256([]byte(token))
		if subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			return wire.Unauthenticated.Errorf("the token is wrong: send the one that the simulator was started with")
		}
		return next(w, r)
	}
}

func (s *Simulator) pathDevice(r *http.Request) (*devicesim.Device, error) {
	return s.device(chi.URLParam(r, "host"), chi.URLParam(r, "device"))
}

// onDevice serves a route that names a device and takes no query parameters.
func (s *Simulator) onDevice(next func(http.ResponseWriter, *http.Request, *devicesim.Device) error) httpx.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := httpx.ParseQuery(r).Err(); err != nil {
			return err
		}
		device, err := s.pathDevice(r)
		if err != nil {
			return err
		}
		return next(w, r, device)
	}
}

// onQP serves a route that names a QP, which must exist.
func (s *Simulator) onQP(next func(http.ResponseWriter, *http.Request, devicesim.Endpoint) error) httpx.Handler {
	return s.onDevice(func(w http.ResponseWriter, r *http.Request, device *devicesim.Device) error {
		qpn, err := strconv.ParseUint(chi.URLParam(r, "qpn"), 10, 32)
		if err != nil {
			return wire.InvalidRequest.Fieldf("qpn", "%.40q is not a QP number: give a whole number in decimal", chi.URLParam(r, "qpn"))
		}
		at := devicesim.Endpoint{Device: device, QPN: uint32(qpn)}
		if _, exists := device.QP(at.QPN); !exists {
			return refusal(at, rdma.ENOENT)
		}
		return next(w, r, at)
	})
}

// health answers probes.
//
//	@Summary		Check the simulator
//	@Description	Answers once the fleet is built, whether or not its agents have reached a server. It needs no token.
//	@Tags			health
//	@Success		200	{object}	wire.Health
//	@Router			/healthz [get]
//	@Router			/readyz [get]
func health(w http.ResponseWriter, _ *http.Request) error {
	return httpx.JSON(w, http.StatusOK, wire.Health{Status: "ok"})
}

// getProfile serves Go's profiles.
//
//	@Summary		Profile the simulator
//	@Description	In the form that go tool pprof reads. It covers the hosts' agents too.
//	@Tags			health
//	@Security		BearerAuth
//	@Produce		octet-stream
//	@Param			profile	path		string	true	"profile for the CPU, or heap, allocs, goroutine or trace"	example(heap)
//	@Param			seconds	query		integer	false	"How long to watch. A CPU profile takes 30 by default"		minimum(1)	maximum(300)
//	@Success		200		{string}	string
//	@Failure		400,401,429	{object}	wire.Problem
//	@Router			/debug/pprof/{profile} [get]
func getProfile(w http.ResponseWriter, r *http.Request) error {
	return httpx.Profile(w, r, chi.URLParam(r, "profile"))
}
