/* A libcuda.so.1 on host memory, so that the real cuda-bindings can run ruld's calls without a GPU.
   The parameters are those of cuda.h, with handles as pointers and device addresses as integers. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2 };
typedef unsigned long long address;
static char context, stream;
int held; /* resources not yet given back */

int cuInit(unsigned flags) { return flags ? INVALID_VALUE : SUCCESS; }
int cuDriverGetVersion(int *version) { *version = 12020; return SUCCESS; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return SUCCESS; }
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "Orin"); return SUCCESS; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = attribute == 75 ? 8 : attribute == 76 ? 7 : attribute == 16 ? 4 : 0;
    return *value ? SUCCESS : INVALID_VALUE;
}
int cuDevicePrimaryCtxRetain(void **handle, int device) { *handle = &context; held++; return SUCCESS; }
int cuDevicePrimaryCtxRelease(int device) { held--; return SUCCESS; }
int cuCtxSetCurrent(void *handle) { return handle == &context ? SUCCESS : INVALID_VALUE; }
int cuStreamCreate(void **handle, unsigned flags) { *handle = &stream; held++; return SUCCESS; }
int cuStreamSynchronize(void *handle) { return handle == &stream ? SUCCESS : INVALID_VALUE; }
int cuStreamDestroy(void *handle) { held--; return cuStreamSynchronize(handle); }

int cuMemAllocHost(void **memory, size_t size) {
    if (size > 1 << 20) return OUT_OF_MEMORY;
    *memory = calloc(size, 1);
    held++;
    return SUCCESS;
}
int cuMemFreeHost(void *memory) { free(memory); held--; return SUCCESS; }
int cuMemAlloc(address *memory, size_t size) { return cuMemAllocHost((void **)memory, size); }
int cuMemFree(address memory) { return cuMemFreeHost((void *)memory); }

int cuMemcpyHtoDAsync(address target, const void *source, size_t size, void *handle) {
    memcpy((void *)target, source, size);
    return cuStreamSynchronize(handle);
}
int cuMemcpyDtoHAsync(void *target, address source, size_t size, void *handle) {
    memcpy(target, (void *)source, size);
    return cuStreamSynchronize(handle);
}
int cuMemsetD32Async(address target, unsigned value, size_t count, void *handle) {
    while (count--) ((unsigned *)target)[count] = value;
    return cuStreamSynchronize(handle);
}

int cuGetProcAddress_v2(const char *name, void **function, int version, address flags, int *found) {
    *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
    if (found) *found = !*function;
    return SUCCESS;
}
