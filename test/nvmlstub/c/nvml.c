// A libnvidia-ml.so with no hardware behind it. It follows a file of "key value" lines to which the test appends; the
// last line for a key holds. facts.go writes the keys.
#define _GNU_SOURCE
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

typedef unsigned long long u64;

enum { MAX_GPUS = 64, MAX_SLICES = 7, WHOLE = -1, SAMPLE_US = 166667, BUFFERED_SAMPLES = 100, GPM_REFRESH_US = 100000, EVENT_POLL_US = 100000 };

struct nvmlDevice_st { int gpu, slice; };
struct nvmlEventSet_st { int count; nvmlDevice_t devices[MAX_GPUS]; u64 delivered[MAX_GPUS]; };
struct nvmlGpmSample_st { nvmlDevice_t device; u64 at; };

// go-nvml's copy of the header wraps each handle in a struct.
static const nvmlDevice_t NONE;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hsearch_data facts;
static FILE *state;
static char *state_path;
static int users;
static u64 driver_loads;
static struct nvmlDevice_st devices[MAX_GPUS][1 + MAX_SLICES];

// Values are never freed, so a caller may keep one without the lock.
static void catch_up(void) {
  char *line = NULL;
  size_t size;
  ssize_t length;
  while (state && (length = getline(&line, &size, state)) > 0) {
    if (line[length - 1] != '\n') {
      fseek(state, -length, SEEK_CUR);
      break;
    }
    line[length - 1] = 0;
    char *value = strdup(line), *key = strsep(&value, " ");
    ENTRY *entry;
    if (!hsearch_r((ENTRY){key, NULL}, ENTER, &entry, &facts)) abort();
    entry->data = value;
  }
  free(line);
  if (state) clearerr(state);
}

// A process cannot unload the library, so its tests take turns with it, each with a file of its own.
static void follow(const char *path) {
  if (!path || (state_path && !strcmp(path, state_path))) return;
  if (state) {
    fclose(state);
    hdestroy_r(&facts);
  }
  state_path = strdup(path);
  state = fopen(path, "re");
  users = 0;
  hcreate_r(1 << 14, &facts);
}

// text is a fact of the device, or of the machine if that is NONE. It is empty if there is none.
static const char *text(nvmlDevice_t d, const char *format, ...) {
  char key[128];
  int prefix = d.handle ? sprintf(key, "%d.%d.", d.handle->gpu, d.handle->slice) : 0;
  va_list args;
  va_start(args, format);
  vsnprintf(key + prefix, sizeof key - prefix, format, args);
  va_end(args);
  ENTRY *entry;
  pthread_mutex_lock(&lock);
  const char *value = state && hsearch_r((ENTRY){key, NULL}, FIND, &entry, &facts) ? entry->data : "";
  pthread_mutex_unlock(&lock);
  return value;
}
#define number(...) strtoull(text(__VA_ARGS__), NULL, 10)
#define known(...) (*text(__VA_ARGS__) != 0)

static nvmlDevice_t device(int gpu, int slice) {
  devices[gpu][1 + slice] = (struct nvmlDevice_st){gpu, slice};
  return (nvmlDevice_t){&devices[gpu][1 + slice]};
}

static int hangs(nvmlDevice_t d, const char *call) { return !strcmp(text(d, "hang"), call) || !strcmp(text(d, "hang"), "*"); }

// UNTRACED names the second check that one call makes.
#define UNTRACED "-"

static void arrive(const char *call, nvmlDevice_t gpu) {
  for (int first = 1;; first = 0) {
    pthread_mutex_lock(&lock);
    catch_up();
    pthread_mutex_unlock(&lock);
    FILE *trace = first && strcmp(call, UNTRACED) && known(NONE, "trace") ? fopen(text(NONE, "trace"), "ae") : NULL;
    if (trace) {
      fprintf(trace, "%s\n", call);
      fclose(trace);
    }
    if (!hangs(NONE, call) && !hangs(gpu, call)) return;
    usleep(10000);
  }
}

