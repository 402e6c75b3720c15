package service

/*
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/mman.h>
#ifdef __GLIBC__
#include <link.h>
#include <malloc.h>
#include <unistd.h>

// Each thread that has written to Kafka would get a heap of its own, and malloc_trim leaves the free top of all but the first.
// This has to come before Go starts its threads.
__attribute__((constructor)) static void share_heaps(void) {
	if (!getenv("MALLOC_ARENA_MAX")) {
		mallopt(M_ARENA_MAX, sysconf(_SC_NPROCESSORS_ONLN) > 2 ? 4 : 2);
	}
}

// Segments that cannot be written are the file's own bytes, so a page of them that is needed again comes back from the page cache.
static int unmap_constant_pages(struct dl_phdr_info *object, size_t size, void *unused) {
	size_t page = getpagesize();
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		size_t start = object->dlpi_addr + segment->p_vaddr, end = (start + segment->p_filesz) / page * page;
		start = (start + page - 1) / page * page;
		if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && start < end) {
			madvise((void *)start, end - start, MADV_DONTNEED);
		}
	}
	return 1; // the program comes first, and libraries are shared with others
}

static void release_native(void) {
	malloc_trim(0);
	dl_iterate_phdr(unmap_constant_pages, NULL);
}
#else
static void release_native(void) {}
#endif
*/
import "C"

import (
	"os"
	"unsafe"
)

// releaseNative returns to the system what the Kafka client has freed, and the pages of code that only starting and loading used.
func releaseNative() { C.release_native() }

// releasePages returns to the system the whole pages of bytes that are never read.
func releasePages(unread []byte) {
	page := os.Getpagesize()
	unread = unread[int(-uintptr(unsafe.Pointer(&unread[0]))%uintptr(page)):]
	C.madvise(unsafe.Pointer(&unread[0]), C.size_t(len(unread)/page*page), C.MADV_DONTNEED)
}
