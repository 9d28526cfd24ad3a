package api

import (
	"encoding/json"
	"maps"

	"qpacer/internal/plumbing/httpx"
	"qpacer/policy"
	"qpacer/wire"
)

// object is a JSON object whose values are not parsed.
type object map[string]json.RawMessage

// sets reports whether the object gives the key a value other than null.
func (o object) sets(key string) bool {
	value, given := o[key]
	return given && string(value) != "null"
}

// mergePatch applies a JSON merge patch (RFC 7386) to a policy.
func mergePatch(spec policy.Spec, patch []byte) (wire.Policy, error) {
	changes, err := httpx.Unmarshal[object](patch)
	if err != nil {
		return wire.Policy{}, err
	}

	// Shares are merged key by key. Any other field is replaced whole.
	if shares, given := changes["shares"]; given {
		present, _ := json.Marshal(spec.Shares)
		changes["shares"] = mergeValue(present, shares)
	}

	stored, _ := json.Marshal(spec)
	fields, _ := httpx.Unmarshal[object](stored)
	dropSuperseded(fields, changes)
	maps.Copy(fields, changes)

	merged, _ := json.Marshal(fields)
	return httpx.Unmarshal[wire.Policy](merged)
}

// dropSuperseded removes each stored field that the changes give in another form, as the two would conflict.
func dropSuperseded(stored, changes object) {
	if changes.sets("rate") {
		delete(stored, "rate_kbps")
	}
	if changes.sets("rate_kbps") {
		delete(stored, "rate")
	}
	// A null ttl counts too: it means that the policy no longer expires.
	if _, given := changes["ttl"]; given {
		delete(stored, "expires_at")
	}
}

// mergeValue merges a patch that is an object into the target, key by key. Any other patch replaces the target.
func mergeValue(target, patch json.RawMessage) json.RawMessage {
	changes, isObject := asObject(patch)
	if !isObject {
		return patch
	}

	present, _ := asObject(target)
	for key, change := range changes {
		if changes.sets(key) {
			present[key] = mergeValue(present[key], change)
		} else {
			delete(present, key)
		}
	}
	merged, _ := json.Marshal(present)
	return merged
}

// asObject parses a JSON object. For any other value it returns an empty object, and false.
func asObject(value json.RawMessage) (object, bool) {
	var parsed object
	err := json.Unmarshal(value, &parsed)
	if err != nil || parsed == nil {
		return object{}, false
	}
	return parsed, true
}