static nvmlReturn_t enter(const char *call, nvmlDevice_t d) {
  nvmlDevice_t gpu = d.handle ? device(d.handle->gpu, WHOLE) : NONE;
  arrive(call, gpu);
  if (!users) return NVML_ERROR_UNINITIALIZED;
  if (number(NONE, "noDriver") || number(NONE, "loads") != driver_loads) return NVML_ERROR_DRIVER_NOT_LOADED;
  if (number(NONE, "mismatch")) return NVML_ERROR_LIB_RM_VERSION_MISMATCH;
  if (number(NONE, "denied")) return NVML_ERROR_UNKNOWN;
  if (!d.handle) return NVML_SUCCESS;
  if (number(gpu, "fault")) return number(gpu, "fault");
  return known(d, "uuid") ? number(gpu, "refuse.%s", call) : NVML_ERROR_INVALID_ARGUMENT;
}
#define BEGIN(d) do { nvmlReturn_t ret = enter(__func__, d); if (ret) return ret; } while (0)
#define NEED(condition, error) do { if (!(condition)) return NVML_ERROR_##error; } while (0)
// ANSWER is the whole of a call that returns one fact, which a GPU may lack.
#define ANSWER(out, d, ...) BEGIN(d); NEED(known(d, __VA_ARGS__), NOT_SUPPORTED); *(out) = number(d, __VA_ARGS__); return NVML_SUCCESS

static nvmlReturn_t copy(char *out, unsigned size, const char *value) {
  return snprintf(out, size, "%s", value) < (int)size ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

static u64 now(void) {
  struct timeval t;
  gettimeofday(&t, NULL);
  return t.tv_sec * 1000000ULL + t.tv_usec;
}

// The library and the machine.

const char *nvmlErrorString(nvmlReturn_t ret) {
  switch (ret) {
  case NVML_ERROR_UNINITIALIZED: return "Uninitialized";
  case NVML_ERROR_INVALID_ARGUMENT: return "Invalid Argument";
  case NVML_ERROR_NOT_SUPPORTED: return "Not Supported";
  case NVML_ERROR_NO_PERMISSION: return "Insufficient Permissions";
  case NVML_ERROR_DRIVER_NOT_LOADED: return "Driver Not Loaded";
  case NVML_ERROR_GPU_IS_LOST: return "GPU is lost";
  case NVML_ERROR_RESET_REQUIRED: return "GPU requires reset";
  case NVML_ERROR_LIB_RM_VERSION_MISMATCH: return "Driver/library version mismatch";
  default: return "Unknown Error";
  }
}

nvmlReturn_t nvmlInit_v2(void) {
  pthread_mutex_lock(&lock);
  follow(getenv("MUSTER_NVML_STUB"));
  pthread_mutex_unlock(&lock);
  arrive(__func__, NONE);
  NEED(state && !number(NONE, "noDriver"), DRIVER_NOT_LOADED);
  NEED(!number(NONE, "mismatch"), LIB_RM_VERSION_MISMATCH);
  NEED(!number(NONE, "denied"), UNKNOWN);
  if (!users++) driver_loads = number(NONE, "loads");
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void) {
  arrive(__func__, NONE);
  NEED(users, UNINITIALIZED);
  users--;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *out, unsigned size) { BEGIN(NONE); return copy(out, size, text(NONE, "driver")); }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *out) { ANSWER(out, NONE, "count"); }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *out) {
  nvmlReturn_t ret = enter(UNTRACED, NONE);
  if (ret) return ret;
  NEED(index < number(NONE, "count"), INVALID_ARGUMENT);
  nvmlDevice_t d = device(number(NONE, "index.%u", index), WHOLE);
  BEGIN(d);
  *out = d;
  return NVML_SUCCESS;
}

// Identity and wiring.

static nvmlReturn_t describe_pci(nvmlPciInfo_t *out, const char *bus_id) {
  *out = (nvmlPciInfo_t){0};
  sscanf(bus_id, "%x:%x:%x", &out->domain, &out->bus, &out->device);
  return copy(out->busId, sizeof out->busId, bus_id);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t d, char *out, unsigned size) { BEGIN(d); return copy(out, size, text(d, "uuid")); }
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t d, char *out, unsigned size) { BEGIN(d); return copy(out, size, text(d, "name")); }
nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t d, unsigned *out) { ANSWER(out, d, "minor"); }
nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t d, nvmlPciInfo_t *out) { BEGIN(d); return describe_pci(out, text(d, "busID")); }

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t d, nvmlDevice_t other, nvmlGpuTopologyLevel_t *out) {
  nvmlReturn_t ret = enter(UNTRACED, other);
  if (ret) return ret;
  ANSWER(out, d, "ancestor.%d", other.handle->gpu);
}

