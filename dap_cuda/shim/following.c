// Counts each kernel's launches, and follows those that the adapter has orders for. It can run
// another build in a kernel's place, keep a launch's inputs and run it again, hand over what the
// kernel has recorded, and notice a change to watched memory. It is loaded around the other shims.
// After a change, run `python -m tests.unit.test_shim` to build following.elf again.

#include "following.h"
#include "following_handles.h"
#include "following_inputs.h"
#include "following_readable.h"

#define PER_THREAD_STREAM 2
#define RELAXED_CAPTURE 2
#define MAJOR 75
#define MINOR 76
#define MOST_DYNAMIC_SHARED 8
#define NON_PORTABLE_CLUSTERS 14
// About five seconds, not counting stops in the debugger.
#define MOST_POLLS 60000
#define MOST_HALVINGS 7
#define SMALLEST_RECORDS (1 << 20)

// The adapter has a breakpoint on this function, and sets all that follows.
void (*on_question)(Question *);
word reach, is_suspended, asks_at_graphs, waits_on;
// The agent's. `rebuild` gives a kernel to run again in this one's place, or 0, and sets its shape.
Pools *(*list_pools)(void);
word (*rebuild)(word kernel, unsigned *shape);
Watch watches[MOST_WATCHES];
// Each launch adds a `Records` to this file, whose `capacity` is the size of the rows after it.
const char *record_file;
word record_room, records;
// `RECORD` while there are logpoints, with `ASK_READY` if they have changed since a graph has run.
word graph_orders;
// Room for the adapter's strings.
char texts[4 << 20];

Launch launch;
// What its kernel has been told, and where that is.
InKernel told;
word told_at;
Running running[MOST_RUNNING];

CUresult (*real_cuStreamQuery)(word stream);
CUresult (*real_cuStreamIsCapturing)(word stream, int *status);
CUresult (*real_cuThreadExchangeStreamCaptureMode)(int *mode);
CUresult (*real_cuCtxGetCurrent)(word *context);
CUresult (*real_cuCtxGetDevice)(int *device);
CUresult (*real_cuDeviceGetAttribute)(int *value, int name, int device);
CUresult (*real_cuFuncGetModule)(word *module, word function);
CUresult (*real_cuFuncGetAttribute)(int *value, int name, word function);
CUresult (*real_cuFuncSetAttribute)(word function, int name, int value);
CUresult (*real_cuMemcpyDtoDAsync_v2)(word to, word from, size_t size, word stream);

static void ask(word kind, word subject, word detail) {
  int device = 0, major = 0, minor = 0;
  real_cuCtxGetDevice(&device);
  real_cuDeviceGetAttribute(&major, MAJOR, device);
  real_cuDeviceGetAttribute(&minor, MINOR, device);
  Question question = {kind, subject, detail, 10 * major + minor};
  on_question(&question);
}

static word current_context(void) {
  word context = 0;
  real_cuCtxGetCurrent(&context);
  return context;
}

// Not for ever: what runs may be waiting for the host, or for a later kernel.
static bool is_idle_soon(word stream, word *time_outs) {
  CUresult state;
  for (word polls = 0; (state = real_cuStreamQuery(stream)) == NOT_READY; polls++) {
    if (polls > (word)MOST_POLLS >> *time_outs && !launch.again) {
      *time_outs += *time_outs < MOST_HALVINGS;
      break;
    }
    sleep_briefly();
  }
  return state == SUCCESS;
}

// Another build of a module has variables of its own, so their values go there and back.

static bool copy_variables(Module *module, word own, bool is_back) {
  word stream = launch.config.stream, first, second, size, other_size;
  EACH_VARIABLE(each, module) {
    if (*each != 'v' && (is_back || *each != 'c')) continue;
    if (real_cuModuleGetGlobal_v2(&first, &size, own, each + 1) ||
        real_cuModuleGetGlobal_v2(&second, &other_size, module->loaded, each + 1) ||
        size != other_size)
      return false;
    // The kernel could reach both copies.
    for (word i = 0; *each == 'v' && i < launch.parameter_bytes / 8; i++)
      if (launch.parameters[i] - first < size) return false;
    if (real_cuMemcpyDtoDAsync_v2(is_back ? first : second, is_back ? second : first, size, stream))
      return false;
  }
  return true;
}

