// Package rules decides which limit a QP should have and whether its device can give it: selectors,
// precedence, verdicts, and what each driver does. The agent and the server's plans both use it, which
// is why they agree. It does no I/O and reads no clock.
//
// A [Policy] is a checked spec. A [Resolver] holds a set of them, and makes a [DeviceResolver] for each kind of device.
// That makes a [Resolution] for each class of QPs: the matching policies, each with a [Verdict] on whether the device can
// enforce it. [Resolution.Goal] then says which limit to set, and [Resolution.Report] what status each policy has.
//
// A host edits its one Resolver with [Resolver.Apply], which keeps the resolutions that a change does not match.
package rules