#define BEGIN_LINK(d, link) BEGIN(d); NEED(number(d, "links"), NOT_SUPPORTED); NEED(link < number(d, "links"), INVALID_ARGUMENT)

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t d, unsigned link, nvmlEnableState_t *out) {
  BEGIN_LINK(d, link);
  *out = number(d, "link.%u.up", link);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t d, unsigned link, nvmlIntNvLinkDeviceType_t *out) {
  BEGIN_LINK(d, link);
  *out = number(d, "link.%u.type", link);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t d, unsigned link, nvmlPciInfo_t *out) {
  BEGIN_LINK(d, link);
  NEED(number(d, "link.%u.up", link), NOT_SUPPORTED);
  return describe_pci(out, text(d, "link.%u.remote", link));
}

nvmlReturn_t nvmlDeviceGetNvLinkErrorCounter(nvmlDevice_t d, unsigned link, nvmlNvLinkErrorCounter_t counter, u64 *out) {
  ANSWER(out, d, "link.%u.counter.%d", link, counter);
}

#define FABRIC(d, out) \
  BEGIN(d); \
  NEED(known(d, "fabric.state"), NOT_SUPPORTED); \
  for (int i = 0; i < NVML_GPU_FABRIC_UUID_LEN; i++) out->clusterUuid[i] = number(d, "fabric.cluster.%d", i); \
  out->status = number(d, "fabric.status"); \
  out->cliqueId = number(d, "fabric.clique"); \
  out->state = number(d, "fabric.state"); \
  return NVML_SUCCESS

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t d, nvmlGpuFabricInfo_t *out) { FABRIC(d, out); }

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t d, nvmlGpuFabricInfoV_t *out) {
  NEED(out->version == nvmlGpuFabricInfo_v2, ARGUMENT_VERSION_MISMATCH);
  ((nvmlGpuFabricInfo_v2_t *)out)->healthMask = number(d, "fabric.health");
  FABRIC(d, ((nvmlGpuFabricInfo_v2_t *)out));
}

// MIG. An instance's id is not its slot, and its handle is that of its MIG device.

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t d, unsigned *out) { BEGIN(d); *out = MAX_SLICES; return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t d, unsigned *current, unsigned *pending) { *pending = 0; ANSWER(current, d, "mig"); }
nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t d, unsigned *out) { ANSWER(out, d, "instance"); }

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t d, unsigned slot, nvmlDevice_t *out) {
  BEGIN(d);
  NEED(slot < MAX_SLICES, INVALID_ARGUMENT);
  NEED(known(device(d.handle->gpu, slot), "uuid"), NOT_FOUND);
  *out = device(d.handle->gpu, slot);
  return NVML_SUCCESS;
}

