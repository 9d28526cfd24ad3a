package web

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"qpacer/wire"
)

const (
	// sessionCookie holds a session's id, which the API does not accept.
	sessionCookie = "qpacer_session"
	sessionLife   = 12 * time.Hour
	// sessionTimeout ends the wait on a silent database before an open page gives up on its refresh.
	sessionTimeout = 5 * time.Second
)

// Sessions keeps sign-ins where every replica finds them. It never sees a token or a session's id.
type Sessions interface {
	StartSession(ctx context.Context, key []byte, tokenName string, sealedToken []byte, life time.Duration) error
	// Session returns nil for one that has ended or expired.
	Session(ctx context.Context, key []byte) (sealedToken []byte, err error)
	EndSession(ctx context.Context, key []byte) error
}

// sessionID is a random secret that only the browser keeps. Two hashes come from it: the key under which
// the session is stored, and the one that seals its token. Neither gives the other.
type sessionID string

func (id sessionID) hash(purpose string) []byte {
	sum := sha256.Sum256([]byte(purpose + ":" + string(id)))
	return sum[:]
}

func (id sessionID) key() []byte { return id.hash("store") }

func (id sessionID) sealer() cipher.AEAD {
	// Neither call can fail with a key of 32 bytes.
	block, _ := aes.NewCipher(id.hash("seal"))
	sealer, _ := cipher.NewGCMWithRandomNonce(block)
	return sealer
}

func (v *visit) sessionID() sessionID {
	cookie, err := v.r.Cookie(sessionCookie)
	if err != nil {
		return ""
	}
	return sessionID(cookie.Value)
}

// sessionToken returns the token that the user signed in with, or "" if there is no session.
func (v *visit) sessionToken() (string, error) {
	id := v.sessionID()
	if id == "" {
		return "", nil
	}
	var sealed []byte
	err := v.askSessions(func(ctx context.Context) (err error) {
		sealed, err = v.sessions.Session(ctx, id.key())
		return err
	})
	token, _ := id.sealer().Open(nil, nil, sealed, nil) // a damaged row is no session
	return string(token), err
}

// startSession replaces the browser's session with one for a token that the API has accepted.
func (v *visit) startSession(token string) error {
	if err := v.dropSession(); err != nil {
		return err
	}
	id := sessionID(rand.Text())
	sealed := id.sealer().Seal(nil, nil, []byte(token), nil)
	err := v.askSessions(func(ctx context.Context) error {
		return v.sessions.StartSession(ctx, id.key(), v.user.Name, sealed, sessionLife)
	})
	if err == nil {
		v.setCookie(id)
	}
	return err
}

// endSession keeps the cookie if the session cannot be ended, so that the user can try again.
func (v *visit) endSession() error {
	err := v.dropSession()
	if err == nil {
		v.setCookie("")
	}
	return err
}

// dropSession removes the browser's session from the store, and leaves its cookie alone.
func (v *visit) dropSession() error {
	id := v.sessionID()
	if id == "" {
		return nil
	}
	return v.askSessions(func(ctx context.Context) error { return v.sessions.EndSession(ctx, id.key()) })
}

// askSessions bounds a call to the sessions' store, and turns its failure into a problem that users may see.
func (v *visit) askSessions(ask func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(v.ctx, sessionTimeout)
	defer cancel()
	err := ask(ctx)
	if err == nil {
		return nil
	}
	if v.ctx.Err() == nil {
		slog.WarnContext(v.ctx, "the dashboard cannot reach its sessions", "error", err)
	}
	return wire.Unavailable.Errorf("the database is unavailable, and nothing was changed: try again shortly. Hosts keep their limits meanwhile")
}

// setCookie gives the browser a session's id, or with "" takes it away.
func (v *visit) setCookie(id sessionID) {
	cookie := &http.Cookie{
		Name: sessionCookie, Value: string(id), Path: "/", HttpOnly: true,
		// Lax lets a link in an alert open a page. No GET changes anything.
		SameSite: http.SameSiteLaxMode,
		// Origin tells of TLS that ends at a proxy.
		Secure: v.r.TLS != nil || strings.HasPrefix(v.r.Header.Get("Origin"), "https://"),
	}
	if id == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(v.w, cookie)
}
