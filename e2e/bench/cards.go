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

// cardMeasurement is a measurement on one model of device.
type cardMeasurement func(context.Context, settings, card, *table) error

// onEachCard returns a measurement that takes all the given measurements on each card in turn.
func onEachCard(measurements ...cardMeasurement) measurement {
	return func(ctx context.Context, s settings, results *table) error {
		for _, c := range cards {
			for _, take := range measurements {
				if err := take(ctx, s, c, results); err != nil {
					return fmt.Errorf("%s: %w", c.driver, err)
				}
			}
		}
		return nil
	}
}
