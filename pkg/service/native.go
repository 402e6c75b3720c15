package service

/*
#include <stdlib.h>
#include <sys/mman.h>
#ifdef __GLIBC__
#include <malloc.h>
static void release_native(void) { malloc_trim(0); }
#else
static void release_native(void) {}
#endif
*/
import "C"

import (
	"os"
	"unsafe"
)

// releaseNative returns to the system what the Kafka client has freed.
func releaseNative() { C.release_native() }

// releasePages returns to the system the whole pages of bytes that are never read.
func releasePages(unread []byte) {
	page := os.Getpagesize()
	unread = unread[int(-uintptr(unsafe.Pointer(&unread[0]))%uintptr(page)):]
	C.madvise(unsafe.Pointer(&unread[0]), C.size_t(len(unread)/page*page), C.MADV_DONTNEED)
}
