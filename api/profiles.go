package api

import (
	"github.com/go-chi/chi/v5"

	"qpacer/internal/plumbing/httpx"
)

// listProfiles serves the index of Go's profiler.
//
//	@Summary		List this replica's profiles
//	@Description	The page of Go's net/http/pprof. It needs an admin.
//	@Tags			operations
//	@Security		BearerAuth
//	@Produce		html
//	@Success		200					{string}	string
//	@Failure		400,401,403,429,503	{object}	wire.Problem
//	@Router			/debug/pprof/ [get]
func listProfiles(c *call) error { return httpx.Profile(c.w, c.r, "") }

// getProfile serves Go's profiler.
//
//	@Summary		Profile this replica
//	@Description	In the form that go tool pprof reads. It needs an admin. A CPU profile labels the replica's loops by name.
//	@Tags			operations
//	@Security		BearerAuth
//	@Produce		octet-stream,plain
//	@Param			profile	path		string	true	"profile for the CPU, or heap, allocs, goroutine or trace"	example(heap)
//	@Param			seconds	query		integer	false	"How long to watch. A CPU profile takes 30 by default"		minimum(1)	maximum(300)
//	@Param			debug	query		integer	false	"1 or 2 for text"											minimum(0)	maximum(2)
//	@Param			gc		query		integer	false	"1 to collect garbage before a heap profile"				minimum(0)	maximum(1)
//	@Success		200		{string}	string
//	@Failure		400,401,403,429,503	{object}	wire.Problem
//	@Router			/debug/pprof/{profile} [get]
func getProfile(c *call) error { return httpx.Profile(c.w, c.r, chi.URLParam(c.r, "profile")) }
