version: "2"

run:
  allow-parallel-runners: true

linters:
  # errcheck, govet, ineffassign, staticcheck and unused.
  default: standard
  enable:
    - bodyclose # an open response body leaks a connection
    - durationcheck # a duration times a duration
    - errorlint # comparisons and formats that lose a wrapped error
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam

  settings:
    errcheck:
      exclude-functions:
        # Nothing useful can be done when a terminal or an HTTP client has gone.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      # Idiom and likely mistakes. A comment is not demanded where the name says it all.
      rules:
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,*testing.B,testing.TB"
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: increment-decrement
        - name: indent-error-flow
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: var-declaration
    staticcheck:
      checks:
        - all
        - -ST1003 # names follow the kernel's where they quote it
        - -ST1020 # a handler's comment is its swag annotations
        - -ST1021 # one comment may cover a group of types
        - -ST1022 # or of constants
        - -QF1001 # De Morgan's laws do not always read better
        - -QF1008 # naming an embedded field can be the clearer way

  exclusions:
    rules:
      # Close and Rollback are deferred clean-up. Where a write depends on Close, check it anyway.
      - linters: [errcheck]
        text: 'Error return value of `(.*\.)?(Close|CloseNow|Rollback)` is not checked'
      # A test's helper may well get the same argument every time.
      - linters: [unparam]
        path: _test\.go

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
