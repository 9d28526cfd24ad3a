package main

import (
	"context"
	"fmt"

	"qpacer/devicesim"
	"qpacer/rdma"
)

// card is a model of device, and the type of QP that it paces.
type card struct {
	driver, model string
	paces         rdma.QPType
}

var cards = []card{{"bnxt_re", devicesim.BnxtP7, rdma.RC}, {"mlx5", devicesim.Mlx5CX7, rdma.RawPacket}}

// cardMeasure is a measurement on one model of device.
type cardMeasure func(context.Context, settings, card, *table) error

// onEachCard makes one part of the benchmark from measures that take a card.
func onEachCard(measures ...cardMeasure) measurement {
	return func(ctx context.Context, s settings, results *table) error {
		for _, c := range cards {
			for _, measure := range measures {
				if err := measure(ctx, s, c, results); err != nil {
					return fmt.Errorf("%s: %w", c.driver, err)
				}
			}
		}
		return nil
	}
}