static nvmlDevice_t instance(nvmlDevice_t d, unsigned id) {
  for (int slot = 0; slot < MAX_SLICES; slot++)
    if (id && number(device(d.handle->gpu, slot), "instance") == id) return device(d.handle->gpu, slot);
  return NONE;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceById(nvmlDevice_t d, unsigned id, nvmlGpuInstance_t *out) {
  BEGIN(d);
  NEED(out->handle = (void *)instance(d, id).handle, NOT_FOUND);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpuInstanceGetInfo(nvmlGpuInstance_t instance, nvmlGpuInstanceInfo_t *out) {
  nvmlDevice_t d = {(void *)instance.handle};
  BEGIN(d);
  *out = (nvmlGpuInstanceInfo_t){device(d.handle->gpu, WHOLE), number(d, "instance"), number(d, "profileID"), {.start = number(d, "placement")}};
  return NVML_SUCCESS;
}

// Utilization. The fact "work" lists each time at which it changed, and to what, newest first.

static double mean_work(nvmlDevice_t d, u64 from, u64 to) {
  double sum = 0;
  u64 until = to;
  for (char *rest = (char *)text(d, "work"); *rest && until > from;) {
    u64 since = strtoull(rest, &rest, 10), percent = strtoull(rest, &rest, 10);
    if (since < from) since = from;
    if (since >= until) continue;
    sum += (double)percent * (until - since);
    until = since;
  }
  return sum / (to - from);
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t d, nvmlUtilization_t *out) {
  BEGIN(d);
  NEED(d.handle->slice == WHOLE && !number(d, "mig"), NOT_SUPPORTED);
  u64 at = now();
  *out = (nvmlUtilization_t){.gpu = mean_work(d, at, at + 1)};
  return NVML_SUCCESS;
}

#define ENGINE(name) BEGIN(d); NEED(!number(d, "mig"), NOT_SUPPORTED); *period = SAMPLE_US; *out = number(d, name); return NVML_SUCCESS

nvmlReturn_t nvmlDeviceGetEncoderUtilization(nvmlDevice_t d, unsigned *out, unsigned *period) { ENGINE("encoder"); }
nvmlReturn_t nvmlDeviceGetDecoderUtilization(nvmlDevice_t d, unsigned *out, unsigned *period) { ENGINE("decoder"); }
nvmlReturn_t nvmlDeviceGetJpgUtilization(nvmlDevice_t d, unsigned *out, unsigned *period) { ENGINE("jpeg"); }
nvmlReturn_t nvmlDeviceGetOfaUtilization(nvmlDevice_t d, unsigned *out, unsigned *period) { ENGINE("flow"); }

nvmlReturn_t nvmlDeviceGetSamples(nvmlDevice_t d, nvmlSamplingType_t type, u64 seen, nvmlValueType_t *value_type, unsigned *count, nvmlSample_t *out) {
  BEGIN(d);
  NEED(type == NVML_GPU_UTILIZATION_SAMPLES && !number(d, "mig"), NOT_SUPPORTED);
  *value_type = NVML_VALUE_TYPE_UNSIGNED_INT;
  if (!out) {
    *count = BUFFERED_SAMPLES;
    return NVML_SUCCESS;
  }
  unsigned filled = 0;
  u64 newest = now() / SAMPLE_US * SAMPLE_US;
  for (u64 at = newest - (BUFFERED_SAMPLES - 1) * SAMPLE_US; at <= newest && filled < *count; at += SAMPLE_US) {
    if (at <= seen) continue;
    // The rest of the union is not the caller's to read.
    out[filled] = (nvmlSample_t){at, {.ullVal = ~0ULL}};
    out[filled++].sampleValue.uiVal = mean_work(d, at - SAMPLE_US, at) + 0.5;
  }
  *count = filled;
  return filled ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t d, nvmlGpmSupport_t *out) { ANSWER(&out->isSupportedDevice, d, "gpm"); }
nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *out) { BEGIN(NONE); out->handle = calloc(1, sizeof *out->handle); return NVML_SUCCESS; }
nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) { arrive(__func__, NONE); free(sample.handle); return NVML_SUCCESS; }

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t d, nvmlGpmSample_t out) {
  BEGIN(d);
  NEED(number(d, "gpm") && !number(d, "mig"), NOT_SUPPORTED);
  *out.handle = (struct nvmlGpmSample_st){d, now()};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t d, unsigned id, nvmlGpmSample_t out) {
  BEGIN(d);
  NEED(number(d, "gpm"), NOT_SUPPORTED);
  NEED(instance(d, id).handle, INVALID_ARGUMENT);
  *out.handle = (struct nvmlGpmSample_st){instance(d, id), now()};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *get) {
  struct nvmlGpmSample_st *first = get->sample1.handle, *second = get->sample2.handle;
  BEGIN(first->device);
  NEED(first->device.handle && first->device.handle == second->device.handle && first->at + GPM_REFRESH_US < second->at, INVALID_ARGUMENT);
  for (unsigned i = 0; i < get->numMetrics; i++) {
    nvmlGpmMetric_t *metric = &get->metrics[i];
    metric->nvmlReturn = NVML_SUCCESS;
    switch (metric->metricId) {
    case NVML_GPM_METRIC_GRAPHICS_UTIL: metric->value = mean_work(first->device, first->at, second->at); break;
    case NVML_GPM_METRIC_NVENC_0_UTIL: metric->value = number(first->device, "encoder"); break;
    case NVML_GPM_METRIC_NVDEC_1_UTIL: metric->value = number(first->device, "decoder"); break;
    case NVML_GPM_METRIC_NVJPG_7_UTIL: metric->value = number(first->device, "jpeg"); break;
    case NVML_GPM_METRIC_NVOFA_0_UTIL: metric->value = number(first->device, "flow"); break;
    // The value of a metric that fails is not the caller's to read.
    default: metric->nvmlReturn = NVML_ERROR_NOT_SUPPORTED; metric->value = 100;
    }
  }
  return NVML_SUCCESS;
}