static word swapped(word function, word own_module) {
  Module *module = launch.kernel->module;
  word context = current_context(), new = 0;
  CUresult result = SUCCESS;
  if (module->build != module->loaded_build || context != module->context) {
    result = real_cuModuleLoad(&module->loaded, (word)module->build);
    module->loaded_build = result ? NULL : module->build, module->context = context;
  }
  if (!result) result = real_cuModuleGetFunction(&new, module->loaded, launch.kernel->name->text);
  if (result || !copy_variables(module, own_module, false)) {
    ask(NOT_SWAPPED, (word)launch.kernel, result);
    return 0;
  }
  int is_allowed = 0;
  if (launch.config.shape[6]) real_cuFuncSetAttribute(new, MOST_DYNAMIC_SHARED, launch.config.shape[6]);
  real_cuFuncGetAttribute(&is_allowed, NON_PORTABLE_CLUSTERS, function);
  if (is_allowed) real_cuFuncSetAttribute(new, NON_PORTABLE_CLUSTERS, 1);
  return new;
}

// Records.

static word records_context, records_size;

// The program may free what is listed as readable, so that goes too.
static void empty_records(void) {
  Records header = {0, record_room < records_size ? record_room : records_size};
  word count = 0;
  real_cuMemcpyHtoDAsync_v2(records, &header, sizeof header, launch.config.stream);
  real_cuMemcpyHtoDAsync_v2(records - sizeof readable, &count, sizeof count, launch.config.stream);
}

static word prepared_records(void) {
  if (!records || records_context != current_context()) {
    word start;
    records_context = current_context(), records_size = record_room;
    while (real_cuMemAlloc_v2(&start, sizeof readable + sizeof(Records) + records_size))
      if ((records_size /= 2) < SMALLEST_RECORDS) {
        ask(NOT_RECORDED, (word)launch.kernel, 0);
        return records = 0;
      }
    records = start + sizeof readable;
    empty_records();
  }
  word size = (1 + readable.count) * sizeof(Range);
  real_cuMemcpyHtoDAsync_v2(records - sizeof readable, &readable, size, launch.config.stream);
  return records;
}

static void hand_over_records(void) {
  Records header;
  if (!read_gpu(&header, records, sizeof header, launch.config.stream) || !header.used) return;
  if (header.used < header.capacity) header.capacity = header.used;
  word size = sizeof header + header.capacity, done = 0;
  char *rows = map(size);
  word file = system_call(2 /* open */, (word)record_file, 02002101 /* append */, 0600, 0);
  if (rows && file < -4096UL && read_gpu(rows, records, size, launch.config.stream)) {
    copy(rows, &header, sizeof header);
    for (long count = 1; done < size && count > 0; done += count > 0 ? count : 0)
      count = system_call(1 /* write */, file, (word)rows + done, size - done, 0);
  }
  if (rows) unmap(rows, size);
  if (file < -4096UL) system_call(3 /* close */, file, 0, 0, 0);
  record_room = done < size || header.capacity > record_room ? 0 : record_room - header.capacity;
  if (done < size) ask(NOT_RECORDED, (word)launch.kernel, 1);
}

// Watched memory.

static bool watches_an_address(void) {
  for (Watch *each = watches; each < watches + MOST_WATCHES; each++)
    if (each->size && !each->name) return true;
  return false;
}

// `writer` has just run. It is 0 between launches.
static void look_at_watches(word stream, word writer, bool is_undone) {
  for (Watch *each = watches; each < watches + MOST_WATCHES; each++) {
    word size = each->size < COMPARED_BYTES ? each->size : COMPARED_BYTES;
    if (!size || each->name) continue;
    bool was_read = each->is_read;
    copy(each->old, each->new, size);
    each->is_read = read_gpu(each->new, each->start, size, stream);
    if (was_read && each->is_read && !is_undone && !is_same(each->old, each->new, size))
      ask(CHANGED, each - watches, writer);
  }
}

static word launch_variable_of(Handle *kernel, word function) {
  word module, address, size;
  if (kernel->untold != function && !real_cuFuncGetModule(&module, function) &&
      !real_cuModuleGetGlobal_v2(&address, &size, module, LAUNCH_VARIABLE) && size == sizeof told)
    return address;
  kernel->untold = function;
  return 0;
}

