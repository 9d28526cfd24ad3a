// Package layout tests which of the module's packages may import which, and that the pure ones stay pure.
package layout
