package cli

import (
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"
)

func newHealth() *cobra.Command {
	var caFile string
	cmd := &cobra.Command{
		Use:     "health URL",
		Short:   "Exit 0 if a URL answers 200, for containers that have no curl",
		Example: "  qpacer health http://127.0.0.1:8080/readyz",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := httpClient(caFile)
			if err != nil {
				return err
			}
			client.Timeout = 4 * time.Second
			request, err := http.NewRequestWithContext(cmd.Context(), http.MethodGet, args[0], nil)
			if err != nil {
				return misuse("%v", err)
			}
			answer, err := client.Do(request)
			if err != nil {
				return err
			}
			defer answer.Body.Close()
			if answer.StatusCode != http.StatusOK {
				return fmt.Errorf("%s answered %d", args[0], answer.StatusCode)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&caFile, "tls-ca", "", "a PEM `FILE` with the authority to trust, in place of the system's")
	return cmd
}
