// Keeps a launch's arguments, and copies of the GPU memory that they reach, in host memory.

#define MEMORY_TYPE 2
#define IS_MANAGED 8
#define HOST 1
#define BUFFER_POINTER 1
#define BUFFER_SIZE 2
// A word of data is looked up only if it is this near to an address that is known.
#define NEAR (1UL << 40)

word most_kept;

CUresult (*real_cuFuncGetParamInfo)(word function, size_t index, size_t *offset, size_t *size);
CUresult (*real_cuPointerGetAttributes)(unsigned count, int *names, void **values, word address);
CUresult (*real_cuMemGetAddressRange_v2)(word *start, size_t *size, word address);
CUresult (*real_cuModuleGetGlobal_v2)(word *start, size_t *size, word module, const char *name);
CUresult (*real_cuMemcpyDtoHAsync_v2)(void *to, word from, size_t size, word stream);
CUresult (*real_cuMemcpyHtoDAsync_v2)(word to, const void *from, size_t size, word stream);
CUresult (*real_cuStreamSynchronize)(word stream);

static char *kept;
static word kept_room, kept_size;

static bool read_gpu(void *to, word from, size_t size, word stream) {
  return !real_cuMemcpyDtoHAsync_v2(to, from, size, stream) && !real_cuStreamSynchronize(stream);
}

#define EACH_VARIABLE(each, module) \
  for (const char *each = (module)->variables; each && *each; each += length_of(each) + 1)

static void refuse(Launch *launch, word why, word address) {
  if (!launch->refusal) launch->refusal = why, launch->refused_at = address;
}

static void note_parameters(Launch *launch, word function, void **values, word *extra) {
  size_t offset, size;
  word count = 0, end = 0;
  // The driver refuses the one after the last.
  word known = launch->kernel->parameters;
  for (; count + 1 != known && !real_cuFuncGetParamInfo(function, count, &offset, &size); count++) {
    if (count == MOST_PARAMETERS || offset + size > PARAMETER_BYTES) {
      refuse(launch, TOO_MANY, 0);
      break;
    }
    for (volatile char *padding = (char *)launch->parameters; end < offset;) padding[end++] = 0;
    if (values) copy((char *)launch->parameters + offset, values[count], size);
    launch->layout[count].offset = offset, launch->layout[count].size = size;
    end = offset + size;
  }
  if (launch->refusal != TOO_MANY) launch->kernel->parameters = count + 1;
  word packed = 0, packed_size = 0;
  for (; !values && extra && extra[0]; extra += 2) {
    if (extra[0] == BUFFER_POINTER) packed = extra[1];
    if (extra[0] == BUFFER_SIZE) packed_size = *(size_t *)extra[1];
  }
  if (packed) copy(launch->parameters, (void *)packed, packed_size < end ? packed_size : end);
  launch->parameter_count = count, launch->parameter_bytes = end;
}

static Array *pooled_at(Pools *pools, word address) {
  word low = 0, high = pools ? pools->count : 0;
  while (low < high) {
    word middle = (low + high) / 2;
    if (pools->arrays[middle].start <= address) low = middle + 1; else high = middle;
  }
  Array *array = low ? &pools->arrays[low - 1] : NULL;
  return array && !array->freed && address < array->limit ? array : NULL;
}

static void keep(Launch *launch, word start, word end, word limit, const char *variable) {
  word size = limit - start;
  if (launch->buffer_count == MOST_BUFFERS) refuse(launch, TOO_MANY, start);
  if (size > kept_room - kept_size) refuse(launch, TOO_LARGE, start);
  if (launch->refusal) return;
  Buffer *buffer = &launch->buffers[launch->buffer_count++];
  *buffer = (Buffer){start, end, limit, kept + kept_size, variable};
  kept_size += (size + 7) & -8;
  if (!read_gpu(buffer->copy, start, size, launch->config.stream)) refuse(launch, UNREADABLE, start);
}

// Any word may be a pointer. One that only looks like it costs a needless copy.
static void keep_around(Launch *launch, Pools *pools, word address) {
  for (word i = 0; i < launch->buffer_count; i++)
    if (launch->buffers[i].start <= address && address < launch->buffers[i].limit) return;
  word type = 0, is_managed = 0, start, size;
  int wanted[] = {MEMORY_TYPE, IS_MANAGED};
  void *values[] = {&type, &is_managed};
  Array *array = pooled_at(pools, address);
  if (array) return keep(launch, array->start, array->end, array->limit, NULL);
  real_cuPointerGetAttributes(2, wanted, values, address);
  // The host may be using that memory to talk with the kernel.
  if (type == HOST && !is_managed) return refuse(launch, ON_HOST, address);
  if (type && real_cuMemGetAddressRange_v2(&start, &size, address) == SUCCESS)
    keep(launch, start, start + size, start + size, NULL);
}

static void keep_inputs(Launch *launch, word module, Pools *pools) {
  if (kept_room != most_kept) {
    if (kept) unmap(kept, kept_room);
    kept_room = (kept = map(most_kept)) ? most_kept : 0;
  }
  kept_size = 0;
  word start, size;
  EACH_VARIABLE(each, launch->kernel->module)
    if (real_cuModuleGetGlobal_v2(&start, &size, module, each + 1) == SUCCESS)
      keep(launch, start, start + size, start + size, each + 1);
  for (word i = 0; i < launch->parameter_bytes / 8; i++)
    if (launch->parameters[i] >> 32) keep_around(launch, pools, launch->parameters[i]);
  word low = pools && pools->count ? pools->arrays[0].start : 0;
  word span = low ? pools->arrays[pools->count - 1].limit - low : 0;
  for (word i = 0; i < launch->buffer_count && !launch->refusal; i++) {
    Buffer *buffer = &launch->buffers[i];
    word *data = (word *)buffer->copy, count = (buffer->end - buffer->start) / 8;
    for (word near = buffer->start - NEAR; count-- && !launch->refusal; data++)
      if (*data >> 32 && (*data - near < 2 * NEAR || (*data - low < span && pooled_at(pools, *data))))
        keep_around(launch, pools, *data);
  }
}

static bool put_inputs_back(Launch *launch) {
  CUresult result = SUCCESS;
  for (Buffer *each = launch->buffers; each < launch->buffers + launch->buffer_count; each++)
    result |= real_cuMemcpyHtoDAsync_v2(each->start, each->copy, each->limit - each->start,
                                        launch->config.stream);
  return !result && !real_cuStreamSynchronize(launch->config.stream);
}
