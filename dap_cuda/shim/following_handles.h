// Which image each of the driver's handles has come from.

#define BUCKETS 4096
#define CHUNK (1 << 20)
#define LARGEST_IMAGE (64 << 20)

static Handle *handles[BUCKETS];
static Name *names[BUCKETS];
static bool is_changing;

static void lock_tables(void) {
  while (__atomic_test_and_set(&is_changing, __ATOMIC_ACQUIRE)) sleep_briefly();
}

static void unlock_tables(void) { __atomic_clear(&is_changing, __ATOMIC_RELEASE); }

// Needs the lock. It is never freed, so the adapter and other threads may keep its address.
static void *allocate(word size) {
  static char *next;
  static word left;
  size = (size + 15) & -16;
  if (size > left) left = size <= CHUNK && (next = map(CHUNK)) ? CHUNK : 0;
  if (size > left) return NULL;
  left -= size, next += size;
  return next - size;
}

static Handle **bucket_of(word value) { return &handles[(value * 0x9E3779B97F4A7C15 >> 32) % BUCKETS]; }

static Handle *find(word value) {
  Handle *each = __atomic_load_n(bucket_of(value), __ATOMIC_ACQUIRE);
  while (each && each->value != value) each = each->next;
  return each;
}

// The driver uses an address again, and the new meaning then takes the old one's place.
static Handle *add(word value, Module *module) {
  lock_tables();
  Handle *handle = find(value), **bucket = bucket_of(value);
  if (!handle || handle->module != module) {
    for (Handle **link = bucket; handle && *link; link = &(*link)->next)
      if (*link == handle && !(*link = handle->next)) break;
    if ((handle = allocate(sizeof *handle))) {
      handle->next = *bucket, handle->value = value, handle->module = module;
      __atomic_store_n(bucket, handle, __ATOMIC_RELEASE);
    }
  }
  unlock_tables();
  return handle;
}

static Name *named(const char *text) {
  word size = length_of(text) + 1, hash = 0;
  for (word i = 0; i < size; i++) hash = hash * 31 + text[i];
  lock_tables();
  Name **bucket = &names[hash % BUCKETS], *name = *bucket;
  while (name && !(length_of(name->text) + 1 == size && is_same(name->text, text, size)))
    name = name->next;
  if (!name && (name = allocate(sizeof *name + size))) {
    copy(name->text, text, size);
    name->next = *bucket, *bucket = name;
  }
  unlock_tables();
  return name;
}

static word size_of(const char *image) {
  if (is_same(image, "\x50\xed\x55\xba", 4) || is_same(image, "\xb1\x43\x62\x46", 4)) return 0;
  if (!is_same(image, "\177ELF", 4)) return length_of(image);
  const word *offsets = (const word *)(image + 32);
  const uint16_t *sizes = (const uint16_t *)(image + 54);
  word segments = offsets[0] + sizes[0] * sizes[1], sections = offsets[1] + sizes[2] * sizes[3];
  return segments > sections ? segments : sections;
}

static Module *new_module(word image) {
  lock_tables();
  Module *module = allocate(sizeof *module);
  unlock_tables();
  if (!module) return NULL;
  word size = image ? size_of((const char *)image) : 0;
  module->origin = image, module->reach = PREBUILT;
  if (size && size <= LARGEST_IMAGE && (module->image = (word)map(size))) {
    copy((void *)module->image, (void *)image, module->size = size);
    module->reach = COMPILED;
  }
  return module;
}

#define LOAD(name, bytes, parameters, ...)                      \
  CUresult (*real_##name) parameters;                           \
  CUresult dapcuda_##name parameters {                          \
    CUresult result = real_##name(module, image, ##__VA_ARGS__); \
    if (result == SUCCESS) add(*module, new_module(bytes));     \
    return result;                                              \
  }
LOAD(cuModuleLoad, 0, (word * module, word image))
LOAD(cuModuleLoadData, image, (word * module, word image))
LOAD(cuModuleLoadDataEx, image, (word * module, word image, word a, word b, word c), a, b, c)
LOAD(cuLibraryLoadData, image,
     (word * module, word image, word a, word b, word c, word d, word e, word f), a, b, c, d, e, f)

#define UNLOAD(name)                                                     \
  CUresult (*real_##name)(word);                                         \
  CUresult dapcuda_##name(word value) {                                  \
    Handle *handle = find(value);                                        \
    Module *module = handle ? handle->module : NULL;                     \
    CUresult result = real_##name(value);                                \
    if (result == SUCCESS && module && module->size) {                   \
      unmap((void *)module->image, module->size);                        \
      module->image = module->size = 0;                                  \
    }                                                                    \
    return result;                                                       \
  }
UNLOAD(cuModuleUnload)
UNLOAD(cuLibraryUnload)

#define DERIVE(name, gives_kernel)                                        \
  CUresult (*real_##name)(word *, word, const char *);                    \
  CUresult dapcuda_##name(word *new, word from, const char *text) {       \
    CUresult result = real_##name(new, from, text);                       \
    if (result != SUCCESS) return result;                                 \
    Handle *parent = find(from);                                          \
    Handle *handle = add(*new, parent ? parent->module : NULL);           \
    if (handle) handle->is_kernel = gives_kernel;                         \
    return result;                                                        \
  }
DERIVE(cuModuleGetFunction, false)
DERIVE(cuLibraryGetKernel, true)
DERIVE(cuLibraryGetModule, false)
DERIVE(cuKernelGetFunction, false)

CUresult (*real_cuFuncGetName)(const char **name, word function);
CUresult (*real_cuKernelGetName)(const char **name, word kernel);

// A launch takes either kind of handle. One that the driver refuses gives none.
static Handle *kernel_of(word value) {
  Handle *kernel = find(value);
  if (kernel && kernel->name) return kernel;
  const char *text = NULL;
  bool is_kernel = (kernel && kernel->is_kernel) || (value && real_cuFuncGetName(&text, value));
  if (!value || (is_kernel && real_cuKernelGetName(&text, value)) || !text) return NULL;
  if (!kernel) kernel = add(value, NULL);
  if (kernel) kernel->is_kernel = is_kernel;
  if (kernel && !kernel->module) kernel->module = new_module(0);
  return kernel && kernel->module && (kernel->name = named(text)) ? kernel : NULL;
}
