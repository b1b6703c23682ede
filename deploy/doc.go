// Package deploy checks the units, packages, image and chart in this folder against real programs.
// `make test` runs the checks tagged deploy, and `make test-extra` those tagged conda.
package deploy
