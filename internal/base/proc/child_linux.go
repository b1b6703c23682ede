package proc

import "syscall"

// ChildAttributes make a child die with its parent, even one that is killed.
func ChildAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