static void tell_kernel(word function) {
  if (!(told_at = launch_variable_of(launch.kernel, function))) return;
  told.number = launch.number, told.records = launch.orders & RECORD ? prepared_records() : 0;
  for (int i = 0; i < MOST_WATCHES; i++) {
    Watch *each = &watches[i];
    bool applies = !each->name || (each->name == launch.kernel->name &&
                                   each->parameter + 8 <= launch.parameter_bytes);
    word start = each->start + (each->name && applies ? launch.parameters[each->parameter / 8] : 0);
    told.watched[i].start = start, told.watched[i].end = start + each->size * applies;
    if (told.watched[i].end == start) told.watched[i].start = told.watched[i].end = 0;
  }
  real_cuMemcpyHtoDAsync_v2(told_at, &told, sizeof told, launch.config.stream);
}

// Launches.

#define SHAPE unsigned a, unsigned b, unsigned c, unsigned x, unsigned y, unsigned z, unsigned shared
typedef CUresult (*Plain)(word kernel, SHAPE, word stream, void **values, word *extra);
typedef CUresult (*Extended)(Config *config, word kernel, void **values, word *extra);
typedef struct {
  Plain plain;
  Extended extended;
  bool is_cooperative;
  word kernel;
  Config *config;
  void **values;
  word *extra;
} Call;

static CUresult start(Call *call, Config *config, word kernel) {
  unsigned *s = config->shape;
  if (call->extended) return call->extended(config, kernel, call->values, call->extra);
  return call->plain(kernel, s[0], s[1], s[2], s[3], s[4], s[5], s[6], config->stream, call->values,
                     call->extra);
}

static word function_of(word kernel) {
  word function = kernel;
  if (launch.kernel->is_kernel) real_cuKernelGetFunction(&function, kernel, NULL);
  return function;
}

// Its inputs or its records would be lost, so the adapter is asked whether it is merely slow.
static bool ends(word stream, Handle *kernel) {
  while (!is_idle_soon(stream, &kernel->time_outs)) {
    waits_on = false;
    if (launch.orders & (KEEP | RECORD) && real_cuStreamQuery(stream) == NOT_READY)
      ask(STILL_RUNNING, (word)kernel, 0);
    if (!waits_on) return real_cuStreamQuery(stream) == SUCCESS;
    kernel->time_outs = 0;
  }
  return true;
}

// Returns whether the launch has ended.
static bool run_once(Call *call, word own_module, CUresult *result) {
  Handle *kernel = launch.kernel;
  word stream = launch.config.stream, own = function_of(call->kernel);
  word new = kernel->module->build ? swapped(own, own_module) : 0;
  if ((launch.is_swapped = new != 0)) {
    tell_kernel(new);
    if ((*result = start(call, &launch.config, new)) == SUCCESS)
      copy_variables(kernel->module, own_module, true);
    // A fault that has been raised is the program's to get.
    else if (real_cuStreamQuery(stream) != *result) {
      ask(NOT_SWAPPED, (word)kernel, *result);
      launch.is_swapped = false;
    }
  }
  if (!launch.is_swapped) {
    tell_kernel(own);
    *result = start(call, &launch.config, call->kernel);
  }
  bool waits = launch.orders & HOLD || watches_an_address();
  return *result == SUCCESS && waits && ends(stream, kernel);
}