// Memory, power and health.

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t d, nvmlMemory_t *out) {
  BEGIN(d);
  u64 total = number(d, "memory"), used = number(d, "used") + number(d, "reserved");
  *out = (nvmlMemory_t){.total = total, .free = total - used, .used = used};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t d, nvmlMemory_v2_t *out) {
  BEGIN(d);
  NEED(out->version == nvmlMemory_v2, ARGUMENT_VERSION_MISMATCH);
  u64 total = number(d, "memory"), used = number(d, "used"), reserved = number(d, "reserved");
  *out = (nvmlMemory_v2_t){.version = out->version, .total = total, .reserved = reserved, .free = total - used - reserved, .used = used};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t d, unsigned *out) { ANSWER(out, d, "power"); }
nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t d, u64 *out) { ANSWER(out, d, "energy"); }
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t d, nvmlTemperatureSensors_t sensor, unsigned *out) { ANSWER(out, d, "temperature.%d", sensor); }
nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t d, u64 *out) { ANSWER(out, d, "clocks"); }
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t d, u64 *out) { ANSWER(out, d, "clocks"); }

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t d, nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter, u64 *out) {
  ANSWER(out, d, "ecc.%d.%d", type, counter);
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t d, unsigned *correctable, unsigned *uncorrectable, unsigned *pending, unsigned *failed) {
  BEGIN(d);
  NEED(!number(d, "mig"), NOT_SUPPORTED);
  sscanf(text(d, "rows"), "%u %u %u %u", correctable, uncorrectable, pending, failed);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t d, int count, nvmlFieldValue_t *fields) {
  BEGIN(d);
  for (nvmlFieldValue_t *f = fields; f < fields + count; f++) {
    const char *value = text(d, "field.%u.%u", f->fieldId, f->scopeId);
    f->nvmlReturn = *value ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
    f->value.ullVal = ~0ULL;
    f->valueType = f->fieldId == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION ? NVML_VALUE_TYPE_UNSIGNED_INT : NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
    if (*value && f->valueType == NVML_VALUE_TYPE_UNSIGNED_INT) f->value.uiVal = atoi(value);
    else if (*value) f->value.ullVal = strtoull(value, NULL, 10);
  }
  return NVML_SUCCESS;
}

// Events.

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *out) { BEGIN(NONE); out->handle = calloc(1, sizeof *out->handle); return NVML_SUCCESS; }
nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) { arrive(__func__, NONE); free(set.handle); return NVML_SUCCESS; }

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t d, u64 types, nvmlEventSet_t set) {
  BEGIN(d);
  NEED(types == nvmlEventTypeXidCriticalError && set.handle->count < MAX_GPUS, NOT_SUPPORTED);
  set.handle->devices[set.handle->count] = d;
  set.handle->delivered[set.handle->count++] = number(d, "xids");
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *out, unsigned timeout) {
  for (u64 until = now() + timeout * 1000ULL;; usleep(EVENT_POLL_US)) {
    BEGIN(NONE);
    for (int i = 0; i < set.handle->count; i++) {
      nvmlDevice_t d = set.handle->devices[i];
      if (set.handle->delivered[i] < number(d, "xids")) {
        *out = (nvmlEventData_t){d, nvmlEventTypeXidCriticalError, number(d, "xid.%llu", set.handle->delivered[i]++), ~0U, ~0U};
        return NVML_SUCCESS;
      }
      NEED(number(d, "fault") != NVML_ERROR_GPU_IS_LOST, GPU_IS_LOST);
    }
    NEED(now() + EVENT_POLL_US < until, TIMEOUT);
  }
}
