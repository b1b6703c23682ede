// Package upgrade runs the released version under writes, and goes on from what it stored with the
// present code. `make test-upgrade` builds both and runs it.
package upgrade
