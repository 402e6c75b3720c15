//go:build !linux

package main

import "syscall"

// childAttributes leave the child in the supervisor's process group, where a closing terminal reaches it.
func childAttributes() *syscall.SysProcAttr { return nil }
