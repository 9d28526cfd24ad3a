package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"qpacer/api"
	"qpacer/control"
	"qpacer/internal/plumbing/httpx"
	"qpacer/internal/plumbing/loop"
	"qpacer/internal/plumbing/postgres"
	"qpacer/store"
	"qpacer/web"
	"qpacer/wire"
)

// databaseWait is how long a starting server waits for a database that may be starting too.
const databaseWait = 10 * time.Second

// ServerConfig is what qpacer serve takes.
type ServerConfig struct {
	Endpoint
	// DatabaseURL may be "", for a private PostgreSQL in DataDir.
	DatabaseURL string
	DataDir     string
	// AdminToken may be "", for the one kept in DataDir.
	AdminToken string
	Timing     control.Timing
	Log        *slog.Logger
	// warmedUp, if set, fails /readyz until it is closed.
	warmedUp <-chan struct{}
}

// Server is a running replica.
type Server struct {
	URL, AdminToken string
	// DatabaseURL is the private PostgreSQL's, if none was given.
	DatabaseURL string
	replica     *control.Replica
	started     stack
}

// StartServer migrates the database and starts serving. ctx bounds the start only.
func StartServer(ctx context.Context, config ServerConfig) (_ *Server, err error) {
	s := &Server{AdminToken: config.AdminToken}
	defer s.started.unwindOn(&err)
	socket, err := config.listen()
	if err != nil {
		return nil, err
	}
	s.started.push(socket.shutdown)

	db, err := s.openDatabase(ctx, config)
	if err != nil {
		return nil, err
	}
	if s.AdminToken == "" {
		s.AdminToken, err = ensureAdminToken(config.DataDir)
		if err != nil {
			return nil, fmt.Errorf("keep an admin token in the data directory: %w: pass --data-dir, or set QPACER_ADMIN_TOKEN", err)
		}
		config.Log.Info(`the admin token is in a file, which "qpacer token show" prints`, "file", adminTokenPath(config.DataDir))
	}

	s.replica = control.New(db, config.Timing, config.Log)
	s.started.run(s.replica.Run)
	if _, err := s.replica.Mirror.Fresh(ctx); err != nil {
		return nil, err
	}

	routes := api.New(s.replica, db, s.AdminToken, config.Log)
	socket.serve(config.handler(routes, db), config.Log)
	// The socket is pushed again, so that requests finish while the replica and the database still run.
	s.started.push(socket.shutdown)
	s.started.push(s.replica.Drain)
	s.URL = socket.url()
	config.Log.Info("serving", "url", s.URL)
	return s, nil
}

// Stop lets the hosts fail over and requests finish, and then stops all else.
func (s *Server) Stop() { s.started.unwind() }

// handler sends the dashboard's paths to the dashboard, and all others to the API's routes.
func (c ServerConfig) handler(routes http.Handler, sessions web.Sessions) http.Handler {
	dashboard := web.New(routes, sessions)
	return httpx.Handler(func(w http.ResponseWriter, r *http.Request) error {
		if web.Serves(r.URL.Path) {
			dashboard.ServeHTTP(w, r)
			return nil
		}
		if c.warmedUp != nil && r.URL.Path == "/readyz" {
			select {
			case <-c.warmedUp:
			default:
				return wire.Unavailable.Errorf("the demo's fleet is still starting: try again shortly")
			}
		}
		routes.ServeHTTP(w, r)
		return nil
	})
}

// openDatabase starts the private PostgreSQL if no other is given, and returns the migrated database.
func (s *Server) openDatabase(ctx context.Context, config ServerConfig) (*store.Store, error) {
	s.DatabaseURL = config.DatabaseURL
	if s.DatabaseURL == "" {
		private, err := postgres.Start(ctx, config.DataDir)
		if err != nil {
			return nil, err
		}
		s.started.push(func() {
			if err := private.Stop(); err != nil {
				config.Log.Error("stop the private PostgreSQL", "error", err)
			}
		})
		s.started.run(func(ctx context.Context) { keepRunning(ctx, private, config.Log) })
		config.Log.Info("started a private PostgreSQL", "dir", config.DataDir)
		s.DatabaseURL = private.URL()
	}

	db, err := store.Open(ctx, s.DatabaseURL)
	if err != nil {
		return nil, err
	}
	s.started.push(db.Close)
	return db, migrate(ctx, db, config.Log)
}

// migrate tries again for up to databaseWait while the database cannot be reached. Any other error ends it at once.
func migrate(ctx context.Context, db *store.Store, log *slog.Logger) error {
	attempt := func() (struct{}, error) {
		err := db.Migrate(ctx)
		if err != nil && !errors.Is(err, store.ErrUnavailable) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}
	_, err := backoff.Retry(ctx, attempt,
		backoff.WithBackOff(backoff.NewConstantBackOff(time.Second)),
		backoff.WithMaxElapsedTime(databaseWait),
		backoff.WithNotify(func(err error, _ time.Duration) { log.Warn("waiting for the database", "error", err) }),
	)
	return err
}

// keepRunning restarts a private PostgreSQL that has died, since nobody else knows of it.
func keepRunning(ctx context.Context, private *postgres.Server, log *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-private.Exited():
		}
		if !loop.Pause(ctx, time.Second) {
			return
		}
		log.Error("the private PostgreSQL has stopped: starting it again")
		if err := private.Restart(ctx); err != nil {
			log.Error("start the private PostgreSQL", "error", err)
		}
	}
}
