package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// clientSettings are the only flags that client commands take from the environment. The others say what
// one run does, and a variable left in a shell must not prune, filter or rename.
var clientSettings = []string{"server", "token", "token-file", "tls-ca", "output", "wait", "data-dir"}

// readEnvironment sets each setting that the command line leaves out from its variable, if that is set.
func readEnvironment(cmd *cobra.Command) (err error) {
	flags := cmd.Flags()
	tokenGiven := flags.Changed("token")
	flags.VisitAll(func(flag *pflag.Flag) {
		isDaemonSetting := cmd.GroupID == daemonGroup && flag.Name != "help"
		isSetting := isDaemonSetting || slices.Contains(clientSettings, flag.Name)
		// A token file wins over a token, so one from the environment would override --token.
		overridesToken := flag.Name == "token-file" && tokenGiven
		if !isSetting || flag.Changed || overridesToken {
			return
		}

		variable := "QPACER_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := os.Getenv(variable)
		if value == "" {
			return
		}
		if setErr := flags.Set(flag.Name, value); setErr != nil {
			err = fmt.Errorf("%s: %q is not a valid %s", variable, value, flag.Value.Type())
		}
	})
	return err
}
