package past

import (
	"os"
	"testing"

	"qpacer/internal/plumbing/postgres/postgrestest"
)

func TestMain(m *testing.M) { os.Exit(postgrestest.Main(m)) }
