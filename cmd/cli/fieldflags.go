package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"qpacer/internal/wording"
	"qpacer/policy"
)

// addFieldFlags adds a flag for each row of wording.Fields that asks for one. The flags write to spec, whose
// present values are their defaults.
func addFieldFlags(cmd *cobra.Command, spec *policy.Spec) {
	flags := cmd.Flags()
	for _, field := range wording.Fields {
		if field.FlagHelp == "" {
			continue
		}
		name := strings.ReplaceAll(field.Key, "_", "-")
		switch value := field.Pointer(spec).(type) {
		case *string:
			flags.StringVar(value, name, *value, field.FlagHelp)
		case *bool:
			flags.BoolVar(value, name, *value, field.FlagHelp)
		case *int32:
			flags.Int32Var(value, name, *value, field.FlagHelp)
		case *uint32:
			flags.Uint32Var(value, name, *value, field.FlagHelp)
		case *uint16:
			flags.Uint16Var(value, name, *value, field.FlagHelp)
		default:
			panic(fmt.Sprintf("--%s: addFieldFlags has no case for a %T", name, value))
		}
	}
}
