package main

import (
	"context"
	"math/rand/v2"

	"qpacer/client"
	"qpacer/e2e/await"
)

// retry repeats a request, on one replica after the other, until it succeeds. Other faults may be under way.
func (r *run) retry(ctx context.Context, request func(context.Context, *client.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*convergeTimeout)
	defer cancel()
	tries := 0
	return await.Poll(ctx, pollInterval, func() error {
		ctx, cancel := context.WithTimeout(ctx, longWait+answerTimeout)
		defer cancel()
		tries++
		return request(ctx, r.clients[tries%replicas])
	})
}

// retryAtRandom is retry for a request that does not wait for hosts, and that every replica should get to see.
func (r *run) retryAtRandom(ctx context.Context, request func(ctx context.Context, replica int) error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*startTimeout)
	defer cancel()
	return await.Poll(ctx, pollInterval, func() error {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		return request(ctx, rand.IntN(replicas))
	})
}
