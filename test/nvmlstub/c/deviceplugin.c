
// These are for NVIDIA's device plugin. The agent calls none of them. build.go compiles them after nvml.c, as one file.

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *out) {
  BEGIN(NONE);
  for (unsigned i = 0; i < number(NONE, "count"); i++) {
    *out = device(number(NONE, "index.%u", i), WHOLE);
    if (!strcmp(text(*out, "uuid"), uuid)) return NVML_SUCCESS;
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t d, unsigned *out) { BEGIN(d); *out = d.handle->gpu; return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetSupportedEventTypes(nvmlDevice_t d, u64 *out) { BEGIN(d); *out = nvmlEventTypeXidCriticalError; return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t d, int *major, int *minor) { BEGIN(d); *major = 9, *minor = 0; return NVML_SUCCESS; }
