package proc

import "syscall"

// childAttributes make a child die with its parent, even one that is killed.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
