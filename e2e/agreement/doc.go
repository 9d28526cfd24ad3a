// Package agreement holds one seeded property test: over random fleets, policies and applications, the
// plan, the reported status and the devices' own state agree with each other and with a naive resolver.
package agreement
