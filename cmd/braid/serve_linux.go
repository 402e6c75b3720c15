package main

import "syscall"

// childAttributes keep a terminal's Ctrl-C for the supervisor, and stop the child if that is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