static CUresult follow(Call *call, Pools *pools) {
  Handle *kernel = launch.kernel;
  word stream = launch.config.stream, function = function_of(call->kernel), module = 0;
  CUresult result;
  real_cuFuncGetModule(&module, function);
  launch.refusal = launch.orders & KEEP ? 0 : NOT_ASKED;
  launch.buffer_count = launch.again = launch.has_ended = 0;
  note_parameters(&launch, function, call->values, call->extra);
  if (launch.orders & HOLD || watches_an_address()) {
    if (is_idle_soon(stream, &kernel->time_outs)) look_at_watches(stream, 0, false);
    else refuse(&launch, BUSY, 0);
  }
  if (!launch.refusal) keep_inputs(&launch, module, pools);
  // One that is kept may record when it is run again.
  if (launch.orders & (KEEP | RECORD)) list_readable(&launch, pools);
  if (launch.orders & ASK_READY) ask(READY, (word)kernel, launch.number);
  while (run_once(call, module, &result)) {
    launch.has_ended = true;
    if (launch.orders & ASK_ENDED || launch.again) ask(ENDED, (word)kernel, launch.number);
    bool goes_again = launch.again && !launch.refusal && put_inputs_back(&launch);
    if (launch.orders & RECORD && records) {
      if (!goes_again) hand_over_records();
      empty_records();
    }
    look_at_watches(stream, (word)kernel, goes_again);
    if (!goes_again) break;
    launch.again = launch.has_ended = false;
    word new = rebuild ? rebuild(call->kernel, launch.config.shape) : 0;
    Handle *other = new ? kernel_of(new) : NULL;
    if (other) {
      call->kernel = new, launch.kernel = kernel = other;
      real_cuFuncGetModule(&module, function_of(new));
    }
    ask(BEFORE, (word)kernel, launch.number);
    launch.orders = kernel->orders | HOLD;
  }
  return result;
}

// Another thread's launch may be waiting for this one, which then goes on without being followed.
static bool take_turn(Handle *kernel) {
  for (unsigned polls = 0; polls < 4 * MOST_POLLS; polls++, sleep_briefly())
    if (__sync_bool_compare_and_swap(&launch.kernel, NULL, kernel)) return true;
  return false;
}

static Handle *in_graphs;

// Triton's and Numba's builds that record are launched by the agent, so a graph can have them.
static void note_in_graph(Handle *kernel) {
  int mode = RELAXED_CAPTURE;
  word function = kernel->value;
  if (!graph_orders || kernel->variable || kernel->module->reach != COMPILED) return;
  real_cuThreadExchangeStreamCaptureMode(&mode);
  if (kernel->is_kernel) real_cuKernelGetFunction(&function, kernel->value, NULL);
  word variable = launch_variable_of(kernel, function);
  real_cuThreadExchangeStreamCaptureMode(&mode);
  lock_tables();
  if (variable && !kernel->variable) {
    kernel->variable = variable, kernel->next_in_graph = in_graphs;
    __atomic_store_n(&in_graphs, kernel, __ATOMIC_RELEASE);
  }
  unlock_tables();
}

static CUresult on_launch(Call *call, word default_stream) {
  word stream = call->config->stream ? call->config->stream : default_stream;
  int is_capturing = 0, mode = RELAXED_CAPTURE;
  Handle *kernel = is_suspended ? NULL : kernel_of(call->kernel);
  if (!kernel || real_cuStreamIsCapturing(stream, &is_capturing) || is_capturing) {
    if (is_capturing) note_in_graph(kernel);
    return start(call, call->config, call->kernel);
  }
  word number = __atomic_add_fetch(&kernel->name->launches, 1, __ATOMIC_RELAXED);
  Running *slot = running;
  while (slot < running + MOST_RUNNING && !__sync_bool_compare_and_swap(&slot->kernel, NULL, kernel))
    slot++;
  if (slot < running + MOST_RUNNING) slot->number = number;
  if (kernel->ask_at ? number >= kernel->ask_at : kernel->module->reach <= reach)
    ask(BEFORE, (word)kernel, number);
  word orders = kernel->orders;
  // Before its turn, as this needs Python's lock.
  Pools *pools = orders & (KEEP | RECORD) && list_pools ? list_pools() : NULL;
  CUresult result;
  if ((orders || kernel->module->build || watches_an_address()) && take_turn(kernel)) {
    launch.number = number, launch.orders = orders, launch.is_cooperative = call->is_cooperative;
    copy(&launch.config, call->config, sizeof(Config));
    launch.config.stream = stream;
    // A query would spoil the capture of a graph in another thread.
    real_cuThreadExchangeStreamCaptureMode(&mode);
    result = follow(call, pools);
    real_cuThreadExchangeStreamCaptureMode(&mode);
    __atomic_store_n(&launch.kernel, NULL, __ATOMIC_RELEASE);
  } else {
    result = start(call, call->config, call->kernel);
  }
  if (slot < running + MOST_RUNNING) __atomic_store_n(&slot->kernel, NULL, __ATOMIC_RELEASE);
  return result;
}

