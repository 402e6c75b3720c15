package service

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
static void release_native(void) { malloc_trim(0); }
#else
static void release_native(void) {}
#endif
*/
import "C"

// releaseNative returns to the system what the Kafka client has freed.
func releaseNative() { C.release_native() }
