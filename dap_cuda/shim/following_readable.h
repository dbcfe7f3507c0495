// Lists the memory that a logpoint may read in a launch, as a GPU has no load that cannot fault.

#define DEVICE_POINTER 3
#define MOST_ALLOCATIONS 4096

static Readable readable;
// Where the newest were made. The driver is asked later whether they are still there.
static word allocations[MOST_ALLOCATIONS], allocation_count;

static CUresult noted(CUresult result, word *address) {
  if (result != SUCCESS) return result;
  lock_tables();
  word at = 0;
  while (at < MOST_ALLOCATIONS && allocations[at] && allocations[at] != *address) at++;
  allocations[at < MOST_ALLOCATIONS ? at : allocation_count++ % MOST_ALLOCATIONS] = *address;
  unlock_tables();
  return result;
}

CUresult (*real_cuMemAlloc_v2)(word *address, size_t size);
CUresult dapcuda_cuMemAlloc_v2(word *address, size_t size) {
  return noted(real_cuMemAlloc_v2(address, size), address);
}

CUresult (*real_cuMemAllocManaged)(word *address, size_t size, unsigned flags);
CUresult dapcuda_cuMemAllocManaged(word *address, size_t size, unsigned flags) {
  return noted(real_cuMemAllocManaged(address, size, flags), address);
}

// Not if it has been freed, or is another GPU's.
static bool kernel_reaches(word address) {
  word given = 0;
  int wanted = DEVICE_POINTER;
  void *values[] = {&given};
  return address && !real_cuPointerGetAttributes(1, &wanted, values, address) && given == address;
}

// The first that ends after this address.
static Range *range_from(word address) {
  word low = 0, high = readable.count;
  while (low < high) {
    word middle = (low + high) / 2;
    if (readable.ranges[middle].end <= address) low = middle + 1; else high = middle;
  }
  return &readable.ranges[low];
}

static bool has_readable(word start, word end) {
  Range *range = range_from(start);
  return range < readable.ranges + readable.count && range->start < end;
}

// It takes in those that it overlaps.
static void add_readable(word start, word end) {
  Range *first = range_from(start), *after = first, *last = readable.ranges + readable.count;
  for (; after < last && after->start < end; after++) {
    if (after->start < start) start = after->start;
    if (after->end > end) end = after->end;
  }
  if (after > first) copy(first + 1, after, (last - after) * sizeof(Range));
  else if (readable.count == MOST_RANGES) return;
  else for (volatile Range *each = last; each > first; each--) *each = each[-1];
  *first = (Range){start, end};
  readable.count += 1 - (after - first);
}

static bool find_allocation(word address, word *start, word *size) {
  return kernel_reaches(address) && real_cuMemGetAddressRange_v2(start, size, address) == SUCCESS;
}

// A pool's arrays stand for the allocation that they are cut from, so their ends are known.
static void list_readable(Launch *launch, Pools *pools) {
  word start, size;
  readable.count = 0;
  for (word i = 0; pools && i < pools->count; i++) {
    Array *each = &pools->arrays[i];
    if (!each->freed && each->start < each->end && kernel_reaches(each->start))
      add_readable(each->start, each->end);
  }
  for (word i = 0; i < MOST_ALLOCATIONS && allocations[i]; i++)
    if (find_allocation(allocations[i], &start, &size) && !has_readable(start, start + size))
      add_readable(start, start + size);
  for (word i = 0; i < launch->parameter_bytes / 8; i++) {
    word address = launch->parameters[i];
    if (address >> 32 && !has_readable(address, address + 1) && find_allocation(address, &start, &size))
      add_readable(start, start + size);
  }
}
