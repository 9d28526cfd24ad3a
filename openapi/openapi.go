// Package openapi embeds the Swagger 2.0 specifications of qpacer's two APIs. They are generated
// from the handlers' annotations: edit those, then run "make generate".
package openapi

import _ "embed"

//go:generate go run qpacer/internal/plumbing/specgen ..

// Control describes the control plane, package api.
//
//go:embed control.json
var Control []byte

// Simulator describes the simulator, package devicesim/simapi.
//
//go:embed simulator.json
var Simulator []byte
