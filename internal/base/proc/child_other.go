//go:build !linux

package proc

import "syscall"

// ChildAttributes are the defaults, since only Linux can tie a child to its parent.
func ChildAttributes() *syscall.SysProcAttr { return new(syscall.SysProcAttr) }
