package wording

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"qpacer/policy"
)

// Section is the part of the policy form in which a field stands.
type Section string

// The dashboard's templates place each field of Main by hand. The form fills the other sections from Fields,
// and a policy's page lists the fields of More. So a new field in More needs no change to a template.
const (
	Main    Section = "main"
	Budgets Section = "budgets"
	More    Section = "more"
)

// Field is one field of a policy, as people read and type it.
type Field struct {
	// Key is the field's name in JSON, in files and in the form.
	Key string
	// Label is the field's name on the dashboard, and Hint stands below its input.
	Label, Hint string
	Section     Section
	// Wide gives the input a whole row of the form.
	Wide bool
	// FlagHelp gives "qpacer cap" a flag for the field, and describes it. The flag's name is Key with dashes.
	// A word in backquotes names the flag's value. FlagHelp is "" where the command takes the field in another way, or not at all.
	FlagHelp string
	Value
}

// Fields has a row for each field of policy.Spec, in the order of the dashboard's diffs. Only rate_kbps has
// none, as it repeats the rate. The form, the diffs, a policy's page and the flags of "qpacer cap" are made from it.
var Fields = []Field{
	{
		Key: "name", Label: "Name", Section: Main,
		Hint:  "Up to 63 letters, digits, dashes, dots and underscores.",
		Value: nameValue,
	}, {
		Key: "rate", Label: "Rate", Section: Main,
		Hint:  "Such as 500Mbps, 5Gbps or unlimited.",
		Value: trimmed(func(s *policy.Spec) *string { return &s.Rate }),
	}, {
		Key: "scope", Label: "Applies to", Section: Main,
		Value: scopeValue,
	}, {
		Key: "per", Label: "A pool for each", Section: Budgets,
		Hint:     "A label, such as rack. Each value gets the whole rate.",
		FlagHelp: "with --scope, give each value of this `LABEL` a pool of its own, with the whole rate",
		Value:    trimmed(func(s *policy.Spec) *string { return &s.Per }),
	}, {
		Key: "share_by", Label: "Share by", Section: Budgets,
		Hint:     "A label, such as tenant. Its values divide each pool.",
		FlagHelp: "with --scope, divide each pool among this `LABEL`'s values first, and then among their QPs",
		Value:    trimmed(func(s *policy.Spec) *string { return &s.ShareBy }),
	}, {
		Key: "shares", Label: "Shares", Section: Budgets, Wide: true,
		Hint:  "Such as llm: weight=2 guarantee=200Gbps; etl: weight=0.5. Others have weight 1.",
		Value: sharesValue,
	}, {
		Key: "qp_selector", Label: "QP selector", Section: Main,
		Hint:  "Such as tenant=train,type=RC.",
		Value: trimmed(func(s *policy.Spec) *string { return &s.QPSelector }),
	}, {
		Key: "device_selector", Label: "Device selector", Section: Main,
		Hint:  "Such as driver=bnxt_re,rack in (r1,r2).",
		Value: trimmed(func(s *policy.Spec) *string { return &s.DeviceSelector }),
	}, {
		Key: "match_all", Label: "Match all", Section: Main,
		Hint:     "With no selector, limit every QP of the fleet.",
		FlagHelp: "limit every QP of the fleet, or with a tenant's token all of its own",
		Value:    checkbox(func(s *policy.Spec) *bool { return &s.MatchAll }),
	}, {
		Key: "clamp", Label: "Clamp", Section: Main,
		Hint:     "Use the nearest rate that a device takes.",
		FlagHelp: "move a rate outside a device's range to the nearest that it takes",
		Value:    checkbox(func(s *policy.Spec) *bool { return &s.Clamp }),
	}, {
		Key: "allow_partial", Label: "Allow partial", Section: Main,
		Hint:     "Store it even if some QPs cannot be limited.",
		FlagHelp: "store it even though some QPs cannot be limited",
		Value:    checkbox(func(s *policy.Spec) *bool { return &s.AllowPartial }),
	}, {
		Key: "overwrite", Label: "Overwrite", Section: Main,
		Hint:     "Replace an application's own limit where a real host cannot read it.",
		FlagHelp: "replace an application's own limit where a real host cannot read it",
		Value:    checkbox(func(s *policy.Spec) *bool { return &s.Overwrite }),
	}, {
		Key: "priority", Label: "Priority", Section: More,
		Hint:     "The highest cap wins. Empty for 0.",
		FlagHelp: "among caps that match a QP the highest wins, then the lowest rate",
		Value:    signed(func(s *policy.Spec) *int32 { return &s.Priority }),
	}, {
		Key: "owner", Label: "Owner", Section: More,
		Hint:     "Pruning deletes only its owner's policies.",
		FlagHelp: "the `NAME` of whoever manages the policy",
		Value:    freeText(func(s *policy.Spec) *string { return &s.Owner }),
	}, {
		Key: "max_burst_bytes", Label: "Burst", Section: More,
		Hint:     "Empty for the device's default.",
		FlagHelp: "the burst, on devices that can set one",
		Value:    size(func(s *policy.Spec) *uint32 { return &s.MaxBurstBytes }),
	}, {
		Key: "typical_packet_bytes", Label: "Packet size", Section: More,
		Hint:     "Empty for the device's default.",
		FlagHelp: "the typical packet, on devices that can set a burst",
		Value:    size(func(s *policy.Spec) *uint16 { return &s.TypicalPacketBytes }),
	}, {
		Key: "expires_at", Label: "Expiry", Section: Main,
		Hint:  "Such as 2030-01-31T06:00:00Z. With neither, it never ends.",
		Value: expiryValue,
	}, {
		Key: "description", Label: "Description", Section: Main,
		FlagHelp: "why, as `TEXT` for whoever finds it",
		Value:    freeText(func(s *policy.Spec) *string { return &s.Description }),
	},
}

// FieldsInFileOrder has the rows of Fields in the order in which JSON and YAML write a policy.
var FieldsInFileOrder = inFileOrder()

func inFileOrder() (fields []Field) {
	for member := range reflect.TypeFor[policy.Spec]().Fields() {
		key, _, _ := strings.Cut(member.Tag.Get("json"), ",")
		if field, found := FindField(key); found {
			fields = append(fields, field)
		}
	}
	return fields
}

// FindField returns the row of Fields that has a key.
func FindField(key string) (Field, bool) {
	i := slices.IndexFunc(Fields, func(field Field) bool { return field.Key == key })
	if i < 0 {
		return Field{}, false
	}
	return Fields[i], true
}

// parameterLabels are the dashboard's names for the API's inputs that are not fields of a policy.
var parameterLabels = map[string]string{
	"ttl": "Lifetime", "replace": "Replace", "revision": "Revision",
	"by": "Group by", "policy": "Policy", "status": "Status", "severity": "Severity", "code": "Kind", "host": "Host",
	"from": "From", "to": "To", "range": "Range",
}

// Label returns the dashboard's name for a field or parameter of the API, or the key itself if it has none.
func Label(key string) string {
	field, _ := FindField(key)
	return cmp.Or(field.Label, parameterLabels[key], key)
}
