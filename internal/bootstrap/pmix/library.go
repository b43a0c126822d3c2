//go:build cgo && linux && !portable

package pmix

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// The layouts and numbers are those of the PMIx standard's ABI, which versions 3 to 5 share.
typedef struct { char name[256]; uint32_t rank; } proc;
typedef struct { char *bytes; size_t size; } blob;
typedef struct { uint16_t type; union { bool flag; int integer; uint32_t u32; blob blob; void *widest[3]; uint64_t aligned; }; } value;
typedef struct { char key[512]; uint32_t flags; value value; } info;
enum { BOOL = 1, INT = 6, UINT32 = 14, BLOB = 27, GLOBAL = 3, BAD_TYPE = -18 };
#define WILDCARD (UINT32_MAX - 1)

typedef struct {
	proc self;
	int (*init)(proc *, info *, size_t);
	int (*put)(uint8_t, const char *, value *);
	int (*commit)(void);
	int (*fence)(const proc *, size_t, const info *, size_t);
	int (*get)(const proc *, const char *, const info *, size_t, value **);
	int (*abort)(int, const char *, proc *, size_t);
	int (*finalize)(const info *, size_t);
	const char *(*text)(int);
} client;

// load returns NULL, or why it has failed. The library's own plug-ins need its symbols.
static char *load(client *c, const char *path) {
	void *l = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
	bool ok = l && (c->init = dlsym(l, "PMIx_Init")) && (c->put = dlsym(l, "PMIx_Put")) && (c->commit = dlsym(l, "PMIx_Commit")) &&
		(c->fence = dlsym(l, "PMIx_Fence")) && (c->get = dlsym(l, "PMIx_Get")) && (c->abort = dlsym(l, "PMIx_Abort")) &&
		(c->finalize = dlsym(l, "PMIx_Finalize")) && (c->text = dlsym(l, "PMIx_Error_string"));
	return ok ? NULL : strdup(dlerror());
}

static int get(client *c, uint32_t rank, const char *key, int seconds, uint16_t type, value *out) {
	proc of = c->self;
	info limit = {.key = "pmix.timeout", .value = {.type = INT, .integer = seconds}};
	value *found = NULL;
	of.rank = rank;
	int status = c->get(&of, key, seconds ? &limit : NULL, seconds ? 1 : 0, &found);
	if (status != 0)
		return status;
	*out = *found;
	free(found);
	return out->type == type ? 0 : BAD_TYPE;
}

static int get_blob(client *c, uint32_t rank, const char *key, int seconds, blob *out) {
	value v;
	int status = get(c, rank, key, seconds, BLOB, &v);
	if (status == 0)
		*out = v.blob;
	return status;
}

static int begin(client *c, uint32_t *size) {
	value v;
	int status = c->init(&c->self, NULL, 0);
	if (status == 0 && (status = get(c, WILDCARD, "pmix.job.size", 0, UINT32, &v)) == 0)
		*size = v.u32;
	return status;
}

static int put(client *c, const char *key, void *bytes, size_t size) {
	int status = c->put(GLOBAL, key, &(value){.type = BLOB, .blob = {bytes, size}});
	return status ? status : c->commit();
}

static int fence(client *c, bool collect, int seconds) {
	proc all = c->self;
	info wishes[] = {{.key = "pmix.collect", .value = {.type = BOOL, .flag = collect}}, {.key = "pmix.timeout", .value = {.type = INT, .integer = seconds}}};
	all.rank = WILDCARD;
	return c->fence(&all, 1, wishes, seconds ? 2 : 1);
}

static int abort_job(client *c, int code) { return c->abort(code, "comm.Abort", NULL, 0); }
static int finalize(client *c) { return c->finalize(NULL, 0); }
static const char *text(client *c, int status) { return c->text(status); }
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"unsafe"
)

type library struct{ c *C.client }

var mapped = regexp.MustCompile(`(?m)/.*/libpmix\.so[.\d]*$`)

// Load loads the library at a path. Without one it takes that of the parent process, which is mostly the launcher's,
// or else the system's.
func Load(path string) (Client, error) {
	paths := []string{path}
	if path == "" {
		maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", os.Getppid())) // it may be another user's
		paths = append(mapped.FindAllString(string(maps), 1), "libpmix.so.2")
	}
	l := library{new(C.client)}
	var failure error
	for _, path := range paths {
		why := C.load(l.c, cString(path))
		if why == nil {
			return l, nil
		}
		failure = errors.New(C.GoString(why))
		C.free(unsafe.Pointer(why))
	}
	return nil, fmt.Errorf("%w; RMA_PMIX names the library", failure)
}

func cString(s string) *C.char { return (*C.char)(unsafe.Pointer(&append([]byte(s), 0)[0])) }

func (l library) check(call string, status C.int) error {
	if status == 0 {
		return nil
	}
	return &Status{call, C.GoString(C.text(l.c, status)), int(status)}
}

func (l library) Init() (rank, size int, err error) {
	var n C.uint32_t
	err = l.check("PMIx_Init", C.begin(l.c, &n))
	return int(l.c.self.rank), int(n), err
}

// Put stores one byte more, as some servers lose an empty value.
func (l library) Put(key string, value []byte) error {
	padded := append([]byte{0}, value...)
	return l.check("PMIx_Put", C.put(l.c, cString(key), unsafe.Pointer(&padded[0]), C.size_t(len(padded))))
}

func (l library) Fence(collect bool, seconds int) error {
	return l.check("PMIx_Fence", C.fence(l.c, C.bool(collect), C.int(seconds)))
}

func (l library) Get(rank int, key string, seconds int) ([]byte, error) {
	var b C.blob
	if err := l.check("PMIx_Get", C.get_blob(l.c, C.uint32_t(rank), cString(key), C.int(seconds), &b)); err != nil {
		return nil, err
	}
	defer C.free(unsafe.Pointer(b.bytes))
	return C.GoBytes(unsafe.Pointer(b.bytes), C.int(b.size))[min(b.size, 1):], nil
}

func (l library) Abort(code int) error { return l.check("PMIx_Abort", C.abort_job(l.c, C.int(code))) }
func (l library) Finalize() error      { return l.check("PMIx_Finalize", C.finalize(l.c)) }
