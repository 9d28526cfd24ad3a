package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"qpacer/e2e/rig"
)

// profiled takes a measurement. With the flag -profiles, it saves CPU profiles of the server and the first simulator meanwhile,
// and then a profile of the server's heap.
func (sys *system) profiled(ctx context.Context, name string, measure func() (time.Duration, error)) (time.Duration, error) {
	if sys.profiles == "" {
		return measure()
	}
	measuring, done := context.WithCancel(ctx)
	var savers errgroup.Group
	savers.Go(func() error { return sys.saveProfiles(measuring, sys.server, name+".server") })
	savers.Go(func() error { return sys.saveProfiles(measuring, sys.sims[0], name+".sim") })
	took, err := measure()
	done()
	return took, errors.Join(err, savers.Wait(), sys.saveProfile(ctx, sys.server, "heap?gc=1", name+".heap"))
}

// saveProfiles saves a file for each second until ctx ends, as a profile's length must be given beforehand. pprof adds them up.
func (sys *system) saveProfiles(ctx context.Context, node *rig.Node, name string) error {
	for second := 0; second == 0 || ctx.Err() == nil; second++ {
		if err := sys.saveProfile(context.WithoutCancel(ctx), node, "profile?seconds=1", fmt.Sprint(name, ".", second)); err != nil {
			return err
		}
	}
	return nil
}

func (sys *system) saveProfile(ctx context.Context, node *rig.Node, kind, name string) error {
	profile, err := sys.fetchProfile(ctx, node, kind)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(sys.profiles, name+".prof"), profile, 0o644)
}

func (sys *system) fetchProfile(ctx context.Context, node *rig.Node, kind string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, node.URL+"/debug/pprof/"+kind, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+sys.rig.Token)
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the profile of %s: %s", node.URL, answer.Status)
	}
	return io.ReadAll(answer.Body)
}