#define PLAIN(name, is_cooperative, default_stream)                                               \
  Plain real_##name;                                                                              \
  CUresult dapcuda_##name(word kernel, SHAPE, word stream, void **values, word *extra) {          \
    Config config = {{a, b, c, x, y, z, shared}, stream, 0, 0};                                   \
    Call call = {real_##name, NULL, is_cooperative, kernel, &config, values, is_cooperative ? NULL : extra}; \
    return on_launch(&call, default_stream);                                                      \
  }
PLAIN(cuLaunchKernel, false, 0)
PLAIN(cuLaunchKernel_ptsz, false, PER_THREAD_STREAM)
PLAIN(cuLaunchCooperativeKernel, true, 0)
PLAIN(cuLaunchCooperativeKernel_ptsz, true, PER_THREAD_STREAM)

#define EXTENDED(name, default_stream)                                                    \
  Extended real_##name;                                                                   \
  CUresult dapcuda_##name(Config *config, word kernel, void **values, word *extra) {      \
    Call call = {NULL, real_##name, false, kernel, config, values, extra};                \
    return config ? on_launch(&call, default_stream) : real_##name(config, kernel, values, extra); \
  }
EXTENDED(cuLaunchKernelEx, 0)
EXTENDED(cuLaunchKernelEx_ptsz, PER_THREAD_STREAM)

static void tell_graphs_kernels(word records_at) {
  InKernel values = {.records = records_at};
  for (Handle *each = in_graphs; each; each = each->next_in_graph)
    // One that has been unloaded has no size.
    if (each->module->size)
      real_cuMemcpyHtoDAsync_v2(each->variable, &values, sizeof values, launch.config.stream);
}

// Which kernels a graph has is not known, so all that any has are told. Their launch is number 0.
static CUresult run_graph(CUresult (*real)(word, word), word graph, word given, word stream) {
  static Handle whole;
  if (!in_graphs) return real(graph, given);
  if (__atomic_fetch_and(&graph_orders, ~ASK_READY, __ATOMIC_RELAXED) & ASK_READY)
    ask(GRAPH_RECORDS, 0, 0);
  Pools *pools = graph_orders && list_pools ? list_pools() : NULL;
  if (!take_turn(&whole)) return real(graph, given);
  launch.orders = graph_orders & RECORD, launch.config.stream = stream;
  launch.again = launch.parameter_bytes = 0;
  if (launch.orders) list_readable(&launch, pools);
  tell_graphs_kernels(launch.orders ? prepared_records() : 0);
  CUresult result = real(graph, given);
  if (launch.orders && result == SUCCESS && ends(stream, &whole) && records) {
    hand_over_records();
    empty_records();
    tell_graphs_kernels(0);
  }
  __atomic_store_n(&launch.kernel, NULL, __ATOMIC_RELEASE);
  return result;
}

// A graph runs the builds that it was recorded with.
static CUresult on_graph(CUresult (*real)(word, word), word graph, word given, word default_stream) {
  static word time_outs;
  word stream = given ? given : default_stream;
  int is_capturing = 0, mode = RELAXED_CAPTURE;
  if (asks_at_graphs) ask(GRAPH, 0, 0);
  bool is_watched = watches_an_address();
  if (!(is_watched || in_graphs) || real_cuStreamIsCapturing(stream, &is_capturing) || is_capturing)
    return real(graph, given);
  real_cuThreadExchangeStreamCaptureMode(&mode);
  if (is_watched && is_idle_soon(stream, &time_outs)) look_at_watches(stream, 0, false);
  CUresult result = run_graph(real, graph, given, stream);
  if (is_watched && result == SUCCESS && is_idle_soon(stream, &time_outs))
    look_at_watches(stream, GRAPH, false);
  real_cuThreadExchangeStreamCaptureMode(&mode);
  return result;
}

#define GRAPH_LAUNCH(name, default_stream)                         \
  CUresult (*real_##name)(word, word);                             \
  CUresult dapcuda_##name(word graph, word stream) {               \
    return on_graph(real_##name, graph, stream, default_stream);   \
  }
GRAPH_LAUNCH(cuGraphLaunch, 0)
GRAPH_LAUNCH(cuGraphLaunch_ptsz, PER_THREAD_STREAM)
